"""The trace processor for the OpenAI Agents SDK, and its registration."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from agents import tracing

from bitexact._errors import CaptureGap
from bitexact._log import warn
from bitexact._openai_agents import mapping
from bitexact._openai_agents.mapping import NAME
from bitexact._openai_agents.runner import tool_run_of
from bitexact._reporter import Reporter
from bitexact._reports import Report
from bitexact._run import Run
from bitexact._settings import is_strict
from bitexact._underway import Begun, Underway

_SENSITIVE_DATA = "OPENAI_AGENTS_TRACE_INCLUDE_SENSITIVE_DATA"

_registering = threading.Lock()
# For a custom provider that does not list its processors.
_registered: list[BitExactProcessor] = []
# `gaps` is a list while a provider whose calls we relay is notifying its processors.
_relay = threading.local()


@dataclass
class _Span:
    # What was being handled as it started, which is therefore not its own exception.
    outer_error: BaseException | None
    call_id: str | None = None


class BitExactProcessor(tracing.TracingProcessor):  # type: ignore[misc]
    def __init__(self, reporter: Reporter, run: Run | None) -> None:
        self.run = run
        self.include_sensitive_data: bool | None = None
        self._reporter = reporter
        self._underway: Underway[_Span] = Underway(reporter)

    def on_trace_start(self, trace: Any) -> None:
        with self._guard():
            _relay_if_strict()

    def on_trace_end(self, trace: Any) -> None:
        pass

    def on_span_start(self, span: Any) -> None:
        with self._guard():
            if (kind := mapping.KINDS.get(span.span_data.type)) and self._takes_spans():
                details = _Span(sys.exc_info()[1])
                self._underway.begin(span.span_id, details, kind, mapping.as_call(span, 0))

    def on_function_tool_call_id(self, span: Any, call_id: str) -> None:
        if begun := self._underway.get(span.span_id):
            begun.details.call_id = call_id

    def on_span_end(self, span: Any) -> None:
        with self._guard():
            if span.span_data.type not in mapping.KINDS:
                return
            begun = self._underway.end(span.span_id)
            if begun is None and self._takes_spans():  # It began before we were registered.
                begun = Begun(_Span(None), None, None)
            if begun and not begun.is_settled and (report := _read(span, begun)):
                meta = {**report.meta, **mapping.ids(span), "duration_us": begun.duration_us()}
                hash_only = () if self._keeps_content() else mapping.CONTENT
                self._reporter.report(report._replace(meta=meta, hash_only=hash_only))

    def shutdown(self) -> None:
        """Each entry is in the journal already, and the SDK's own exit delivers it."""

    def force_flush(self) -> None:
        """As for `shutdown`. `bitexact.flush` is the call that waits for a collector."""

    def is_spent(self) -> bool:
        """Tell whether it is bound to a run that will take nothing more."""
        recording = self.run._target() if self.run else None
        return recording is not None and (recording.ended or recording.refusal is not None)

    def _takes_spans(self) -> bool:
        """A span that a processor bound to its run records is not the unbound one's as well."""
        if self.run:
            return not self.is_spent()
        targets = [other.run._target() for other in _ours() if other.run]
        bound = [target for target in targets if target.is_live]
        recording = self._reporter.recording()
        return not (recording in bound if recording else bound)

    def _keeps_content(self) -> bool:
        if self.include_sensitive_data is not None:
            return self.include_sensitive_data
        return os.environ.get(_SENSITIVE_DATA, "on").strip().lower() in ("1", "true", "yes", "on")

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """The provider discards what a processor raises, so strict mode's gap is handed past it."""
        try:
            with self._reporter.guard(NAME):
                yield
        except CaptureGap as gap:
            if (gaps := getattr(_relay, "gaps", None)) is not None:
                gaps.append(gap)
                return
            self._reporter.raise_on_leaving(gap)


def register(reporter: Reporter, run: Run | None, include_sensitive_data: bool | None) -> Any:
    with _registering:
        for spent in [processor for processor in _ours() if processor.is_spent()]:
            with suppress(NotImplementedError):
                tracing.remove_trace_processor(spent)
        ours = _ours()
        found = next((processor for processor in ours if processor.run is run), None)
        processor = found or BitExactProcessor(reporter, run)
        if include_sensitive_data is not None:
            processor.include_sensitive_data = include_sensitive_data
        if found is None:
            tracing.add_trace_processor(processor)
            _registered[:] = [*(other for other in ours if not other.is_spent()), processor]
    _relay_if_strict()
    if getattr(tracing.get_trace_provider(), "is_disabled", bool)():
        warn("OpenAI Agents tracing is disabled, so its spans cannot be recorded")
    return processor


def _ours() -> list[BitExactProcessor]:
    try:
        return [p for p in tracing.get_trace_processors() if isinstance(p, BitExactProcessor)]
    except NotImplementedError:
        return list(_registered)


def _read(span: Any, begun: Begun[_Span]) -> Report | None:
    # A span ends in its block's `__exit__`, while the block's exception is being handled.
    raised = sys.exc_info()[1]
    raised = None if raised is begun.details.outer_error else raised
    since_ns = begun.since_ns
    match span.span_data.type:
        case "function":
            run = tool_run_of(span, raised)
            return mapping.function(span, since_ns, raised, run, begun.details.call_id)
        case "generation":
            return mapping.generation(span, since_ns, raised)
        case "response":
            return mapping.response(span, since_ns, raised)
        case "guardrail":
            return mapping.guardrail(span, raised)
    return mapping.handoff(span)


def _relay_if_strict() -> None:
    """Have the default provider raise a gap once it has notified all of its processors."""
    group = getattr(tracing.get_trace_provider(), "_multi_processor", None) if is_strict() else None
    for name in ("on_span_start", "on_span_end"):
        if group is not None and name not in vars(group):
            setattr(group, name, _relaying(getattr(group, name)))


def _relaying(notify: Callable[[Any], None]) -> Callable[[Any], None]:
    def relay(span: Any) -> None:
        outer = getattr(_relay, "gaps", None)
        gaps: list[CaptureGap] = []
        _relay.gaps = gaps
        try:
            notify(span)
        finally:
            _relay.gaps = outer
        if gaps:
            raise gaps[0]

    return relay
