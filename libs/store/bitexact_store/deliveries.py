"""Reads of the outbox's destinations and deliveries."""

from collections import Counter
from collections.abc import Sequence

import sqlalchemy as sa

from bitexact_store.database import Row, Transaction
from bitexact_store.outbox_tables import outbox_deliveries, outbox_destinations

_row = outbox_deliveries.c


async def read_destinations(tx: Transaction) -> Sequence[Row]:
    """Those that have not been removed."""
    known = outbox_destinations.c
    query = sa.select(outbox_destinations).where(known.removed_us.is_(None))
    return await tx.all(query.order_by(known.name))


async def count_deliveries(tx: Transaction) -> Counter[tuple[str, str]]:
    """By destination and state."""
    grouped = _row.destination, _row.state
    rows = await tx.all(sa.select(*grouped, sa.func.count()).group_by(*grouped))
    return Counter({(destination, state): count for destination, state, count in rows})


async def read_deliveries(
    tx: Transaction, destination: str | None, state: str | None, before: int | None, limit: int
) -> Sequence[Row]:
    """Newest first."""
    query = sa.select(outbox_deliveries).order_by(_row.number.desc()).limit(limit)
    if destination is not None:
        query = query.where(_row.destination == destination)
    if state is not None:
        query = query.where(_row.state == state)
    return await tx.all(query if before is None else query.where(_row.number < before))
