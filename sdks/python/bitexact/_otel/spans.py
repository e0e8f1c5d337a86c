"""A span as the mapping reads it, whichever way it came."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

Attributes = Mapping[str, object]


class Span(NamedTuple):
    # Ids are lowercase hex, or None where the span has no valid one.
    trace_id: str | None
    span_id: str | None
    parent_id: str | None
    name: str
    # Its SpanKind in lower case, such as `client`.
    role: str
    # The instrumentation that made it.
    scope: str
    start_ns: int
    end_ns: int
    in_error: bool
    status_message: str
    attributes: Attributes
    # Each event's name and attributes, in order.
    events: Sequence[tuple[str, Attributes]]
    resource: Attributes


# In the order of their numbers in OTLP.
ROLES = ("unspecified", "internal", "server", "client", "producer", "consumer")

TRACE_ID_BYTES = 16
SPAN_ID_BYTES = 8
STATUS_ERROR = 2


def hex_id(raw: bytes, size: int) -> str | None:
    return raw.hex() if len(raw) == size and any(raw) else None


def role_of(number: int) -> str:
    return ROLES[number] if 0 <= number < len(ROLES) else ROLES[0]
