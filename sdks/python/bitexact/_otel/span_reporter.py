"""Puts the calls that spans state on a run, each once."""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from bitexact._otel.mapping import REPORTED_BY, SpanCall, report_of
from bitexact._otel.nesting import Recorded
from bitexact._recording import Recording
from bitexact._reporter import Reporter
from bitexact._run import Run

_REMEMBERED_SPANS = 65_536

# Every processor and import shares these, so a span is known whichever of them met it first.
_recorded: WeakKeyDictionary[Recording, Recorded] = WeakKeyDictionary()


class SpanReporter(Reporter):
    def __init__(self, run: Run | None, content: object) -> None:
        super().__init__(REPORTED_BY, run)
        self._content = content

    def record(self, calls: Iterable[SpanCall]) -> None:
        recorded = Recorded(_REMEMBERED_SPANS)
        if recording := self.recording():
            recorded = _recorded.setdefault(recording, recorded)
        for call in recorded.sift(calls):
            where = where_of(call.kind, call.span_name)
            with self.guard(where):
                if not call.is_redundant:
                    self.report(report_of(call, self._content), where, f"{self.name}:{call.scope}")
                recorded.note(call)


def where_of(kind: str, span_name: str) -> str:
    return f"{REPORTED_BY}:{kind}:{span_name}"
