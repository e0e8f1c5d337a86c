"""The events that spans become. Each is a source of its own, named after the span.

The recorder drops a source's event that it has seen, so a resent span is recorded once whichever
collector it reaches, and however late. No I/O.
"""

from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from bitexact import _events as events
from bitexact._ids import line_start
from bitexact._otel.mapping import REPORTED_BY, SpanCall, report_of
from bitexact._otel.span_reporter import where_of
from bitexact._reports import encoded
from bitexact_protocol import kinds

VIA = "otlp"


class Target(NamedTuple):
    run: str
    # Without one, the event joins the id's open execution, or the recorder opens one.
    exec: str | None = None

    @classmethod
    def of_trace(cls, trace_id: str) -> "Target":
        return cls(f"otel-{trace_id}", _derived_id("exec", trace_id))


class Root(NamedTuple):
    span_id: str | None
    failed: bool


def call_lines(target: Target, call: SpanCall) -> Iterator[bytes]:
    head, fields = encoded(report_of(call), REPORTED_BY, VIA)
    kept, left_out = events.fit(fields)
    source = _derived_id("span", call.trace_id, call.span_id)
    yield _line(target, source, events.body(head, kept))
    for name, value in left_out.items():
        gap = events.oversize_gap(
            name, value, where_of(call.kind, call.span_name), VIA, f"{source}:0"
        )
        yield _line(target, _derived_id("oversize", source, name), gap)


def rejection_line(target: Target, call: SpanCall) -> bytes:
    """The gap for a call whose span has no valid ids, and so could not be told from a copy."""
    where = where_of(call.kind, call.span_name)
    gap = events.gap("invalid_event", where, via=VIA, otel_trace_id=call.trace_id)
    source = _derived_id("rejected", call.trace_id, call.span_id, where, call.since_ns)
    return _line(target, source, gap)


def end_line(target: Target, trace_id: str, root: Root) -> bytes:
    """It is tentative: the recorder drops it unless spans or a proxy opened such a run."""
    meta = {
        "status": "error" if root.failed else "ok",
        "shared": True,
        "tentative": True,
        "otel_trace_id": trace_id,
        "otel_span_id": root.span_id,
    }
    head = events.head(kinds.RUN_END, events.ASSERTED, meta, VIA, reported_by=REPORTED_BY)
    return _line(target, _derived_id("end", trace_id), events.body(head))


def _line(target: Target, source: str, body: bytes) -> bytes:
    return b'%b0,"end":true,%b' % (line_start(target.run, target.exec, source), body)


def _derived_id(*parts: object) -> str:
    """Stored runs hold these, so a change would record resent spans again."""
    return sha256("/".join(map(str, ("bitexact/v1/otlp", *parts))).encode()).hexdigest()[:16]
