"""For each call in flight, the gap that is to stand in its place if this process is killed.

Each is one segment of a journal that no shipper reads, and goes when its call is journalled.
Whoever takes in a dead writer's journal therefore sends those that are left.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from bitexact._journal.folder import OwnJournal
from bitexact._journal.segments import FileSegment
from bitexact._log import warn


class Wills:
    def __init__(self, folder: str | None, via: str) -> None:
        self._via = via
        self._folder = folder
        self._journal: OwnJournal | None = None
        self._held: set[FileSegment] = set()

    def leave(self, line: bytes) -> FileSegment | None:
        if self._folder is None:
            return None
        will = None
        try:
            self._journal = self._journal or OwnJournal(Path(self._folder), self._via)
            will = self._journal.new_segment()
            self._held.add(will)
            # A line without its newline is sent for a dead writer, and never for a living one.
            will.append(line.removesuffix(b"\n"))
            will.drop_handles()
        except OSError as error:
            warn(f"cannot write the journal ({error.strerror}); a crash would go undeclared")
            self.revoke(will)
            self.show_life()
            return None
        return will

    def revoke(self, will: FileSegment | None) -> None:
        if will:
            self._held.discard(will)
            will.delete()

    def show_life(self) -> None:
        if self._journal and not self._journal.renew():
            self._journal.drop_handle()
            self._journal = None

    def close(self) -> None:
        journal, self._journal = self._journal, None
        with suppress(OSError):
            if journal and self._held:
                journal.release()
            elif journal:
                journal.remove()
