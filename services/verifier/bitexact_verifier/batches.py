"""Batch notes: which host signed which tree of headers."""

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from bitexact_protocol.batch import BatchNote
from bitexact_protocol.errors import FormatError, OversizeError, UnknownSignerError
from bitexact_protocol.keys import PublicKey
from bitexact_protocol.note import Note
from bitexact_protocol.pack import BatchProof
from bitexact_verifier.limits import MAX_BATCH_NOTES
from bitexact_verifier.proofs import ProvenTree
from bitexact_verifier.trust import Trust

_RECENT_NOTES = 1024
# The trees of recent batches are kept, at about 500 bytes for each event.
_RECENT_EVENTS = 16_384
_LEAST_WEIGHT = 8


class SignedBatch(NamedTuple):
    host: str
    events: int
    root: bytes


class HostKeys:
    """The keys that may sign batches: those pinned or, if none is, those the evidence lists."""

    def __init__(self, listed: Iterable[str], trust: Trust) -> None:
        self._sort = "pinned" if trust.host_keys else "listed"
        self._keys: dict[tuple[str, bytes], list[PublicKey]] = {}
        for key in trust.host_keys or set(_readable_keys(listed)):
            self._keys.setdefault((key.name, key.id), []).append(key)

    def open(self, note: Note, batch: BatchNote) -> SignedBatch:
        """Raise FormatError unless the host that the note names signed it."""
        named = {(batch.host, signature.key_id) for signature in note.signatures}
        try:
            signer = note.signer(key for name in named for key in self._keys.get(name, ()))
        except UnknownSignerError:
            raise FormatError(f"the note is not signed by a {self._sort} key of its host") from None
        return SignedBatch(signer.name, batch.count, batch.root)

    def read(self, data: bytes) -> SignedBatch:
        return self.open(*_parse(data))


class NoteTable:
    """Random access to notes that can only be read in order. It keeps 38 bytes of each."""

    # The root, the count of events, and a place in `_texts`: the host or, with no events, a fault.
    _ROW = struct.Struct("<32sHI")

    def __init__(self, notes: Iterator[bytes], keys: HostKeys) -> None:
        self._notes = notes
        self._keys = keys
        self._rows = bytearray()
        self._texts: list[str] = []
        self._places: dict[str, int] = {}
        # A note may be repeated at no cost to the pack's size, so it must cost no signature check.
        self._recent: dict[bytes, bytes] = {}
        self._end = "the note is missing"

    def find(self, number: int) -> SignedBatch:
        """Raises FormatError if the note is absent or not well signed."""
        offset = number * self._ROW.size
        while len(self._rows) <= offset and self._read_next():
            pass
        if not 0 <= offset < len(self._rows):
            raise FormatError(self._end)
        root, events, place = self._ROW.unpack_from(self._rows, offset)
        if not events:
            raise FormatError(self._texts[place])
        return SignedBatch(self._texts[place], events, root)

    def _read_next(self) -> bool:
        number = len(self._rows) // self._ROW.size
        try:
            data = next(self._notes, None)
            if data is None:
                return False
            if number >= MAX_BATCH_NOTES:
                raise OversizeError(f"there are more than {MAX_BATCH_NOTES} notes")
            self._rows += self._row(data)
        except FormatError as error:
            self._notes, self._end = iter(()), f"reading stopped at note {number}: {error}"
            return False
        return True

    def _row(self, data: bytes) -> bytes:
        digest = sha256(data).digest()
        if digest not in self._recent:
            note, batch = _parse(data)
            try:
                text, events, root = self._keys.open(note, batch)
            except FormatError as error:
                text, events, root = str(error), 0, b""
            if text not in self._places:
                self._places[text] = len(self._texts)
                self._texts.append(text)
            if len(self._recent) >= _RECENT_NOTES:
                self._recent.clear()
            self._recent[digest] = self._ROW.pack(root, events, self._places[text])
        return self._recent[digest]


class Batches:
    def __init__(self, find: Callable[[int], SignedBatch]) -> None:
        self._find = find
        self._recent: dict[int, tuple[str, ProvenTree]] = {}
        self._recent_events = 0

    def check(self, digest: bytes, host: str, place: BatchProof | None) -> None:
        """Raise FormatError unless `host` signed a batch that has this digest in this place."""
        if place is None:
            raise FormatError("the header names a host, but the entry names no batch")
        try:
            signer, tree = self._recent.get(place.note) or self._load(place.note)
            tree.check(digest, place.index, place.proof)
        except FormatError as error:
            raise FormatError(f"batch note {place.note}: {error}") from None
        if signer != host:
            raise FormatError(f"the header names the host {host!r}, but {signer!r} signed it")

    def _load(self, number: int) -> tuple[str, ProvenTree]:
        try:
            batch = self._find(number)
        except LookupError:
            raise FormatError("the note is missing") from None
        weight = max(batch.events, _LEAST_WEIGHT)
        self._recent_events += weight
        if self._recent_events > _RECENT_EVENTS:
            self._recent, self._recent_events = {}, weight
        loaded = self._recent[number] = batch.host, ProvenTree(batch.events, batch.root)
        return loaded


def _parse(data: bytes) -> tuple[Note, BatchNote]:
    note = Note.parse(data)
    return note, BatchNote.parse(note.text)


def _readable_keys(vkeys: Iterable[str]) -> Iterator[PublicKey]:
    for vkey in vkeys:
        # A key of a later type signs nothing here, and spoils nothing either.
        with suppress(FormatError):
            yield PublicKey.parse(vkey)
