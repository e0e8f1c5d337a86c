"""Where a process's unconfirmed lines lie, in order, and how many more there is room for."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from bitexact._events import VIA_SDK
from bitexact._journal.folder import OwnJournal
from bitexact._journal.layout import OpenSource
from bitexact._journal.segments import FileSegment, MemorySegment, Segment
from bitexact._limits import MAX_HEADER_BYTES, MIB
from bitexact._log import warn
from bitexact._settings import DeliverySettings

# Room past the limit, for the small events that open a run, end it and declare its losses.
RESERVE_BYTES = 8 * MIB
_SEGMENT_BYTES = 16 * MIB


class Shelf:
    """Lines go to the journal, or to memory while there is none that works.

    Only `segments` may be used without the backlog's lock. It is replaced, never changed.
    """

    def __init__(self, settings: DeliverySettings) -> None:
        self._settings = settings
        self._journal: OwnJournal | None = None
        self._earlier_bytes = 0
        self.active: Segment | None = None
        self.segments: tuple[Segment, ...] = ()

    def put(self, line: bytes, vital: bool) -> bool:
        """Store a line, or return False if there is no room for it."""
        segment = self.active or self._start(self._new_segment())
        lacking = len(line) - self.room()
        if lacking > 0 and not (
            vital and lacking <= RESERVE_BYTES and len(line) <= MAX_HEADER_BYTES
        ):
            return False
        try:
            segment.append(line)
        except OSError as error:
            self._start(_in_memory_because(error))
            return self.put(line, vital)
        return True

    def room(self) -> int:
        active = self.active
        if type(active) is MemorySegment:
            return self._settings.queue_max_bytes - active.size + active.confirmed_size
        written = self._earlier_bytes + (active.size if active else 0)
        return self._settings.journal_max_bytes - written

    def rotate(self, has_open_sources: bool) -> bool:
        """Go on in a new file if that lets confirmed lines be deleted. Say whether we did."""
        if self._journal and not self._journal.renew():
            # The old files stay readable through our handles, so their lines are still shipped.
            self._journal.drop_handle()
            self._journal = None
            if isinstance(self.active, FileSegment):
                self._seal_active()
                if has_open_sources:
                    self._start(self._new_segment())
                return True
        active = self.active
        if isinstance(active, FileSegment):
            due = active.confirmed_size > 0 or active.size > _SEGMENT_BYTES
        else:  # One queue at a time keeps memory bounded, so it has to drain first.
            due = active is not None and 0 < active.size == active.confirmed_size
        if due:
            self._start(self._new_segment())
        return due

    def forget(self, confirmed: Sequence[Segment]) -> None:
        self._keep([segment for segment in self.segments if segment not in confirmed])

    def save_sources(self, sources: Sequence[OpenSource]) -> bool:
        return self._journal is None or self._journal.save_sources(sources)

    def close(self, sources: Sequence[OpenSource]) -> None:
        """Remove the journal if it has nothing to tell, else leave it to be taken in."""
        files = [segment for segment in self.segments if isinstance(segment, FileSegment)]
        unconfirmed = [file for file in files if file.confirmed_size < file.size]
        journal, self._journal, self.active = self._journal, None, None
        self.forget(files)
        if journal and (unconfirmed or sources):
            journal.save_sources(sources)
        for file in files:
            if file in unconfirmed:
                file.drop_handles()
            else:
                file.delete()
        if journal and (unconfirmed or sources):
            journal.release()
        elif journal:
            journal.remove()

    def drop_handles(self) -> None:
        for segment in self.segments:
            if isinstance(segment, FileSegment):
                segment.drop_handles()
        if self._journal:
            self._journal.drop_handle()

    def _new_segment(self) -> Segment:
        if self._settings.journal is None:
            return MemorySegment()
        try:
            self._journal = self._journal or OwnJournal(Path(self._settings.journal), VIA_SDK)
            return self._journal.new_segment()
        except OSError as error:
            return _in_memory_because(error)

    def _start(self, segment: Segment) -> Segment:
        self._seal_active()
        self.active = segment
        self._keep([*self.segments, segment])
        return segment

    def _seal_active(self) -> None:
        sealed, self.active = self.active, None
        if isinstance(sealed, FileSegment):
            sealed.seal()

    def _keep(self, segments: Sequence[Segment]) -> None:
        self.segments = tuple(segments)
        self._earlier_bytes = sum(
            segment.size
            for segment in segments
            if isinstance(segment, FileSegment) and segment is not self.active
        )


def _in_memory_because(error: OSError) -> MemorySegment:
    warn(f"cannot write the journal ({error.strerror}); holding events in memory")
    return MemorySegment()
