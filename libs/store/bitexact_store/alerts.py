"""Reads of alerts."""

import msgspec
import sqlalchemy as sa

from bitexact_protocol.alerts import AlertChange
from bitexact_store.coverage_tables import alert_changes
from bitexact_store.database import Transaction

_decode_change = msgspec.json.Decoder(AlertChange).decode


async def newest_alert_change(tx: Transaction) -> int:
    return await tx.scalar(sa.select(sa.func.max(alert_changes.c.position))) or 0


async def read_alert_changes(tx: Transaction, after: int, limit: int) -> list[AlertChange]:
    position = alert_changes.c.position
    query = sa.select(alert_changes.c.body).where(position > after).order_by(position)
    return [_decode_change(body) for (body,) in await tx.all(query.limit(limit))]
