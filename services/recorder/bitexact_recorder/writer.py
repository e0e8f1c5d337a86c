"""One recorder's term as the writer: fenced transactions, and the checkpoints over them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict

import sqlalchemy as sa

from bitexact_protocol.errors import FormatError
from bitexact_protocol.keys import PublicKey, Signer
from bitexact_protocol.log import Checkpoint
from bitexact_protocol.merkle import leaf_hash
from bitexact_protocol.note import sign_note
from bitexact_protocol.tiles import Frontier
from bitexact_recorder.appender import Counters
from bitexact_runtime.errors import SetupError
from bitexact_runtime.kept_checkpoint import KeptCheckpoint
from bitexact_runtime.logs import log
from bitexact_store.database import Database, Transaction
from bitexact_store.log import (
    DamagedLogError,
    has_root,
    read_checkpoint,
    read_frontier,
    read_recorder_key,
)
from bitexact_store.tables import checkpoints, log_leaves, writer


class DeposedError(Exception):
    """Another recorder has taken over, or a commit that seemed to fail went through."""


class ForkedLogError(SetupError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause}, so the recorder will not sign over it; `bitexact log audit` says more"
        )


async def claim_store(database: Database, key: PublicKey) -> None:
    """Bind a new store to this key. Raises SetupError if it is another key's."""
    async with database.read() as tx:
        owner = await read_recorder_key(tx)
    if owner is None:
        async with database.write() as tx:
            unclaimed = writer.update().where(writer.c.recorder_key.is_(None))
            await tx.execute(unclaimed.values(recorder_key=key.vkey))
            owner = await read_recorder_key(tx)
    if owner != key.vkey:
        raise SetupError(
            f"this store's log is signed by {owner}, and the key here is {key.vkey}; "
            "point BITEXACT_RECORDER_KEY_FILE at the store's key"
        )


class Writer:
    def __init__(self, database: Database, signer: Signer, kept: KeptCheckpoint) -> None:
        self._database, self._signer, self._kept = database, signer, kept
        self._term = 0
        self._frontier = Frontier()

    @property
    def log_size(self) -> int:
        return self._frontier.size

    async def take_over(self) -> None:
        """Fence off any predecessor, and sign what it committed but did not get to sign."""
        async with self._database.write() as tx:
            await tx.execute(writer.update().values(term=writer.c.term + 1))
            (row,) = await tx.all(sa.select(writer.c.term, writer.c.leaves))
            self._term = row.term
            stored = await self._read_signed(tx)
            if stored is None and row.leaves:  # The empty log is signed before its first leaf.
                raise ForkedLogError("the log has leaves and no checkpoint")
            kept = self._kept.read(self._signer.public)
            if kept and (stored or self.log_size):
                await self._check_kept(tx, kept)
            elif kept and kept.size:
                log.warning("new_store_in_place_of_another", leaves_before=kept.size)
            self._frontier = await _extend(tx, stored, row.leaves)
        if stored is None or stored.size < self.log_size:
            await self._sign()

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[tuple[Transaction, Counters, Frontier]]:
        """Commits when the block ends, and then signs a checkpoint if the log grew."""
        frontier = self._frontier.copy()
        async with self._database.write() as tx:
            # The row stays locked until the commit, so a successor cannot slip in before it.
            (row,) = await tx.all(sa.select(writer).with_for_update())
            if (row.term, row.leaves) != (self._term, frontier.size):
                raise DeposedError
            counters = Counters(row.chains, row.batches, row.leaves, row.facts, row.fork_waits)
            before = asdict(counters)
            yield tx, counters, frontier
            if asdict(counters) != before:
                await tx.execute(writer.update().values(asdict(counters)))
        if frontier.size > self.log_size:
            self._frontier = frontier
            try:
                await self._sign()
            except Exception as error:
                raise DeposedError from error  # The next term starts by signing.

    async def _sign(self) -> None:
        checkpoint = Checkpoint(self._signer.public.name, self.log_size, self._frontier.root)
        note = sign_note(checkpoint.text, self._signer)
        self._kept.write(note)
        async with self._database.write() as tx:
            await tx.execute(checkpoints.insert().values(size=checkpoint.size, note=note))

    async def _check_kept(self, tx: Transaction, kept: Checkpoint) -> None:
        if not await has_root(tx, kept.size, kept.root):
            raise ForkedLogError(
                f"the log does not extend the checkpoint in {self._kept.path} (if the store was "
                "restored from a backup on purpose, set that file aside and start again)"
            )

    async def _read_signed(self, tx: Transaction) -> Checkpoint | None:
        row = await read_checkpoint(tx)
        try:
            return Checkpoint.open(row.note, self._signer.public) if row else None
        except FormatError:
            raise ForkedLogError("the store's newest checkpoint is not this recorder's") from None


async def _extend(tx: Transaction, last: Checkpoint | None, size: int) -> Frontier:
    """The log's frontier, reached by adding leaves to the very tree that was last signed."""
    try:
        frontier = await read_frontier(tx, last.size if last else 0)
    except DamagedLogError:
        raise ForkedLogError("the log has lost leaves that were signed") from None
    if last and frontier.root != last.root:
        raise ForkedLogError("the log does not lead to the last checkpoint")
    newer = sa.select(log_leaves).where(log_leaves.c.position >= frontier.size)
    async for row in tx.scan(newer, log_leaves.c.position):
        frontier.append(leaf_hash(row.leaf))
    if frontier.size != size:
        raise ForkedLogError("the log is not as long as the store says")
    return frontier
