"""Reads of facts: from their table, or made again from the chains."""

from collections.abc import Sequence

import sqlalchemy as sa

from bitexact_protocol.errors import FormatError
from bitexact_protocol.header import read_header
from bitexact_protocol.messages.commands import Head
from bitexact_protocol.messages.facts import Fact, decode_fact
from bitexact_store.database import Transaction
from bitexact_store.tables import entries, facts, writer


async def newest_position(tx: Transaction) -> int:
    position: int = await tx.scalar(sa.select(writer.c.facts))
    return position


async def read_facts(tx: Transaction, after: int, limit: int) -> list[Fact]:
    query = sa.select(facts.c.body).where(facts.c.position > after).order_by(facts.c.position)
    return [decode_fact(body) for (body,) in await tx.all(query.limit(limit))]


async def derive_facts(tx: Transaction, heads: Sequence[Head]) -> list[Fact]:
    """One fact for each chain, from its entries up to the given head, in the order given."""
    derived = {
        head.id: Fact(
            chain=head.name,
            chain_id=head.id,
            count=head.count,
            head=head.hash.hex(),
            first_ts_us=head.ts_us,
            last_ts_us=head.ts_us,
        )
        for head in heads
    }
    query = sa.select(entries.c.chain_id, entries.c.step, entries.c.ts_us, entries.c.header)
    async for chain_id, step, ts_us, text in tx.scan(
        query.where(entries.c.chain_id.in_(derived)), entries.c.chain_id, entries.c.step
    ):
        fact = derived[chain_id]
        if step >= fact.count:
            continue
        fact.first_ts_us = min(fact.first_ts_us, ts_us)
        try:
            fact.take_in([(step, read_header(text))])
        except FormatError:
            continue  # A damaged run must stay findable, so that verifying it can say so.
    return list(derived.values())
