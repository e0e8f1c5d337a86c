"""Finding where messages end in a stream of bytes, in bounded memory. No I/O."""

import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from bitexact._limits import MIB
from bitexact._values import Oversize

MAX_MESSAGE_BYTES = 64 * MIB

_EDGE_BYTES = 4096
_LINE_END = re.compile(rb"\r\n|\r|\n")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_DATA, _EVENT = b"data:", b"event:"
_MESSAGE_EVENTS = (b"", b"message")
_LINE_START_BYTES = 32


class Edges(NamedTuple):
    """What is kept of a message that cannot be read whole."""

    head: bytes
    tail: bytes
    whole: Oversize

    @classmethod
    def of(cls, text: bytes) -> "Edges":
        return cls(text[:_EDGE_BYTES], text[-_EDGE_BYTES:], Oversize.of(text))


Frame = bytes | Edges


class Gathering:
    """One message as its pieces arrive. Past the limit, only its edges and digest are kept."""

    def __init__(self) -> None:
        self.size = 0
        self._held = bytearray()
        self._head = b""
        self._digest = hashlib.sha256()

    @property
    def is_too_large(self) -> bool:
        return self.size > MAX_MESSAGE_BYTES

    def add(self, piece: bytes) -> bytes:
        """Return the bytes that are let go of, which are none until the limit is passed."""
        self.size += len(piece)
        if not self.is_too_large:
            self._held += piece
            return b""
        let_go = piece if self._head else bytes(self._held) + piece
        self._head = self._head or let_go[:_EDGE_BYTES]
        self._digest.update(let_go)
        self._held = (self._held[-_EDGE_BYTES:] + piece)[-_EDGE_BYTES:]
        return let_go

    def frame(self) -> Frame:
        if not self.is_too_large:
            return bytes(self._held)
        return Edges(self._head, bytes(self._held), Oversize(self.size, self._digest.hexdigest()))


class Lines:
    """Messages on stdio. Each step gives the line that has ended, if any, and what to pass on."""

    def __init__(self) -> None:
        self._line = Gathering()

    def feed(self, chunk: bytes) -> Iterator[tuple[Frame | None, bytes]]:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield self.finish(end, b"\n")
        if let_go := self._line.add(rest):
            yield None, let_go

    def finish(self, end: bytes = b"", newline: bytes = b"") -> tuple[Frame, bytes]:
        line, self._line = self._line, Gathering()
        let_go = line.add(end)
        frame = line.frame()
        return frame, (frame if isinstance(frame, bytes) else let_go) + newline


class EventStream:
    """Messages as server-sent events."""

    def __init__(self) -> None:
        # An event with an id lets the client resume the stream on another connection.
        self.is_resumable = False
        self._data = Gathering()
        self._line_start = b""
        self._is_message = True
        self._in_data = False
        self._after_return = False

    def feed(self, chunk: bytes) -> list[Frame]:
        """Return the data of each event that this chunk completes."""
        is_split_ending = self._after_return and chunk.startswith(b"\n")
        self._after_return = chunk.endswith(b"\r")
        *ends, rest = _LINE_END.split(chunk[is_split_ending:])
        frames = []
        for end in ends:
            self._add(end)
            if self._line_start.startswith(_EVENT):
                self._is_message = self._line_start.removeprefix(_EVENT).strip() in _MESSAGE_EVENTS
            elif not self._line_start:
                if self._data.size and self._is_message:  # Clients ignore other events.
                    frames.append(self._data.frame())
                self._data, self._is_message = Gathering(), True
            self.is_resumable |= self._line_start.startswith(b"id:")
            self._line_start, self._in_data = b"", False
        self._add(rest)
        return frames

    def _add(self, piece: bytes) -> None:
        if self._in_data:
            self._data.add(piece)
            return
        line = (self._line_start + piece).removeprefix(_BYTE_ORDER_MARK)
        self._line_start = line[:_LINE_START_BYTES]
        if line.startswith(_DATA):
            self._in_data = True
            self._data.add((b"\n" if self._data.size else b"") + line[len(_DATA) :])
