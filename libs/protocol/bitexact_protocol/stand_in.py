"""What takes the place of an invalid line, so that it blocks nothing and leaves no hole."""

import re
from hashlib import sha256
from typing import Any

import msgspec

from bitexact_protocol import kinds
from bitexact_protocol.errors import FormatError, OversizeError
from bitexact_protocol.event import Event
from bitexact_protocol.event_rules import is_random_id, is_run_id, is_seq
from bitexact_protocol.header import OBSERVED, Members

COLLECTOR = "collector"


class _Ids(msgspec.Struct):
    run: Any = None
    exec: Any = None
    source: Any = None
    seq: Any = None
    end: Any = None
    kind: Any = None


_SCANNED_BYTES = 512
_ID = re.compile(rb'"(run|exec|source|seq|kind)"\s*:\s*(?:"([\w.-]*)"|(\d{1,16})(?=\s*[,}]))')


def stand_in(line: bytes, error: FormatError, at: str) -> Event:
    """A gap in the line's run, under its own id if it has one; or else a refusal.

    The line's content is left out, since no capture policy could be applied to it.
    """
    ids, digest = _salvage(line), sha256(line).hexdigest()
    cause = "oversize" if isinstance(error, OversizeError) else "invalid_event"
    detail = {"problem": str(error), "size": len(line), "sha256": digest}
    members = Members(
        run=ids.run if is_run_id(ids.run) else None,
        at=at,
        kind=kinds.REFUSED,
        prov=OBSERVED,
        via=COLLECTOR,
        meta={"cause": cause, "where": COLLECTOR},
        fields={"detail": msgspec.Raw(msgspec.json.encode(detail | error.detail))},
    )
    has_id = is_random_id(ids.source) and is_seq(ids.seq)
    if has_id:
        members.source, members.seq, members.end = ids.source, ids.seq, ids.end is True
    else:
        # An id taken from the line keeps a resent line from being declared twice.
        members.source, members.seq, members.end = digest[:16], 0, True
    execution = ids.exec if is_random_id(ids.exec) else None
    if members.run and ids.kind != kinds.REFUSED and (has_id or execution):
        members.kind, members.exec = kinds.GAP, execution
    return Event(members, {})


def _salvage(line: bytes) -> _Ids:
    try:
        return msgspec.json.decode(line, type=_Ids)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        # Writers put the ids first, so even a torn line has them. It never ends its source.
        found: dict[str, Any] = {}
        for name, text, number in _ID.findall(line[:_SCANNED_BYTES].partition(b'"fields"')[0]):
            found.setdefault(name.decode(), int(number) if number else text.decode())
        return _Ids(**found)
