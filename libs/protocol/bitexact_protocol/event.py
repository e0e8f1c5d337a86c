"""From a writer's line to a header and its openings."""

import json
import re
from collections.abc import Callable
from hashlib import sha256
from typing import Any

import msgspec

from bitexact_protocol.commitment import HASH_ONLY, Opening, commit_to, hash_only_salt
from bitexact_protocol.errors import FormatError, OversizeError
from bitexact_protocol.event_rules import check_event
from bitexact_protocol.header import (
    VERSION,
    Members,
    check_header_size,
    may_have_lost_a_name,
    unique_names,
)
from bitexact_protocol.limits import MAX_EVENT_BYTES, MAX_VALUE_BYTES


class Event(msgspec.Struct, gc=False):
    members: Members[msgspec.Raw]
    # Members that a later version of the format added. They pass into the header.
    unknown: dict[str, Any]


class Committed(msgspec.Struct, array_like=True, gc=False):
    header: bytes
    openings: list[Opening]


_decode = msgspec.json.Decoder(Members[msgspec.Raw]).decode
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode = msgspec.json.Encoder().encode

# JSON allows an escaped half of a surrogate pair, and JavaScript writes one whenever it cuts a
# string inside an emoji. The parser does not, so such escapes hide behind bytes that UTF-8 lacks.
_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\u)(?=d[89a-f][0-9a-f]{2})", re.IGNORECASE)
_HIDDEN = b"\xff\xff"


def read_event(line: bytes) -> Event:
    """Parse and validate one line. Raises FormatError, or its subclass OversizeError."""
    if len(line) > MAX_EVENT_BYTES:
        raise OversizeError(f"the event is larger than {MAX_EVENT_BYTES} bytes")
    try:
        event = _parse(line)
    except UnicodeDecodeError:
        raise FormatError("the line is not UTF-8") from None
    except RecursionError:
        raise OversizeError("the event nests too deeply") from None
    except (msgspec.DecodeError, json.JSONDecodeError) as error:
        raise FormatError(f"the line is not an event: {error}") from None
    members = event.members
    check_event(members)
    for name, custody in members.custody.items():
        if custody != HASH_ONLY or name not in members.fields:
            raise FormatError(f"custody may only name the event's fields as {HASH_ONLY}")
    for name, value in members.fields.items():
        if len(value) > MAX_VALUE_BYTES:
            raise OversizeError(
                f"a value is larger than {MAX_VALUE_BYTES} bytes",
                field=name,
                size=len(value),
                sha256=sha256(bytes(value)).hexdigest(),
            )
    return event


def commit_event(
    event: Event, host: str, capture_key: bytes, new_salt: Callable[[], bytes]
) -> Committed:
    """Replace each value with its commitment. Raises OversizeError if the header is too large."""
    members: Members[Any] = event.members
    commitments, openings = {}, []
    for name, raw in members.fields.items():
        value = bytes(raw)
        if members.custody.get(name) == HASH_ONLY:
            salt = hash_only_salt(capture_key, members.source or "", members.seq or 0, name)
        else:
            salt = new_salt()
            openings.append((name, salt, value))
        commitments[name] = commit_to(value, salt)
    header = _encode(msgspec.structs.replace(members, v=VERSION, host=host, fields=commitments))
    if event.unknown:
        header = header[:-1] + b"," + _encode(event.unknown)[1:]
    check_header_size(header)
    return Committed(header, openings)


def _parse(line: bytes) -> Event:
    if not line.isascii():
        line.decode()  # The parser does not check the UTF-8 of values that it only delimits.
    readable = line
    try:
        members = _decode(line)
    except msgspec.DecodeError:
        readable = _ESCAPE.sub(lambda match: _HIDDEN if match[1] else match[0], line)
        members = _decode(readable)
        for name, raw in members.fields.items():
            members.fields[name] = msgspec.Raw(bytes(raw).replace(_HIDDEN, b"\\u"))
    encoded_again = _encode(members)
    if encoded_again == line or not may_have_lost_a_name(line, encoded_again):
        return Event(members, {})
    _refuse_repeated_names(line)
    unknown = {
        name: msgspec.json.decode(raw)
        for name, raw in _decode_object(readable).items()
        if name not in members.__struct_fields__
    }
    return Event(members, unknown)


class _Pairs(list[tuple[str, Any]]):
    """A JSON object with its repeated names still in it."""


def _refuse_repeated_names(line: bytes) -> None:
    def walk(node: Any) -> None:
        if isinstance(node, list):
            for child in unique_names(node).values() if isinstance(node, _Pairs) else node:
                walk(child)

    members = unique_names(json.loads(line.decode(), object_pairs_hook=_Pairs, parse_int=str))
    unique_names(members.pop("fields", []))  # What is inside a value is the writer's business.
    walk(list(members.values()))
