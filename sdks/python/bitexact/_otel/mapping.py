"""From a span to the call that it states, as `otel_genai_map.json` decides, and on to a report."""

from __future__ import annotations

import json
import os
import pkgutil
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from bitexact._clock import rfc3339
from bitexact._events import label
from bitexact._otel.sources import holds, last_event, structured, values_of
from bitexact._otel.spans import Attributes, Span
from bitexact._reports import TOKEN_COUNTS, Report
from bitexact._sightings import MODEL, TOOL, Call

MAP = json.loads(pkgutil.get_data(__name__, "otel_genai_map.json") or b"")

REPORTED_BY = "otel"
TOOL_CALL = "tool_call"
MAIN_COUNTS = ("input_tokens", "output_tokens")

_MAX_COUNT = 2**53 - 1
_MAX_TIME_NS = 2**63 - 1


class SpanCall(NamedTuple):
    """One call, under the ids of the innermost span that states it."""

    kind: str
    trace_id: str | None
    span_id: str | None
    parent_id: str | None
    span_name: str
    scope: str
    # The map's labels and counts, under their dotted names, and the span's times.
    meta: Mapping[str, Any]
    fields: Mapping[str, object]
    # These four cover every span that states the call.
    since_ns: int
    until_ns: int
    outer_parent_id: str | None
    # The scope and role of each.
    reporters: frozenset[tuple[str, str]]
    outer_ids: tuple[str | None, ...] = ()
    # The span under which this call is on the record already, and the names that it has there.
    same_as: str | None = None
    on_record: frozenset[str] = frozenset()

    @property
    def is_redundant(self) -> bool:
        told = {*self.fields, *(name for name in MAIN_COUNTS if name in self.meta)}
        return self.same_as is not None and told <= self.on_record

    @property
    def is_mcp(self) -> bool:
        return "mcp.method" in self.meta


def row_for(attributes: Attributes) -> Mapping[str, Any] | None:
    for row in MAP["rows"]:
        if holds(row["when"], attributes) and not holds(row.get("unless", {}), attributes):
            return dict(row)
    return None


def call_in(span: Span) -> SpanCall | None:
    row = row_for(span.attributes)
    if row is None:
        return None
    entry = MAP["kinds"][row["kind"]]
    meta: dict[str, object] = {}
    for name, sources in {**entry["labels"], **row.get("labels", {})}.items():
        meta[name] = _first(map(_as_label, values_of(sources, span)))
    for name, sources in entry.get("counts", {}).items():
        meta[name] = _first(map(_as_count, values_of(sources, span)))
    if 0 < span.start_ns <= span.end_ns <= _MAX_TIME_NS:
        meta["duration_us"] = (span.end_ns - span.start_ns) // 1000
        meta["otel_started_at"] = rfc3339(span.start_ns).decode()
    scope = label(span.scope)
    return SpanCall(
        kind=row["kind"],
        trace_id=span.trace_id,
        span_id=span.span_id,
        parent_id=span.parent_id,
        span_name=label(span.name),
        scope=scope,
        meta={name: value for name, value in meta.items() if value is not None},
        fields=_fields(entry, span),
        since_ns=span.start_ns,
        until_ns=span.end_ns,
        outer_parent_id=span.parent_id,
        reporters=frozenset([(scope, label(span.role))]),
    )


def report_of(call: SpanCall, content: object = None) -> Report:
    """`content` is "keep" or "hash"; None asks the environment. A mistyped one hashes."""
    failed = "error" in call.fields
    meta: dict[str, Any] = {"tool": "unknown"} if call.kind == TOOL_CALL else {}
    for name, value in call.meta.items():
        if not (name in TOKEN_COUNTS and name in call.on_record):  # Or it would be counted twice.
            _put(meta, name, value)
    meta |= {
        "status": "error" if failed else "ok",
        "otel_trace_id": call.trace_id,
        "otel_span_id": call.span_id,
        "otel_parent_span_id": call.parent_id,
        "otel_same_call_as": call.same_as,
    }
    seen_as = None
    if call.kind in (TOOL_CALL, MODEL):
        seen_as = Call(
            TOOL if call.kind == TOOL_CALL else MODEL,
            call.since_ns,
            call.until_ns,
            names=(meta.get("tool", ""),),
            args=call.fields.get("args"),
            response_id=meta.get("response_id"),
            failed=failed,
        )
    if content is None:
        content = os.environ.get("BITEXACT_OTEL_CONTENT", "").strip() or "keep"
    hash_only = () if str(content).lower() == "keep" else MAP["content_fields"]
    return Report(call.kind, meta, call.fields, seen_as, hash_only)


def _fields(entry: Mapping[str, Any], span: Span) -> dict[str, object]:
    fields: dict[str, Any] = {}
    for group in ("fields", "beside"):
        for name, sources in entry.get(group, {}).items():
            is_wanted = group == "fields" or name.partition(".")[0] in fields
            if is_wanted and (value := _first(values_of(sources, span))) is not None:
                _put(fields, name, structured(value))
    stated_type = span.attributes.get("error.type")
    if stated_type or span.in_error:
        exception = last_event(span, "exception")
        fields["error"] = {
            "type": str(
                stated_type or exception.get("exception.type") or MAP["unknown_error_type"]
            ),
            "message": str(exception.get("exception.message") or span.status_message),
        }
    return fields


def _put(members: dict[str, Any], name: str, value: object) -> None:
    outer, _, inner = name.rpartition(".")
    (members.setdefault(outer, {}) if outer else members)[inner] = value


def _first(values: Iterable[object]) -> object:
    return next((value for value in values if value is not None), None)


def _as_label(value: object) -> str | None:
    return label(str(value)) if isinstance(value, (str, int)) and value != "" else None


def _as_count(value: Any) -> int | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    is_count = not isinstance(value, bool) and number.is_integer() and 0 <= number <= _MAX_COUNT
    return int(number) if is_count else None
