"""JSON lines from chunks of bytes, with one line in memory at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import msgspec

from bitexact_protocol.errors import FormatError
from bitexact_protocol.limits import MIB
from bitexact_verifier.findings import FatalError
from bitexact_verifier.verdict import Check

_Value = TypeVar("_Value")


def read_lines(
    chunks: Iterable[bytes], decode: Callable[[bytes | bytearray], _Value], path: str, limit: int
) -> Iterator[_Value]:
    """Raises FormatError for a malformed line, and FatalError for one longer than `limit`."""
    unfinished = bytearray()
    try:
        for chunk in chunks:
            lines = chunk.split(b"\n")
            unfinished += lines[0]
            if len(unfinished) > limit:
                raise FatalError(Check.BAG, f"{path!r} has a line of more than {limit // MIB} MiB")
            if len(lines) > 1:
                yield _take(unfinished, decode)
                yield from map(decode, lines[1:-1])
                unfinished += lines[-1]
        if unfinished:
            yield _take(unfinished, decode)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FormatError(f"the line is malformed: {error}") from None


def _take(line: bytearray, decode: Callable[[bytes | bytearray], _Value]) -> _Value:
    """Free a line, which may be huge, before its value is worked on."""
    value = decode(line)
    line.clear()
    return value
