"""Checks the log against checkpoints that were kept somewhere else."""

from collections.abc import Sequence
from contextlib import suppress

import sqlalchemy as sa

from bitexact_protocol.errors import FormatError, UnknownSignerError
from bitexact_protocol.keys import PublicKey
from bitexact_protocol.log import Checkpoint
from bitexact_protocol.note import Note
from bitexact_store.database import Transaction
from bitexact_store.log import DamagedLogError, read_roots
from bitexact_store.tables import writer

# Each may need a tile of its own in memory.
_AT_ONCE = 200


async def unmet_checkpoints(tx: Transaction, key: PublicKey, notes: Sequence[bytes]) -> list[str]:
    """Why the log does not extend a checkpoint, for each that it does not.

    It reads the tree's stored hashes, so it means something only beside `audit_log`, which checks
    those against the leaves and the chains.
    """
    leaves = await tx.scalar(sa.select(writer.c.leaves))
    causes: list[str] = []
    for start in range(0, len(notes), _AT_ONCE):
        opened = [_opened(note, key) for note in notes[start : start + _AT_ONCE]]
        sizes = {each.size for each in opened if isinstance(each, Checkpoint)}
        roots = {}
        with suppress(DamagedLogError):
            roots = await read_roots(tx, [size for size in sizes if size <= leaves])
        for each in opened:
            if isinstance(each, str):
                causes.append(each)
            elif each.size > leaves:
                causes.append(f"it was rolled back: it has {leaves} leaves, and had {each.size}")
            elif roots.get(each.size) != each.root:
                causes.append(f"it was rewritten: its first {each.size} leaves were other ones")
    return causes


def _opened(note: bytes, key: PublicKey) -> Checkpoint | str:
    """The checkpoint, or why it is not this key's."""
    named = "a given checkpoint"
    try:
        stated = Checkpoint.parse(Note.parse(note).text)
        named = f"the given checkpoint of size {stated.size}"
        return Checkpoint.open(note, key)
    except UnknownSignerError:
        return (
            f"{named} is signed by another key, for {stated.origin}: "
            "this log replaced that one, or the checkpoint is another deployment's"
        )
    except FormatError as error:
        return f"{named} does not hold: {error}"
