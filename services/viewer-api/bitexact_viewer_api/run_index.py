"""Keeps the run index: a cache that follows the facts, and can be made again from the chains."""

from collections.abc import Callable, Sequence

import msgspec
import sqlalchemy as sa

from bitexact_protocol import kinds
from bitexact_protocol.limits import KIB
from bitexact_protocol.messages.commands import Head
from bitexact_protocol.messages.facts import Fact
from bitexact_protocol.names import Execution, family
from bitexact_runtime.fact_consumer import FactConsumer
from bitexact_store.chains import read_heads
from bitexact_store.database import Database, Transaction
from bitexact_store.facts import derive_fact
from bitexact_store.tables import chains, openings, refusal_index, run_index, writer
from bitexact_viewer_api.index_fold import IDENTITY_FIELDS, IndexedRun, Values
from bitexact_viewer_api.refusal_index import index_refusals, rebuild_refusals

_CHAINS_PER_TRANSACTION = 200
_MAX_IDENTITY_BYTES = 16 * KIB


class Reindexed(msgspec.Struct):
    runs: int = 0
    # Rows that were wrong or missing, or that belonged to no run.
    corrected: int = 0


class RunIndex:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.consumer = FactConsumer(database, "run-index", _apply)

    async def rebuild(self, progress: Callable[[int, int], None]) -> Reindexed:
        """Replace the rows a page at a time, so that searching and recording go on meanwhile."""
        await self.consumer.catch_up()
        async with self._database.read() as tx:
            last_id = await tx.scalar(sa.select(writer.c.chains))
        result = Reindexed()
        for start in range(0, last_id + 1, _CHAINS_PER_TRANSACTION):
            runs: dict[tuple[str, str], IndexedRun] = {}
            ids = start, start + _CHAINS_PER_TRANSACTION - 1
            async with self._database.read() as tx:
                await _follow_chains(tx, runs, *ids)
            # On SQLite this shuts the recorder out, so only what came meanwhile is read here.
            async with self.consumer.exclusive() as (tx, _):
                await _follow_chains(tx, runs, *ids)
                await _replace_rows(tx, runs, *ids, result)
                result.corrected += await rebuild_refusals(tx, *ids)
            progress(min(start + _CHAINS_PER_TRANSACTION, last_id), last_id)
        async with self.consumer.exclusive() as (tx, _):
            newest = sa.select(writer.c.chains).scalar_subquery()
            for table in (run_index, refusal_index):
                beyond = sa.or_(table.c.chain_id < 0, table.c.chain_id > newest)
                result.corrected += await tx.execute(table.delete().where(beyond))
        return result


async def _apply(tx: Transaction, facts: Sequence[Fact]) -> None:
    executions = {execution for fact in facts if (execution := Execution.of_chain(fact.chain))}
    rows = await tx.pairs(run_index, executions, key=(run_index.c.run_id, run_index.c.exec))
    runs = {(row.run_id, row.exec): IndexedRun(*row) for row in rows}
    known = set(runs)
    await _fold(tx, runs, facts)
    added = [msgspec.structs.astuple(run) for key, run in runs.items() if key not in known]
    await tx.append(run_index, added)
    await tx.update(run_index, [msgspec.structs.astuple(runs[key]) for key in known])
    await index_refusals(tx, facts)


async def _fold(
    tx: Transaction, runs: dict[tuple[str, str], IndexedRun], facts: Sequence[Fact]
) -> None:
    values = await _read_identities(tx, facts)
    # A transaction's fact of a custody chain may come before that of its run.
    for fact in sorted(facts, key=lambda fact: family(fact.chain) != "run"):
        execution = Execution.of_chain(fact.chain)
        if execution is None:
            continue
        if family(fact.chain) == "run":
            if execution not in runs:
                runs[execution] = IndexedRun(fact.chain_id, *execution, fact.first_ts_us)
            runs[execution].extend(fact, values)
        elif execution in runs:
            runs[execution].extend_custody(fact)


async def _read_identities(tx: Transaction, facts: Sequence[Fact]) -> Values:
    """Facts carry no content, so these values are read from where they can be erased."""
    stated = {
        (fact.chain_id, entry.step)
        for fact in facts
        for entry in fact.notable
        if entry.kind in kinds.IDENTIFYING
    }
    wanted = sa.and_(
        openings.c.name.in_(IDENTITY_FIELDS),
        sa.func.length(openings.c.value) <= _MAX_IDENTITY_BYTES,
    )
    rows = await tx.pairs(openings, stated, where=wanted)
    return {(chain_id, step, name): value for chain_id, step, name, _, value in rows}


async def _follow_chains(
    tx: Transaction, runs: dict[tuple[str, str], IndexedRun], first: int, last: int
) -> None:
    """Bring `runs` up to date with the run chains that have these ids, and with their custody."""
    rows = await tx.all(sa.select(chains).where(chains.c.id.between(first, last)))
    heads = [Head(*row) for row in rows if family(row.name) == "run"]
    executions = filter(None, (Execution.of_chain(head.name) for head in heads))
    heads += (await read_heads(tx, [execution.custody for execution in executions])).values()
    known = {run.execution.chain: run.entries for run in runs.values()}
    known |= {run.execution.custody: run.custody_entries for run in runs.values()}
    unread = [(head, known.get(head.name, 0)) for head in heads]
    await _fold(tx, runs, [await derive_fact(tx, h, step) for h, step in unread if step < h.count])


async def _replace_rows(
    tx: Transaction,
    runs: dict[tuple[str, str], IndexedRun],
    first: int,
    last: int,
    result: Reindexed,
) -> None:
    in_page = run_index.c.chain_id.between(first, last)
    before = {row.chain_id: tuple(row) for row in await tx.all(sa.select(run_index).where(in_page))}
    after = {run.chain_id: msgspec.structs.astuple(run) for run in runs.values()}
    result.runs += len(after)
    result.corrected += sum(before.get(id_) != after.get(id_) for id_ in before.keys() | after)
    await tx.execute(run_index.delete().where(in_page))
    await tx.append(run_index, list(after.values()))
