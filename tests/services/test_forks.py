"""Forks, from the collector's door to a pack of the whole tree."""

import asyncio
import random

import pytest
import sqlalchemy as sa

from bitexact_protocol.chain import genesis
from bitexact_protocol.limits import MAX_TREE_RUNS
from bitexact_protocol.messages import commands
from bitexact_protocol.messages.batches import PART_BYTES
from bitexact_verifier import Policy, Trust, verify_pack
from bitexact_verifier.archive import Archive
from bitexact_verifier.pack import Pack
from tests.services.rig import running_rig
from tests.support.events import Source, new_id


@pytest.fixture
async def patient(backends):
    """No wait runs out here, so each seal shows that nothing was left to wait for."""
    async with running_rig(backends, seal_wait_s=3600) as rig:
        yield rig


def fork(child, parent=None, **meta):
    """A whole run that forks from `parent`."""
    named = {"source_run": parent.run, "source_exec": parent.exec} if parent else {}
    return [child.opening(), child.event("fork", named | meta), child.call(), child.ending()]


async def outcome(rig, run):
    """What the recorder wrote in the run: a link's `meta`, a gap's cause, and the seal."""
    return [
        entry["meta"] if entry["kind"] == "fork_linked" else entry["meta"].get("cause", "seal")
        for entry in await rig.entries(run.ref)
        if entry["prov"] == "recorder"
    ]


async def link_to(rig, parent, count):
    chain = f"run/{parent.ref}"
    hashes = [genesis(chain).hex(), *(entry["hash"] for entry in await rig.entries(parent.ref))]
    return {"chain": chain, "count": count, "hash": hashes[count]}


async def provenance(rig, run):
    return await rig.get(f"runs/{run.ref}/verify", provenance=True)


async def waits(backends):
    """How many rows wait, which the writer's count must equal."""
    rows = await asyncio.to_thread(backends.sql, "SELECT * FROM fork_waits")
    assert await asyncio.to_thread(backends.sql, "SELECT fork_waits FROM writer") == [(len(rows),)]
    return len(rows)


@pytest.mark.parametrize("order", ["parent first", "child first", "together", "together reversed"])
async def test_a_fork_is_linked_whichever_comes_first(patient, backends, order):
    parent = Source()
    points = [({"at_step": count}, count) for count in (0, 1, 4, 5)]
    points += [({"at_event": f"{parent.source}:{seq}", "served": True}, seq + 1) for seq in (0, 3)]
    children = [Source() for _ in points]
    first = parent.whole()
    second = [e for c, (at, _) in zip(children, points, strict=True) for e in fork(c, parent, **at)]
    sendings = {
        "parent first": [first, second],
        "child first": [second, first],
        "together": [first + second],
        "together reversed": [second + first],
    }
    for events in sendings[order]:
        await patient.send(events)

    for child, (_, count) in zip(children, points, strict=True):
        assert await outcome(patient, child) == [await link_to(patient, parent, count), "seal"]
        assert (await provenance(patient, child))["exit_code"] == 0
    assert await waits(backends) == 0
    assert (await patient.audit())["findings"] == []


async def test_a_fork_holds_its_seal_until_the_parent_has_grown_that_far(patient):
    parent, by_step, by_event = Source(), Source(), Source()
    await patient.send(fork(by_step, parent, at_step=3))
    await patient.send(fork(by_event, parent, at_event=f"{parent.source}:2"))
    for event in (parent.opening(), parent.call(), parent.call()):
        assert await outcome(patient, by_step) == await outcome(patient, by_event) == []
        assert "is not linked" in (await provenance(patient, by_step))["summary"]
        await patient.send([event])

    for child in (by_step, by_event):
        assert await outcome(patient, child) == [await link_to(patient, parent, 3), "seal"]


async def test_an_early_event_of_a_long_parent_is_found(patient):
    parent, child = Source(), Source()
    await patient.send(parent.whole(calls=1100))
    await patient.send(fork(child, parent, at_event=f"{parent.source}:7"))

    assert await outcome(patient, child) == [await link_to(patient, parent, 8), "seal"]


async def test_the_wait_survives_a_restart(backends):
    parent, child = Source("loan-42-deadbeef"), Source()
    async with running_rig(backends, seal_wait_s=3600) as rig:
        await rig.send(fork(child, source_run=parent.run, at_step=2))
    assert await waits(backends) == 2  # The name may be an id, or a later execution of `loan-42`.

    async with running_rig(backends, seal_wait_s=3600) as rig:
        await rig.send(parent.whole())
        assert await outcome(rig, child) == [await link_to(rig, parent, 2), "seal"]
    assert await waits(backends) == 0


@pytest.mark.parametrize("together", [False, True])
async def test_a_name_means_the_run_that_the_api_takes_it_for(patient, together):
    first, later, third = Source("job", "f" * 16), Source("job", "0" * 16), Source("job")
    namesake = Source(f"job-{third.exec[:8]}")
    meant = {"job": first, "job-00000000": later, later.ref: later, namesake.run: namesake}
    children = {name: Source() for name in meant}
    parents = [first.worker().event("refused", {"cause": "unclassified"})]
    parents += [event for run in (first, later, third, namesake) for event in run.whole()]
    forks = [e for name, run in children.items() for e in fork(run, source_run=name, at_step=2)]
    for events in [parents + forks] if together else [parents, forks]:
        await patient.send(events)

    for name, parent in meant.items():
        assert (await patient.get(f"runs/{name}"))["ref"] == parent.ref
        assert await outcome(patient, children[name]) == [await link_to(patient, parent, 2), "seal"]
        assert (await provenance(patient, children[name]))["exit_code"] == 0


async def test_a_link_that_can_never_be_made_is_declared_at_once(patient, backends):
    parent, itself = Source("parent"), Source("itself")
    await patient.send(parent.whole())
    good = {"source_run": "parent", "at_step": 1}
    malformed = [
        {},
        {"source_run": "parent"},
        good | {"at_event": f"{parent.source}:0"},
        {"source_run": "parent", "at_event": "0"},
        *(good | {"at_step": step} for step in (-1, 1.5, "1", True, 2**70, [1])),
        *(good | {"source_run": name} for name in ("", "a b", "a\x00", 7, ["parent"])),
        *(good | {"source_exec": text} for text in ("", parent.exec[:8], 7)),
    ]
    cases = [(Source(), meta, "fork_malformed") for meta in malformed]
    cases += [
        (Source(), good | {"at_step": 6}, "fork_point_not_found"),
        (Source(), good | {"at_step": 2**53 - 1}, "fork_point_not_found"),
        (Source(), {"source_run": "parent", "at_event": f"{new_id()}:0"}, "fork_point_not_found"),
        (itself, {"source_run": "itself", "at_step": 0}, "fork_cycle"),
    ]
    await patient.send([event for child, meta, _ in cases for event in fork(child, **meta)])

    for child, meta, cause in cases:
        assert await outcome(patient, child) == [cause, "seal"], meta
    for child, _, _ in cases[0], cases[-2], cases[-1]:
        assert (await patient.verdict(child.ref)).exit_code == 3
        assert (await provenance(patient, child))["exit_code"] == 2
    assert await waits(backends) == 0


async def test_a_link_that_is_not_made_in_time_is_declared(rig, backends):
    missing, short, orphan, early = Source(), Source(), Source(), Source()
    await rig.send([short.opening(), *fork(orphan, missing, at_step=0)])
    await rig.send(fork(early, short, at_step=2))
    await rig.sealed(orphan.ref)
    await rig.sealed(early.ref)
    await rig.send([*missing.whole(), short.call()])

    assert await outcome(rig, orphan) == ["fork_parent_unknown", "seal"]
    assert await outcome(rig, early) == ["fork_point_not_found", "seal"]
    assert "the recorder knew no such run" in (await provenance(rig, orphan))["summary"]
    assert await waits(backends) == 0


async def test_a_seal_on_command_links_what_it_can_and_declares_the_rest(patient):
    parent, child, orphan = Source(), Source(), Source()
    await patient.send([parent.opening(), *fork(orphan, Source(), at_step=0)])
    await patient.send(fork(child, parent, at_step=2))
    for run in (parent, child, orphan):
        await patient.post(f"runs/{run.ref}/seal")

    assert await outcome(patient, child) == [await link_to(patient, parent, 2), "seal"]
    assert await outcome(patient, orphan) == ["fork_parent_unknown", "seal"]


async def test_a_run_has_one_parent_however_often_it_says_so(patient):
    parent, child = Source(), Source()
    asked = {"source_run": parent.run, "at_step": 1}
    events = [child.opening(), child.event("fork", asked), child.event("fork", asked)]
    await patient.send([*parent.whole(), *events[:2], *events[:2]])
    await patient.send([*events, child.ending()])

    link = await link_to(patient, parent, 1)
    assert await outcome(patient, child) == [link, "fork_repeated", "seal"]


@pytest.mark.parametrize("size", [2, 5])
async def test_one_link_of_a_ring_is_refused_in_any_order(patient, size):
    shuffler = random.Random(size)
    for per_sending in (1, 3, 100):
        ring = [Source() for _ in range(size)]
        events = [e for n, run in enumerate(ring) for e in fork(run, ring[n - 1], at_step=0)]
        shuffler.shuffle(events)
        for start in range(0, len(events), per_sending):
            await patient.send(events[start : start + per_sending])

        outcomes = [await outcome(patient, run) for run in ring]
        assert outcomes.count(["fork_cycle", "seal"]) == 1
        assert sum(isinstance(first, dict) for first, _ in outcomes) == size - 1


async def test_runs_without_forks_cost_no_query_about_them(patient):
    parent = Source()
    await patient.send(fork(Source(), parent, at_step=1))
    await patient.send(parent.whole())
    statements = []

    def overhear(_connection, _cursor, statement, *_):
        statements.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", overhear)
    try:
        await patient.send(Source().whole())
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", overhear)
    assert any("FROM writer" in statement for statement in statements)
    assert not any("FROM fork_waits" in text or "FROM entries" in text for text in statements)


@pytest.fixture
async def tree(patient):
    """`root` has the forks `a` and `b`, and `a` has `aa`. `other` is no relative."""
    runs = {name: Source(name) for name in ("root", "a", "b", "aa", "other")}
    await patient.send(runs["root"].whole() + runs["other"].whole())
    for name, parent, step in ("a", "root", 2), ("b", "root", 0), ("aa", "a", 3):
        await patient.send(fork(runs[name], runs[parent], at_step=step))
    return runs


async def test_provenance_follows_every_edge_up_the_tree(patient, tree):
    alone = await patient.get("runs/aa/verify")
    assert (alone["exit_code"], alone["counts"]["absent_parents"]) == (0, 1)

    verdict = await provenance(patient, tree["aa"])
    assert (verdict["exit_code"], verdict["status"]) == (0, "verified")
    assert [run["run"] for run in verdict["runs"]] == ["aa", "a", "root"]
    assert [(e["parent"], e["count"], e["state"]) for e in verdict["edges"]] == [
        (f"run/{tree['a'].ref}", 3, "matches"),
        (f"run/{tree['root'].ref}", 2, "matches"),
    ]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE entries SET ts_us = ts_us - 1 WHERE step = 0 AND chain_id = {}", "check 3"),
        ("DELETE FROM openings WHERE chain_id = {}", "check 6"),
        ("DELETE FROM chains WHERE id = {}", "is absent"),
    ],
)
async def test_provenance_notices_what_was_done_to_an_ancestor(patient, tree, statement, cause):
    await patient.tamper(statement.format("(SELECT id FROM chains WHERE name LIKE 'run/root/%')"))

    assert (await patient.get("runs/aa/verify"))["exit_code"] == 0
    verdict = await provenance(patient, tree["aa"])
    assert verdict["exit_code"] == 2
    assert cause in verdict["summary"]
    assert tree["root"].ref in verdict["summary"]


@pytest.mark.parametrize(("name", "flag"), [("root", "tree"), ("b", "provenance"), ("aa", "tree")])
async def test_a_pack_of_the_tree_starts_with_the_run_that_was_asked_for(
    patient, tree, tmp_path, name, flag
):
    response = await patient.api.post(f"/api/runs/{name}/export", params={flag: True})
    (tmp_path / "tree.zip").write_bytes(response.raise_for_status().content)

    trust = Trust.parse([patient.key.public.vkey])
    verdict = verify_pack(tmp_path / "tree.zip", trust, Policy(provenance=True))
    assert (verdict.exit_code, verdict.status, verdict.counts.edges) == (0, "verified", 3)
    assert sorted(run.run for run in verdict.runs) == ["a", "aa", "b", "root"]
    with (tmp_path / "tree.zip").open("rb") as file:
        assert next(Pack(Archive(file, None)).chains).name == f"run/{tree[name].ref}"
    for run in tree.values():
        noted = [entry["kind"] for entry in await patient.ledger(f"custody/{run.ref}")]
        assert noted == ([] if run.run == "other" else ["exported"])


async def test_an_export_that_is_refused_notes_nothing(patient, tree, monkeypatch):
    monkeypatch.setattr("bitexact_viewer_api.lineage.MAX_TREE_RUNS", 3)
    too_large = await patient.api.post("/api/runs/a/export?tree=true")
    assert too_large.status_code == 409
    assert "more than 3 runs" in too_large.text
    assert (await patient.api.post("/api/runs/a/export?tre=true")).status_code == 422
    assert await patient.ledger(f"custody/{tree['a'].ref}") == []

    monkeypatch.setattr("bitexact_viewer_api.lineage.MAX_TREE_RUNS", 4)
    assert (await patient.api.post("/api/runs/a/export?tree=true")).status_code == 200


def test_the_heads_of_the_largest_tree_fit_one_message():
    head = commands.Head(10**12, f"custody/{'x' * 64}/{new_id()}", 10**9, bytes(32), 2**53, 10**12)
    assert len(commands.encode(commands.Done(heads=[head] * 2 * MAX_TREE_RUNS))) < PART_BYTES


@pytest.mark.slow
async def test_a_large_tree_is_linked_from_its_leaves_and_exported(patient):
    runs = [Source() for _ in range(200)]
    children_first = reversed(range(1, len(runs)))
    await patient.send([e for n in children_first for e in fork(runs[n], runs[n // 2], at_step=2)])
    await patient.send(runs[0].whole())

    response = await patient.api.post(f"/api/runs/{runs[-1].ref}/export?tree=true")
    verdict = verify_pack(response.raise_for_status().content, policy=Policy(provenance=True))
    assert (verdict.exit_code, verdict.sealed, verdict.counts.runs) == (0, True, len(runs))


async def test_a_summary_names_its_parent_and_children_and_reindex_restores_them(patient, tree):
    async def relatives(name):
        summary = await patient.get(f"runs/{name}")
        return summary["parent"], summary["children"], summary["child_count"]

    def at(name, steps):
        return {"ref": tree[name].ref, "steps": steps}

    expected = [(None, [at("a", 2), at("b", 0)], 2), (at("root", 2), [at("aa", 3)], 1)]
    assert [await relatives("root"), await relatives("a")] == expected
    await patient.tamper("UPDATE run_index SET parent = NULL, parent_steps = NULL")
    assert (await provenance(patient, tree["a"]))["exit_code"] == 2

    assert (await patient.long_task("POST", "reindex"))["corrected"] == 3
    assert [await relatives("root"), await relatives("a")] == expected
