"""Chains in the store, in the form that the verifier checks and that a pack holds."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeVar

import anyio.from_thread
import msgspec

from bitexact_protocol import pack
from bitexact_protocol.encoding import to_base64
from bitexact_protocol.merkle import Tree
from bitexact_protocol.messages.commands import Head
from bitexact_protocol.names import family
from bitexact_protocol.pack import BatchProof, ChainClaim, EntryLine, OpeningText
from bitexact_runtime.bus import BusError
from bitexact_runtime.tasks import eventually
from bitexact_store.chains import StoredEntry, read_batches, read_entries, read_host_keys
from bitexact_store.database import Database, Transaction
from bitexact_store.log import DamagedLogError, prove_leaves, read_checkpoint, read_recorder_key

_T = TypeVar("_T")

_PAGE_ENTRIES = 1000
# A checkpoint follows its commit within moments, unless the recorder died in between.
_CHECKPOINT_WAIT_S = 10

_encode_line = msgspec.json.Encoder().encode


class StoredEvidence:
    """Its methods block, and must run on a worker thread of the event loop that owns the store.

    Entries never change, so pages read at different times still add up to the heads given.
    """

    successors: Sequence[bytes] = ()

    def __init__(
        self,
        database: Database,
        recorder: str,
        checkpoint: bytes,
        hosts: list[str],
        claims: dict[int, ChainClaim],
    ) -> None:
        self.recorder, self.checkpoint, self.hosts = recorder, checkpoint, hosts
        self.chains = list(claims.values())
        self._database = database
        self._chain_ids = {claim.name: chain_id for chain_id, claim in claims.items()}
        # Each batch's line in `batches.jsonl`, in the order they were first needed.
        self._lines: dict[int, int] = {}
        self._batch_ids: list[int] = []
        self._page_notes: dict[int, bytes] = {}

    @classmethod
    async def at(cls, database: Database, heads: Sequence[Head]) -> "StoredEvidence":
        """The chains up to these heads, under the first checkpoint that covers them all."""
        newest_leaf = max((head.leaf for head in heads), default=-1)

        async def is_covered() -> bool:
            async with database.read() as tx:
                checkpoint = await read_checkpoint(tx)
            return checkpoint is not None and checkpoint.size > newest_leaf

        if not await eventually(is_covered, _CHECKPOINT_WAIT_S):
            raise BusError("no checkpoint covers these entries yet; is the recorder running?")
        async with database.read() as tx:
            checkpoint = await read_checkpoint(tx)
            assert checkpoint is not None
            try:
                proofs = await prove_leaves(tx, [head.leaf for head in heads], checkpoint.size)
            except DamagedLogError:
                proofs = [[] for _ in heads]  # The verifier then says that they are not logged.
            hosts = {vkey for head in heads for vkey in await read_host_keys(tx, head)}
            recorder = await read_recorder_key(tx) or ""
        claims = {
            head.id: ChainClaim(
                head.name,
                f"chains/{number}-{family(head.name)}.jsonl",
                head.count,
                head.hash.hex(),
                head.leaf,
                [to_base64(sibling) for sibling in proof],
            )
            for number, (head, proof) in enumerate(zip(heads, proofs, strict=True))
        }
        return cls(database, recorder, checkpoint.note, sorted(hosts), claims)

    def entries(self, claim: ChainClaim, /) -> Iterator[EntryLine]:
        for page in self._pages(claim):
            yield from page

    def batch_note(self, number: int, /) -> bytes:
        batch_id = self._batch_ids[number]
        if batch_id in self._page_notes:
            return self._page_notes[batch_id]
        return self._read(lambda tx: read_batches(tx, [batch_id]))[batch_id].note

    def pack_payload(self) -> Iterator[tuple[str, Iterator[bytes]]]:
        listing = pack.Listing(pack.VERSION, self.recorder, self.hosts, self.chains)
        yield pack.LISTING_FILE, iter([_encode_line(listing) + b"\n"])
        yield pack.CHECKPOINT_FILE, iter([self.checkpoint])
        for claim in self.chains:
            yield pack.PAYLOAD + claim.file, (_jsonl(page) for page in self._pages(claim))
        yield pack.BATCHES_FILE, self._note_lines()

    def _pages(self, claim: ChainClaim) -> Iterator[list[EntryLine]]:
        step = 0
        while step < claim.count:
            steps = range(step, min(step + _PAGE_ENTRIES, claim.count))
            page = self._page(self._chain_ids[claim.name], steps)
            if not page:
                return
            yield page
            step = page[-1].step + 1

    def _page(self, chain_id: int, steps: range) -> list[EntryLine]:
        stored = self._read(lambda tx: read_entries(tx, chain_id, steps))
        ids = {entry.batch_id for entry in stored if entry.batch_id is not None}
        batches = self._read(lambda tx: read_batches(tx, ids))
        self._page_notes = {id_: batch.note for id_, batch in batches.items()}
        trees = {id_: Tree(batch.digests) for id_, batch in batches.items()}
        return [self._line(entry, trees) for entry in stored]

    def _line(self, entry: StoredEntry, trees: dict[int, Tree]) -> EntryLine:
        line = EntryLine(entry.step, entry.ts_us, entry.hash.hex(), _text(entry.header))
        line.openings = {
            name: OpeningText(salt.hex(), _text(value)) for name, salt, value in entry.openings
        }
        if entry.batch_id in trees and entry.batch_index is not None:
            if entry.batch_id not in self._lines:
                self._lines[entry.batch_id] = len(self._batch_ids)
                self._batch_ids.append(entry.batch_id)
            proof = trees[entry.batch_id].inclusion_proof(entry.batch_index)
            line.batch = BatchProof(
                self._lines[entry.batch_id], entry.batch_index, list(map(to_base64, proof))
            )
        return line

    def _note_lines(self) -> Iterator[bytes]:
        for start in range(0, len(self._batch_ids), _PAGE_ENTRIES):
            yield self._notes_of(self._batch_ids[start : start + _PAGE_ENTRIES])

    def _notes_of(self, ids: list[int]) -> bytes:
        batches = self._read(lambda tx: read_batches(tx, ids))
        return _jsonl([_text(batches[id_].note) for id_ in ids])

    def _read(self, query: Callable[[Transaction], Awaitable[_T]]) -> _T:
        async def in_transaction() -> _T:
            async with self._database.read() as tx:
                return await query(tx)

        return anyio.from_thread.run(in_transaction)


def _text(stored: bytes) -> str:
    # The recorder stores only UTF-8. Bytes that were damaged since then go on to fail their hash.
    return stored.decode(errors="replace")


def _jsonl(values: Sequence[object]) -> bytes:
    return b"".join([_encode_line(value) + b"\n" for value in values])
