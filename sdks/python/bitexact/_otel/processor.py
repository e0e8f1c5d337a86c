"""The span processor. Importing this imports OpenTelemetry's SDK."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context, copy_context
from weakref import WeakKeyDictionary, WeakValueDictionary

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.trace import SpanContext, StatusCode

from bitexact._context import OPEN, frame_in
from bitexact._errors import CaptureGap
from bitexact._otel.mapping import REPORTED_BY, SpanCall, call_in, row_for
from bitexact._otel.nesting import fold, may_restate
from bitexact._otel.span_reporter import SpanReporter, where_of
from bitexact._otel.spans import Span
from bitexact._recording import Recording

_MAX_WAITING = 256
# How long before its span the wrapper around an MCP call may have begun.
_WRAPPER_LEAD_NS = 1_000_000_000

_Ids = tuple[str | None, str | None]
# A call, and the context in which its span ended, which says what run and frame it belongs to.
_Ended = tuple[SpanCall, Context]


class Processor(SpanProcessor):
    def __init__(self, reporter: SpanReporter) -> None:
        self._reporter = reporter
        self._open: WeakValueDictionary[_Ids, ReadableSpan] = WeakValueDictionary()
        # By the open span that may state them again, or the run whose wrapper may record them.
        self._waiting: WeakKeyDictionary[ReadableSpan | Recording, _Waiting] = WeakKeyDictionary()

    def on_start(self, span: ReadableSpan, parent_context: object = None) -> None:
        self._open[_ids(span.context)] = span

    def on_end(self, span: ReadableSpan) -> None:
        with self._guard(REPORTED_BY):
            live = self._open.pop(_ids(span.context), None)
            waiting = self._waiting.pop(live, None) if live is not None else None
            row = row_for(span.attributes or {}) if OPEN or self._reporter.recording() else None
            if row is None and waiting is None:
                return
            with self._guard(where_of(row["kind"] if row else "span", span.name)):
                ended = waiting.take() if waiting else []
                try:
                    if row and (call := call_in(_read(span))):
                        ended.append((call, copy_context()))
                finally:
                    contexts = {call.span_id: context for call, context in ended}
                    for call in fold(call for call, _ in ended):
                        contexts[(call.span_id, *call.outer_ids)[-1]].run(self._place, call)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        """Calls that wait for an open span stay: recording them now would record them twice."""
        for key, waiting in list(self._waiting.items()):
            if isinstance(key, Recording):
                waiting.release()
        return True

    def shutdown(self) -> None:
        for waiting in list(self._waiting.values()):
            waiting.release()

    def _place(self, call: SpanCall) -> None:
        """Record a call, or let it wait for what encloses it to say whether it is the same."""
        recording = self._reporter.recording()
        parent = self._open.get((call.trace_id, call.outer_parent_id))
        if parent is not None and _may_restate(parent, call):
            waiting = self._wait(parent, call, recording)
            if parent.end_time is not None:  # It ended meanwhile, on another thread.
                waiting.release()
        elif call.is_mcp and recording and _will_close(recording) and frame_in(recording):
            # `wrap_session` encloses the client's span, and is seen only once it has returned.
            self._wait(
                recording, call._replace(since_ns=call.since_ns - _WRAPPER_LEAD_NS), recording
            )
        else:
            self._record(call)

    def _wait(
        self, key: ReadableSpan | Recording, call: SpanCall, recording: Recording | None
    ) -> _Waiting:
        waiting = self._waiting.setdefault(key, _Waiting(self._record))
        waiting.add(call, recording)
        return waiting

    def _record(self, call: SpanCall) -> None:
        with self._guard(where_of(call.kind, call.span_name)):
            self._reporter.record([call])

    @contextmanager
    def _guard(self, where: str) -> Iterator[None]:
        try:
            with self._reporter.guard(where):
                yield
        except CaptureGap as gap:  # A framework may take it for its tool's failure, and go on.
            self._reporter.raise_on_leaving(gap)
            raise


class _Waiting:
    """Calls that are not recorded yet. A run that closes first records those that are its own."""

    def __init__(self, record: Callable[[SpanCall], None]) -> None:
        self._record = record
        self._ended: deque[_Ended] = deque()
        self._recordings: set[Recording] = set()

    def add(self, call: SpanCall, recording: Recording | None) -> None:
        self._ended.append((call, copy_context()))
        if recording is not None:
            self._recordings.add(recording)
            recording.unfinished[self] = self.release
        if len(self._ended) > _MAX_WAITING:
            with suppress(IndexError):
                oldest, context = self._ended.popleft()
                context.run(self._record, oldest)

    def take(self) -> list[_Ended]:
        for recording in list(self._recordings):
            recording.unfinished.pop(self, None)
        taken = []
        with suppress(IndexError):  # Each call goes to one taker, whatever other threads do.
            while True:
                taken.append(self._ended.popleft())
        return taken

    def release(self) -> None:
        for call, context in self.take():
            context.run(self._record, call)
        self._recordings.clear()


def _may_restate(parent: ReadableSpan, call: SpanCall) -> bool:
    if parent.attributes and row_for(parent.attributes):
        outer = call_in(_read(parent))
        return outer is not None and may_restate(outer, call)
    # ADK gives a tool's span its attributes only as it ends.
    return call.is_mcp and parent.name.endswith(f" {call.meta.get('tool')}")


def _will_close(recording: Recording) -> bool:
    return recording.is_live and not recording.inherited


def _ids(context: SpanContext | None) -> _Ids:
    if context is None or not context.is_valid:
        return None, None
    return f"{context.trace_id:032x}", f"{context.span_id:016x}"


def _read(span: ReadableSpan) -> Span:
    trace_id, span_id = _ids(span.context)
    scope = span.instrumentation_scope
    return Span(
        trace_id=trace_id,
        span_id=span_id,
        parent_id=_ids(span.parent)[1],
        name=span.name,
        role=span.kind.name.lower(),
        scope=scope.name if scope else "",
        start_ns=span.start_time or 0,
        end_ns=span.end_time or 0,
        in_error=span.status.status_code is StatusCode.ERROR,
        status_message=span.status.description or "",
        attributes=dict(span.attributes or {}),
        events=[(event.name, event.attributes or {}) for event in span.events],
        resource={},
    )
