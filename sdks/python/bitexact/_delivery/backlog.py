"""The events of this process that no collector has confirmed yet."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import RLock
from typing import TYPE_CHECKING

from bitexact._delivery.bell import Bell
from bitexact._journal.layout import OpenSource
from bitexact._journal.segments import FileSegment, Segment
from bitexact._journal.shelf import Shelf
from bitexact._settings import DeliverySettings

if TYPE_CHECKING:
    from bitexact._source import Source

_LOCK_PATIENCE_S = 1.0


class Backlog:
    """Numbers events and stores them, from any thread.

    A signal handler or a finalizer may record while its own thread is in here, or may block while
    that thread holds the lock. So the lock is re-entrant, nobody waits long for it, and a caller
    that cannot store its line leaves it in `_waiting` for the one that is busy.
    """

    def __init__(self, settings: DeliverySettings) -> None:
        self.bell = Bell()
        self.lost_ends = 0
        self._lock = RLock()
        self._busy = self._is_forking = False
        self._waiting: deque[tuple[Source, bytes, bool, bool]] = deque()
        self._shelf = Shelf(settings)
        self._open: dict[str, Source] = {}
        self._sources_unsaved = False

    def append(self, source: Source, body: bytes, end: bool, vital: bool) -> int | None:
        """Give an event its number and store it. None means that the source had ended."""
        locked = True
        try:  # Around the call too, or an interrupt just after it would leave the lock taken.
            locked = self._lock.acquire(True, _LOCK_PATIENCE_S)
            if source.ended:
                return None
            source.ended = end
            seq = source.next_seq
            source.next_seq = seq + 1
            line = (b'%b%d,"end":true,%b' if end else b"%b%d,%b") % (source.line_start, seq, body)
            self._waiting.append((source, line, end, vital))
            if locked and not self._busy:
                self._store_waiting()
        finally:
            try:  # noqa: SIM105 (`suppress` would cost a tenth of this function)
                self._lock.release()
            except RuntimeError:
                pass
        self.bell.ring()
        return seq

    def has_room(self, size: int) -> bool:
        return size <= self._shelf.room()

    def has_open_sources(self) -> bool:
        return bool(self._open)

    def undelivered(self) -> int:
        stored = sum(s.events - s.confirmed_events for s in self._shelf.segments)
        return stored + len(self._waiting)

    def next_request(self) -> tuple[Segment, bytes] | None:
        """Return the oldest unconfirmed lines, and the segment to confirm them to."""
        for segment in self._shelf.segments:
            if lines := segment.unconfirmed():
                return segment, lines
        return None

    def tidy(self) -> None:
        """Delete confirmed lines, having saved what a reader would have learnt from them."""
        confirmed: list[Segment] = []
        with self._exclusively() as alone:
            if not alone:
                return
            rotated = self._shelf.rotate(bool(self._open))
            for segment in self._shelf.segments:
                # Reading decides, not the counts: an interrupted append counts a line too many.
                if segment is self._shelf.active or segment.unconfirmed():
                    break
                confirmed.append(segment)
            if rotated or confirmed or self._sources_unsaved:
                self._sources_unsaved = not self._shelf.save_sources(self._open_sources())
                self._shelf.forget(confirmed)
        for segment in confirmed:
            if isinstance(segment, FileSegment):
                segment.delete()

    def close(self) -> int:
        """Give up the journal, and return how many events are only in memory.

        An event that comes later starts another journal.
        """
        with self._exclusively() as alone:
            if alone:
                self._shelf.close(self._open_sources())
            in_memory = [s for s in self._shelf.segments if not isinstance(s, FileSegment)]
        return sum(segment.events - segment.confirmed_events for segment in in_memory)

    def drop_handles(self) -> None:
        """In a forked child: let go of the parent's files without touching them."""
        self._waiting.clear()
        self._shelf.drop_handles()

    def hold(self) -> None:
        """Keep other threads out, so that a fork does not copy a journal that is half made.

        Nothing is stored until `resume`, which a child never calls. Else a finalizer that runs
        before the child has a source of its own would write under one of the parent's numbers.
        """
        self._lock.acquire(True, _LOCK_PATIENCE_S)
        self._is_forking = True

    def resume(self) -> None:
        self._is_forking = False
        try:
            with self._exclusively():  # Leaving it stores what waited.
                self.bell.ring()
        finally:
            self._let_go()

    def _let_go(self) -> None:
        with suppress(RuntimeError):
            self._lock.release()

    @contextmanager
    def _exclusively(self) -> Iterator[bool]:
        try:
            if not self._lock.acquire(True, _LOCK_PATIENCE_S) or self._busy:
                yield False
                return
            try:
                self._busy = True
                yield True
            finally:
                self._busy = False
            self._store_waiting()
        finally:
            self._let_go()

    def _store_waiting(self) -> None:
        while self._waiting and not self._is_forking:
            try:
                self._busy = True
                source, line, end, vital = self._waiting.popleft()
                if not self._shelf.put(line, vital):
                    source.dropped += 1
                    self.lost_ends += end
                    self._sources_unsaved = True  # No line shows that this number was used.
                if end:
                    self._open.pop(source.id, None)
                elif not source.ended:
                    self._open[source.id] = source
            finally:
                self._busy = False

    def _open_sources(self) -> list[OpenSource]:
        return [
            OpenSource(source.run, source.exec, source.id, source.next_seq - 1)
            for source in self._open.values()
            if source.run and source.exec
        ]
