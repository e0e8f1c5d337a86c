"""Writing back only what a transaction changed."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from bitexact_store.database import Row, Transaction


class TrackedRows:
    """Remembers a table's rows as they were read. Its key columns must come first."""

    def __init__(self, table: sa.Table) -> None:
        self._table = table
        self._key_width = len(table.primary_key)
        self._read: dict[tuple[Any, ...], tuple[Any, ...]] = {}

    def unseen(self, rows: Iterable[Row]) -> list[Row]:
        """Remember these rows, and return those that had not been read before."""
        fresh = []
        for row in rows:
            key = tuple(row[: self._key_width])
            if key not in self._read:
                self._read[key] = tuple(row)
                fresh.append(row)
        return fresh

    async def save(self, tx: Transaction, rows: Iterable[tuple[Any, ...]]) -> None:
        added, changed = [], []
        for row in rows:
            before = self._read.get(row[: self._key_width])
            if before is None:
                added.append(row)
            elif before != row:
                changed.append(row)
        await tx.append(self._table, added)
        await tx.update(self._table, changed)
