"""What a run and its MCP proxy tell each other: the grant, and each call. No I/O.

The two may be of different releases, so a reader ignores the members that it does not know.
"""

from __future__ import annotations

import ipaddress
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from bitexact._events import is_label
from bitexact._ids import is_run_ref
from bitexact._json import dump
from bitexact._limits import MAX_FIELD_BYTES
from bitexact._mcp.entries import Entry
from bitexact._values import Encoded, Oversize

GRANT_VARIABLE = "BITEXACT_RUN_GRANT"

# A call is handed over as it begins and as it ends. `ENDED_UNHELD`: the run did not take the first.
BEGAN, ENDED, ENDED_UNHELD = "began", "ended", "ended_unheld"
# A replay answered the call. It gets no entry, and nor do the copies of it.
SERVED = "served"

_MAX_INTEGER = 2**53 - 1


class Grant(NamedTuple):
    run: str  # `<id>/<exec>`
    endpoint: str
    secret: str

    def __repr__(self) -> str:
        return f"<Grant for {self.run}>"


class Handed(NamedTuple):
    secret: str
    stage: str
    # The proxy's own name for the call, which ties its two stages together.
    key: str
    entry: Entry


def grant_text(grant: Grant) -> str:
    return dump(grant._asdict()).decode()


def read_grant(text: str) -> Grant:
    """Raises ValueError, with a message that never repeats the grant."""
    try:
        members = json.loads(text)
        grant = Grant(*(members[name] for name in Grant._fields))
    except (ValueError, KeyError, TypeError, RecursionError):
        grant = Grant("", "", "")
    if not is_run_ref(grant.run) or not all(isinstance(part, str) for part in grant):
        raise ValueError("it is not what bitexact.mcp.proxy_env() gives")
    if not _is_plain_loopback(grant.endpoint):
        raise ValueError("its endpoint is not plain http on a loopback address")
    return grant


def handed_text(handed: Handed) -> bytes:
    fields = handed.entry.fields.items()
    members = {
        "secret": handed.secret,
        "stage": handed.stage,
        "key": handed.key,
        "meta": handed.entry.meta,
        "oversize": {name: value for name, value in fields if isinstance(value, Oversize)},
    }
    texts = [b"%b:%b" % (dump(name), text) for name, text in fields if isinstance(text, bytes)]
    return b'%b,"fields":{%b}}' % (dump(members)[:-1], b",".join(texts))


def read_handed(text: bytes) -> Handed:
    """Raises ValueError unless every part is fit for the record."""
    try:
        members = json.loads(text)
        meta = _checked(members["meta"], _META)
        if "mcp" in meta:
            meta["mcp"] = _checked(meta["mcp"], _MCP_BLOCK)
        entry = Entry(meta, _fields(members["fields"], members["oversize"]))
        handed = Handed(members["secret"], members["stage"], members["key"], entry)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError("a part of the call is missing or has the wrong type") from error
    if not (
        is_label(handed.secret)
        and is_label(handed.key)
        and handed.stage in (BEGAN, ENDED, ENDED_UNHELD, SERVED)
        and "tool" in meta
        and "args" in entry.fields
    ):
        raise ValueError("a part of the call is missing")
    return handed


def is_exact_integer(value: object) -> bool:
    return type(value) is int and abs(value) <= _MAX_INTEGER


def _is_count(value: Any) -> bool:
    return is_exact_integer(value) and value >= 0


def _is_true(value: object) -> bool:
    return value is True


_META: dict[str, Callable[[Any], bool]] = {
    "tool": is_label,
    "continued": _is_true,
    "mcp": lambda value: isinstance(value, dict),
    "status": lambda value: value in ("ok", "error"),
    "input_required": _is_true,
    "unanswered": is_label,
    "http_status": _is_count,
    "duration_us": _is_count,
}
_MCP_BLOCK: dict[str, Callable[[Any], bool]] = {
    "server": is_label,
    "session": is_label,
    "request_id": lambda value: is_label(value) or is_exact_integer(value),
    "protocol_version": is_label,
    "transport": is_label,
}
_FIELDS = ("args", "input_responses", "result", "error")


def _checked(members: Any, rules: Mapping[str, Callable[[Any], bool]]) -> dict[str, object]:
    known = {name: value for name, value in members.items() if name in rules and value is not None}
    if not all(rules[name](value) for name, value in known.items()):
        raise ValueError("the call's metadata is not made of names, statuses and counts")
    return known


def _fields(values: Any, oversize: Any) -> dict[str, Encoded]:
    fields: dict[str, Encoded] = {}
    for name in _FIELDS:
        if name in values:
            text = dump(values[name])
            fields[name] = text if len(text) <= MAX_FIELD_BYTES else Oversize.of(text)
        elif name in oversize:
            size, digest = oversize[name]
            if (size, digest) != (None, None) and not (
                _is_count(size) and re.fullmatch("[0-9a-f]{64}", digest)
            ):
                raise ValueError("an oversize value needs its size and digest")
            fields[name] = Oversize(size, digest)
    return fields


def _is_plain_loopback(endpoint: str) -> bool:
    """Only an address counts: what a name stands for is up to whoever answers for it."""
    try:
        url = urlsplit(endpoint)
        is_loopback = ipaddress.ip_address(url.hostname or "").is_loopback
        return is_loopback and url.scheme == "http" and url.username is None and bool(url.port)
    except ValueError:
        return False
