"""What a framework says happened, in the shape of an asserted entry. No I/O."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from bitexact import _events as events
from bitexact._describe import message_of
from bitexact._governance import ABSENT
from bitexact._json import dump
from bitexact._sightings import Call
from bitexact._values import Encoded, encode

TOKEN_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
)

_MAX_COUNT = 2**53 - 1


class Report(NamedTuple):
    """In `meta`, None is left out and a text is cut to a label. In `fields`, ABSENT is left out."""

    kind: str
    meta: Mapping[str, object]
    fields: Mapping[str, object]
    # What an observed call must match in order to cancel this report.
    call: Call | None = None
    hash_only: Collection[str] = ()
    caused_by: str | None = None


def tool_call(
    tool: str,
    args: object,
    result: object = ABSENT,
    error: object = ABSENT,
    *,
    call: Call | None,
    **meta: object,
) -> Report:
    """`error` is an exception, or an object with `type` and `message`."""
    status = "ok" if error is ABSENT else "error"
    fields = {"args": args, "result": result, "error": _as_error(error)}
    return Report("tool_call", {"tool": tool, "status": status, **meta}, fields, call)


def model(
    provider: str | None,
    name: str | None,
    request: object = ABSENT,
    response: object = ABSENT,
    error: object = ABSENT,
    *,
    tokens: Mapping[str, object],
    call: Call | None,
    **meta: object,
) -> Report:
    """`tokens` has the names in TOKEN_COUNTS. What is not a count is left out."""
    counts = {kind: tokens[kind] for kind in TOKEN_COUNTS if _is_count(tokens.get(kind))}
    status = "ok" if error is ABSENT else "error"
    fields = {"request": request, "response": response, "error": _as_error(error)}
    stated = {"provider": provider, "model": name, "status": status, **counts, **meta}
    return Report("model", stated, fields, call)


def policy_check(check: str, outcome: str, detail: object = ABSENT, **meta: object) -> Report:
    return Report("policy_check", {"check": check, "outcome": outcome, **meta}, {"detail": detail})


def context(name: str, value: object, **meta: object) -> Report:
    return Report("context", {"name": name, **meta}, {"value": value})


def encoded(
    report: Report, reported_by: str, via: str, within: str | None = None
) -> tuple[bytes, dict[str, Encoded]]:
    """Return the head and the fields of the report's event."""
    fields = {name: encode(value) for name, value in report.fields.items() if value is not ABSENT}
    head = events.head(
        report.kind,
        events.ASSERTED,
        _labelled(report.meta),
        via,
        reported_by=reported_by,
        caused_by=report.caused_by,
        within=within,
    )
    # Custody may name only the fields that the event will hold.
    if hidden := [name for name in events.fit(fields)[0] if name in report.hash_only]:
        head += b',"custody":' + dump(dict.fromkeys(hidden, "hash-only"))
    return head, fields


def _labelled(meta: Mapping[str, object]) -> dict[str, object]:
    return {name: _as_label(value) for name, value in meta.items() if value is not None}


def _as_label(value: object) -> object:
    if isinstance(value, Mapping):
        return _labelled(value)
    return value if isinstance(value, bool) or _is_count(value) else events.label(str(value))


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value <= _MAX_COUNT


def _as_error(error: object) -> object:
    if isinstance(error, BaseException):
        return {"type": type(error).__name__, "message": message_of(error)}
    return error
