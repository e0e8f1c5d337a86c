"""The span handlers. However many are registered, a call has one entry, in one run."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.span_handlers import BaseSpanHandler

from bitexact._errors import CaptureGap
from bitexact._llamaindex import strict
from bitexact._llamaindex.calls import ToolSpan, is_tool_span
from bitexact._reporter import Reporter
from bitexact._reports import Report
from bitexact._run import Run

_NAME = "llamaindex"
_UNBOUND = Reporter(_NAME)


class _OpenSpan(NamedTuple):
    # None if it could not be read, which is declared.
    span: ToolSpan | None
    is_outermost: bool
    has_parent: bool
    # Those of the handlers that were at work when it opened.
    reporters: Sequence[Reporter]


# Shared by the handlers: the first that is told of a span's start or end deals with it.
_open: dict[str, _OpenSpan] = {}
_registering = threading.Lock()


class ToolSpanHandler(BaseSpanHandler):  # type: ignore[misc]
    """Its methods return None, so that the base class keeps nothing."""

    _run: Run | None = None
    _reporter: Reporter

    @classmethod
    def class_name(cls) -> str:
        return "BitExactSpanHandler"

    def new_span(
        self,
        id_: str,
        bound_args: Any,
        instance: object = None,
        parent_span_id: str | None = None,
        tags: object = None,
        **kwargs: object,
    ) -> None:
        if id_ in _open or not is_tool_span(id_, instance):
            return
        reporters = [handler._reporter for handler in _handlers() if not handler._is_spent()]
        has_parent = parent_span_id is not None
        _open[id_] = _OpenSpan(None, False, has_parent, reporters)
        if reporter := _choose(reporters):
            with _guard(reporter, "llamaindex:new_span", has_parent):
                span = ToolSpan(id_, instance, bound_args)
                parent = _open.get(parent_span_id or "")
                is_inner = bool(parent and parent.span and span.is_part_of(parent.span))
                _open[id_] = _OpenSpan(span, not is_inner, has_parent, reporters)

    def prepare_to_exit_span(
        self, id_: str, bound_args: Any, instance: object = None, result: Any = None, **_: object
    ) -> None:
        _close(id_, "llamaindex:prepare_to_exit_span", lambda span: span.returned(result))

    def prepare_to_drop_span(
        self, id_: str, bound_args: Any, instance: object = None, err: Any = None, **_: object
    ) -> None:
        _close(id_, "llamaindex:prepare_to_drop_span", lambda span: span.raised(err))

    def _is_spent(self) -> bool:
        return self._run is not None and self._run._target().ended


def register(run: Run | None) -> ToolSpanHandler:
    reporter = Reporter(_NAME, run)
    run = run if isinstance(run, Run) else None
    with _registering:
        strict.patch_dispatcher()
        if known := [handler for handler in _handlers() if handler._run is run]:
            return known[0]
        handler = ToolSpanHandler()
        handler._run, handler._reporter = run, reporter if run else _UNBOUND
        root = get_dispatcher()
        # A new list, because other threads may be walking the old one.
        root.span_handlers = [
            *(h for h in root.span_handlers if not _is_ours(h) or not h._is_spent()),
            handler,
        ]
        return handler


def _is_ours(handler: object) -> bool:
    return isinstance(handler, ToolSpanHandler)


def _handlers() -> list[ToolSpanHandler]:
    return list(filter(_is_ours, get_dispatcher().span_handlers))


def _choose(reporters: Sequence[Reporter]) -> Reporter | None:
    """A handler hears every call in the process, so a bound one leaves other runs' alone."""
    bound = [reporter for reporter in reporters if reporter is not _UNBOUND]
    active = _UNBOUND.recording()
    if active and not active.ended:
        is_wanted = _UNBOUND in reporters or any(r.recording() is active for r in bound)
        return _UNBOUND if is_wanted else None
    if len(bound) == 1:
        return bound[0]
    return _UNBOUND if reporters else None  # It declares the call, rather than guess whose it is.


def _close(span_id: str, where: str, read: Callable[[ToolSpan], Report]) -> None:
    closed = _open.pop(span_id, None)
    if closed and closed.span and closed.is_outermost and (reporter := _choose(closed.reporters)):
        with _guard(reporter, where, closed.has_parent):
            reporter.report(read(closed.span), where)


@contextmanager
def _guard(reporter: Reporter, where: str, has_parent: bool) -> Iterator[None]:
    try:
        with reporter.guard(where):
            yield
    except CaptureGap as gap:
        strict.raise_once_notified(gap)
        if has_parent:  # An agent hands its tool's exception to the model, and carries on.
            reporter.raise_on_leaving(gap)
