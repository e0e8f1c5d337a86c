"""Reading Amazon's binary event streams, in which Bedrock answers. No I/O."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

CONTENT_TYPE = "application/vnd.amazon.eventstream"

# A message's whole length, the length of its headers, and a checksum of those two.
_PRELUDE = struct.Struct(">II4x")
_CHECKSUM_BYTES = 4
_STRING = 7
# The length of a header's value, by the number of its type. The other types state their own.
_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class Message(NamedTuple):
    headers: dict[bytes, bytes]
    payload: bytes


def messages(stream: bytes) -> Iterator[Message]:
    """Yield each whole message with its string headers, up to the first that is cut or damaged."""
    start = 0
    while start + _PRELUDE.size <= len(stream):
        length, headers_length = _PRELUDE.unpack_from(stream, start)
        headers_start, end = start + _PRELUDE.size, start + length
        payload_start, payload_end = headers_start + headers_length, end - _CHECKSUM_BYTES
        if end > len(stream) or payload_start > payload_end:
            return
        headers = _string_headers(stream[headers_start:payload_start])
        yield Message(headers, stream[payload_start:payload_end])
        start = end


def _string_headers(block: bytes) -> dict[bytes, bytes]:
    headers = {}
    at = 0
    while at < len(block) and (type_at := at + 1 + block[at]) < len(block):
        name, value_at = block[at + 1 : type_at], type_at + 1
        length = _VALUE_BYTES.get(block[type_at])
        if length is None:
            length = int.from_bytes(block[value_at : value_at + 2], "big")
            value_at += 2
        at = value_at + length
        if block[type_at] == _STRING:
            headers[name] = block[value_at:at]
    return headers
