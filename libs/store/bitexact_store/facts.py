"""Reads of facts: from their table, or made again from the chains."""

from contextlib import suppress

import sqlalchemy as sa

from bitexact_protocol.errors import FormatError
from bitexact_protocol.header import read_header
from bitexact_protocol.messages.commands import Head
from bitexact_protocol.messages.facts import Fact, decode_fact
from bitexact_store.chains import read_entries
from bitexact_store.database import Transaction
from bitexact_store.tables import facts, writer

_ENTRIES_PER_PAGE = 1000


async def newest_position(tx: Transaction) -> int:
    position: int = await tx.scalar(sa.select(writer.c.facts))
    return position


async def read_facts(tx: Transaction, after: int, limit: int) -> list[Fact]:
    query = sa.select(facts.c.body).where(facts.c.position > after).order_by(facts.c.position)
    return [decode_fact(body) for (body,) in await tx.all(query.limit(limit))]


async def derive_fact(tx: Transaction, head: Head, first_step: int) -> Fact:
    """The fact of a chain's entries, from a step up to the given head."""
    fact = Fact(
        chain=head.name,
        chain_id=head.id,
        count=head.count,
        head=head.hash.hex(),
        first_ts_us=head.ts_us,
        last_ts_us=head.ts_us,
    )
    for start in range(first_step, head.count, _ENTRIES_PER_PAGE):
        steps = range(start, min(start + _ENTRIES_PER_PAGE, head.count))
        for entry in await read_entries(tx, head.id, steps, with_openings=False):
            fact.first_ts_us = min(fact.first_ts_us, entry.ts_us)
            # A damaged run must stay findable, so that verifying it can say so.
            with suppress(FormatError):
                fact.take_in([(entry.step, read_header(entry.header))])
    return fact
