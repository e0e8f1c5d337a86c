"""Check 7: every event of a run is there exactly once, or lies in a declared gap."""

from collections.abc import Iterator

from bitexact_protocol import kinds
from bitexact_protocol.errors import FormatError
from bitexact_protocol.event_rules import is_random_id, is_seq
from bitexact_protocol.header import Header
from bitexact_protocol.limits import MAX_SEQ
from bitexact_protocol.sources import Tally


class Losses:
    """One run's loss accounting."""

    def __init__(self) -> None:
        self.sealed_at: int | None = None
        # A source that ended whole shrinks to its count, since a proxy takes one for each call.
        self._sources: dict[str, Tally | int] = {}
        self._opener: str | None = None
        self._lost: list[tuple[str, int, int]] = []
        self._abandoned: set[str] = set()

    def add(self, step: int, header: Header) -> None:
        """Raises FormatError if the entry cannot be in this run."""
        if self.sealed_at is not None:
            raise FormatError(f"an entry follows the seal at step {self.sealed_at}")
        if header.host is not None:
            self._add_event(header)
        elif header.kind == kinds.SEAL:
            self.sealed_at = step
        elif header.kind == kinds.GAP:
            self._add_declaration(header)

    def settle(self) -> int:
        """Strike out what the recorder declared lost, and count all numbers that never came."""
        for source, _, last in self._lost:
            # A source that only a gap tells of has no end to wait for.
            self._sources.setdefault(source, 0)
            self._tally(source).expect(last)
        missing = sum(
            last - first + 1 for _, tally in self._unfinished() for first, last in tally.holes
        )
        for source, first, last in self._lost:
            self._tally(source).fill(first, last)
        return missing

    def undeclared(self) -> Iterator[str]:
        """After `settle`, the losses that a seal may not pass over."""
        for source, tally in self._unfinished():
            for first, last in tally.holes:
                numbers = f"number {first} is" if first == last else f"numbers {first}-{last} are"
                yield f"source {source}: {numbers} missing, and no gap of the recorder's says so"
            if not tally.is_over(source == self._opener) and source not in self._abandoned:
                yield f"source {source} never ended, and is not declared abandoned"

    def _add_event(self, header: Header) -> None:
        source, seq = header.source, header.seq
        if source is None or seq is None or not 0 <= seq <= MAX_SEQ:
            raise FormatError("the event has no source and seq")
        tally = self._tally(source)
        if not tally.add(seq):
            raise FormatError(f"the event {source}:{seq} occurs twice")
        if header.end:
            tally.ended = True
            if not tally.holes:
                self._sources[source] = tally.next
        if header.kind == kinds.RUN_META:
            self._opener = self._opener or source
        elif header.kind == kinds.SOURCE_GONE:
            gone, last = header.meta.get("source"), header.meta.get("last", "")
            if not isinstance(gone, str) or not is_seq(last):
                raise FormatError("source_gone does not name a source and its last number")
            tally = self._tally(gone)
            tally.expect(last)
            tally.gone = True

    def _add_declaration(self, header: Header) -> None:
        """A gap that is malformed, or has another cause, is counted but covers nothing."""
        meta = header.meta
        if not is_random_id(meta.get("source")):
            return
        if meta.get("cause") == kinds.SOURCE_ABANDONED:
            self._abandoned.add(meta["source"])
        elif meta.get("cause") == kinds.EVENTS_LOST and all(
            is_seq(meta.get(edge)) for edge in ("first", "last")
        ):
            self._lost.append((meta["source"], meta["first"], meta["last"]))

    def _tally(self, source: str) -> Tally:
        known = self._sources.get(source)
        if isinstance(known, Tally):
            return known
        if known is None and not is_random_id(source):
            raise FormatError("a source is not 16 lowercase hex digits")
        tally = self._sources[source] = Tally() if known is None else Tally(known, ended=True)
        return tally

    def _unfinished(self) -> Iterator[tuple[str, Tally]]:
        return ((name, tally) for name, tally in self._sources.items() if isinstance(tally, Tally))
