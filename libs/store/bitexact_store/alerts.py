"""Reads of alerts."""

import msgspec
import sqlalchemy as sa

from bitexact_protocol.alerts import Alert, AlertChange
from bitexact_store.coverage_tables import alert_changes, open_alerts
from bitexact_store.database import Transaction

_decode_alert = msgspec.json.Decoder(Alert).decode
_decode_change = msgspec.json.Decoder(AlertChange).decode


async def read_open_alerts(tx: Transaction) -> dict[str, Alert]:
    """By their keys."""
    return {key: _decode_alert(body) for key, body in await tx.all(sa.select(open_alerts))}


async def newest_alert_change(tx: Transaction) -> int:
    return await tx.scalar(sa.select(sa.func.max(alert_changes.c.position))) or 0


async def read_alert_changes(tx: Transaction, after: int, limit: int) -> list[AlertChange]:
    position = alert_changes.c.position
    query = sa.select(alert_changes.c.body).where(position > after).order_by(position)
    return [_decode_change(body) for (body,) in await tx.all(query.limit(limit))]
