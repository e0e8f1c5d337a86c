"""One row for each refused execution, kept and rebuilt with the run index."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from bitexact_protocol import kinds
from bitexact_protocol.event_rules import is_name
from bitexact_protocol.messages.commands import Head
from bitexact_protocol.messages.facts import Fact
from bitexact_protocol.names import family
from bitexact_store.database import Transaction
from bitexact_store.facts import derive_fact
from bitexact_store.tables import chains, entries, refusal_index

_FAMILY = "refusals"


async def index_refusals(tx: Transaction, facts: Sequence[Fact]) -> None:
    rows = await _rows(tx, facts)
    known = {(row.chain_id, row.step) for row in await tx.pairs(refusal_index, rows)}
    await tx.append(refusal_index, [row for key, row in rows.items() if key not in known])


async def rebuild_refusals(tx: Transaction, first: int, last: int) -> int:
    """Make the rows of the chains with these ids again, and count those that were wrong."""
    found = await tx.all(sa.select(chains).where(chains.c.id.between(first, last)))
    heads = [Head(*row) for row in found if family(row.name) == _FAMILY]
    after = await _rows(tx, [await derive_fact(tx, head, 0) for head in heads])
    in_page = refusal_index.c.chain_id.between(first, last)
    stored = await tx.all(sa.select(refusal_index).where(in_page))
    before = {(row.chain_id, row.step): tuple(row) for row in stored}
    if before != after:
        await tx.execute(refusal_index.delete().where(in_page))
        await tx.append(refusal_index, list(after.values()))
    return sum(before.get(key) != after.get(key) for key in before.keys() | after)


async def _rows(tx: Transaction, facts: Sequence[Fact]) -> dict[tuple[int, int], tuple[Any, ...]]:
    refused = {
        (fact.chain_id, entry.step): (fact, entry.meta)
        for fact in facts
        if family(fact.chain) == _FAMILY
        for entry in fact.notable
        if entry.kind == kinds.REFUSED
    }
    # A fact that is made again spans a whole chain, so it does not have each entry's time.
    times = {(row.chain_id, row.step): row.ts_us for row in await tx.pairs(entries, refused)}
    return {
        key: (
            *key,
            fact.chain.partition("/")[2],
            times.get(key, fact.last_ts_us),
            _name(meta, "cause") or "unclassified",
            *(_name(meta, name) for name in ("workflow", "version", "environment")),
        )
        for key, (fact, meta) in refused.items()
    }


def _name(meta: dict[str, Any], member: str) -> str | None:
    return meta[member] if is_name(meta.get(member)) else None
