"""Takes heartbeats from the bus. Only an enrolled host's own, and each only once, is believed."""

import msgspec
import sqlalchemy as sa

from bitexact_coverage import metrics
from bitexact_protocol.durations import SECOND_US
from bitexact_protocol.errors import FormatError
from bitexact_protocol.keys import PublicKey
from bitexact_protocol.messages.heartbeats import Heartbeat
from bitexact_protocol.note import Note
from bitexact_protocol.scorecard import Heard
from bitexact_runtime.clock import now_us
from bitexact_runtime.logs import log
from bitexact_store.coverage_tables import coverage_heartbeats
from bitexact_store.database import STORE_ERRORS, Database
from bitexact_store.scorecard import read_heard
from bitexact_store.tables import host_keys

# A host's clock that was this far ahead must not shut out its heartbeats once it is set right.
_AHEAD_US = 60 * SECOND_US


async def hear(database: Database, signed: bytes) -> bytes | None:
    """Without an answer, the collector sends another."""
    try:
        outcome = await _keep(database, signed)
    except FormatError:
        outcome = "refused"
    except STORE_ERRORS as error:
        log.warning("heartbeat_not_kept", exc_info=error)
        return None
    metrics.heartbeats.labels(outcome).inc()
    return None if outcome == "refused" else outcome.encode()


def follow(before: Heard | None, heartbeat: Heartbeat, at_us: int) -> Heard | None:
    """None for a heartbeat that is not news: a replay, or one that another replica kept."""
    if before is not None:
        sent_us = before.heartbeat.sent_us
        was_set_right = heartbeat.sent_us <= at_us + _AHEAD_US < sent_us
        if heartbeat.sent_us <= sent_us and not was_set_right:
            return None
    lost_us = at_us - heartbeat.loss_age_us if heartbeat.losses else 0
    return Heard(heartbeat, at_us, max(lost_us, before.last_loss_us if before else 0))


async def _keep(database: Database, signed: bytes) -> str:
    at_us, note = now_us(), Note.parse(signed)
    heartbeat = Heartbeat.parse(note.text)
    in_force = host_keys.c.host == heartbeat.host, host_keys.c.revoked_us.is_(None)
    async with database.read() as tx:
        vkeys = await tx.all(sa.select(host_keys.c.vkey).where(*in_force))
        note.signer(PublicKey.parse(vkey) for (vkey,) in vkeys)
        before = await read_heard(tx, heartbeat.host)
    heard = follow(before, heartbeat, at_us)
    if heard is None:
        return "repeated"
    # It replaces only the row that it was made from, so replicas cannot undo each other's work.
    save = sa.text(
        f"INSERT INTO {coverage_heartbeats.name} AS kept VALUES (:host, :sent_us, :body) "
        "ON CONFLICT (host) DO UPDATE SET sent_us = excluded.sent_us, body = excluded.body "
        "WHERE kept.sent_us = :before_us"
    ).bindparams(
        sa.bindparam("sent_us", heartbeat.sent_us, sa.BigInteger),
        sa.bindparam("before_us", before.heartbeat.sent_us if before else -1, sa.BigInteger),
        host=heartbeat.host,
        body=msgspec.json.encode(heard),
    )
    async with database.write() as tx:
        return "kept" if await tx.execute(save) else "repeated"
