"""A run's life, from the collector's door to the verifier."""

import random

import pytest

from tests.services.rig import running_rig
from tests.support.events import Source, new_id
from tests.support.waiting import until


def kinds(entries):
    return [entry["kind"] for entry in entries]


def gaps(entries):
    return [entry["meta"] for entry in entries if entry["kind"] == "gap"]


def gone(source, last):
    return source.worker().event("source_gone", {"source": source.source, "last": last}, end=True)


async def test_a_whole_run_is_sealed_in_the_transaction_that_ends_it(backends):
    async with running_rig(backends, seal_wait_s=3600) as rig:
        run = Source("loan-42")
        await rig.send(run.whole(workflow="lending"))

        entries = await rig.entries("loan-42")
        assert kinds(entries) == ["run_meta", "tool_call", "tool_call", "run_end", "seal"]
        assert entries[1]["fields"] == {"args": {"n": 1}, "result": "found"}
        assert entries[-1]["meta"] == {"by": "run_end"}
        verdict = await rig.verdict("loan-42")
        assert (verdict.exit_code, verdict.status, verdict.sealed) == (0, "verified", True)


async def test_resent_events_are_recorded_once_before_and_after_the_seal(rig):
    run = Source()
    events = run.whole()
    for sending in (events[:2] * 2, events, events):
        await rig.send(sending)

    assert len(await rig.entries(run.run)) == 5
    assert await rig.ledger(f"custody/{run.ref}") == []
    assert (await rig.verdict(run.run)).exit_code == 0


async def test_events_in_any_order_and_any_cut_make_a_whole_run(backends):
    async with running_rig(backends, seal_wait_s=3600) as rig:
        runs = [Source() for _ in range(8)]
        events = [event for run in runs for event in run.whole(calls=6)] * 2
        random.Random(1).shuffle(events)
        for start in range(0, len(events), 9):
            await rig.send(events[start : start + 9])

        for run in runs:
            verdict = await rig.verdict(run.run)
            assert (verdict.exit_code, verdict.sealed, verdict.runs[0].entries) == (0, True, 9)
        assert (await rig.audit())["findings"] == []


async def test_missing_numbers_are_declared_and_are_late_if_they_come(rig):
    run = Source()
    events = run.whole(calls=5)
    await rig.send([events[0], events[1], events[4], events[6]])
    await rig.sealed(run.run)

    lost = {"cause": "events_lost", "source": run.source}
    assert gaps(await rig.entries(run.run)) == [
        {**lost, "first": 2, "last": 3},
        {**lost, "first": 5, "last": 5},
    ]
    await rig.send([events[2], events[2]])
    assert [entry["seq"] for entry in await rig.ledger(f"custody/{run.ref}")] == [2]
    verdict = await rig.verdict(run.run)
    assert (verdict.exit_code, verdict.counts.gaps, verdict.counts.late_events) == (3, 2, 1)
    assert (await rig.get(f"runs/{run.run}"))["late_events"] == 1


async def test_the_seal_waits_for_a_worker_and_comes_when_it_ends(backends):
    async with running_rig(backends, seal_wait_s=3600) as rig:
        run = Source()
        worker = run.worker()
        await rig.send([run.opening(), worker.call(), run.ending()])
        assert not (await rig.get(f"runs/{run.run}"))["sealed"]

        await rig.send([worker.leaving()])
        verdict = await rig.verdict(run.run)
        assert (verdict.exit_code, verdict.sealed) == (0, True)


async def test_a_shared_run_waits_for_workers_that_nobody_has_heard_from(backends):
    async with running_rig(backends, seal_wait_s=3600) as rig:
        run = Source()
        worker = run.worker()
        await rig.send([run.opening(), run.ending(shared=True)])
        await rig.send([worker.call(), worker.leaving()])

        verdict = await rig.verdict(run.run)
        assert (verdict.exit_code, verdict.sealed, verdict.runs[0].entries) == (0, False, 4)


async def test_a_worker_that_never_ends_is_declared_abandoned(rig):
    run = Source()
    worker = run.worker()
    await rig.send([run.opening(), worker.call()])
    await rig.send([run.ending(shared=True)])
    await rig.sealed(run.run)

    abandoned = {"cause": "source_abandoned", "source": worker.source}
    assert gaps(await rig.entries(run.run)) == [abandoned]
    assert (await rig.verdict(run.run)).exit_code == 3


async def test_a_worker_reported_gone_is_no_gap_but_its_lost_numbers_are(rig):
    whole, torn = Source(), Source()
    for run, last in ((whole, 0), (torn, 2)):
        worker = run.worker()
        await rig.send([run.opening(), worker.call()])
        await rig.send([gone(worker, last), run.ending()])
        await rig.sealed(run.run)

    assert (await rig.verdict(whole.run)).exit_code == 0
    lost = {"cause": "events_lost", "source": worker.source, "first": 1, "last": 2}
    assert gaps(await rig.entries(torn.run)) == [lost]
    assert (await rig.verdict(torn.run)).exit_code == 3


@pytest.mark.parametrize("report_first", [False, True])
async def test_a_run_whose_opener_died_is_sealed_with_a_gap(rig, report_first):
    run = Source()
    sendings = [[run.opening(), run.call()], [gone(run, 1)]]
    for events in reversed(sendings) if report_first else sendings:
        await rig.send(events)
    await rig.sealed(run.run)

    entries = await rig.entries(run.run)
    assert gaps(entries) == [{"cause": "source_abandoned", "source": run.source}]
    assert entries[-1]["meta"] == {"by": "source_gone"}
    assert (await rig.verdict(run.run)).exit_code == 3


async def test_only_the_opener_can_end_a_run(backends):
    async with running_rig(backends, idle_seal_s=3600) as rig:
        run, other = Source(), Source()
        await rig.send([run.opening(), run.worker().ending()])
        await rig.send([other.opening(), other.ending(shared=True)])
        await rig.sealed(other.run)

        assert not (await rig.verdict(run.run)).sealed


async def test_an_idle_run_is_sealed(backends):
    async with running_rig(backends, idle_seal_s=0.5) as rig:
        run = Source()
        await rig.send([run.opening(), run.call()])
        await rig.sealed(run.run)

        assert (await rig.entries(run.run))[-1]["meta"] == {"by": "idle"}
        assert (await rig.verdict(run.run)).exit_code == 3


async def test_a_wait_survives_a_restart(backends):
    run = Source()
    async with running_rig(backends, seal_wait_s=2) as rig:
        await rig.send([run.opening(), run.ending(shared=True)])
    async with running_rig(backends) as rig:
        await rig.sealed(run.run)
        assert (await rig.verdict(run.run)).exit_code == 0


async def test_sealing_on_command_records_who_asked(rig):
    run = Source()
    await rig.send([run.opening(), run.call()])
    assert (await rig.verdict(run.run)).exit_code == 0

    first = await rig.post(f"runs/{run.run}/seal", by="ops:on-call", reason="stuck")
    again = await rig.post(f"runs/{run.run}/seal")

    assert (first["changed"], again["changed"]) == (True, False)
    seal = (await rig.entries(run.run))[-1]
    assert (seal["kind"], seal["meta"]) == ("seal", {"by": "command"})
    assert seal["fields"] == {"principal": "test", "stated_by": "ops:on-call", "reason": "stuck"}
    assert (await rig.verdict(run.run)).exit_code == 3


async def test_a_reused_id_is_a_second_execution_with_a_name_of_its_own(rig):
    first, second = Source("job"), Source("job")
    await rig.send([*first.whole(calls=1), *second.whole(calls=3)])

    later = f"job-{second.exec[:8]}"
    assert [run["run"] for run in (await rig.get("runs"))["runs"]] == [later, "job"]
    for name, run in (("job", first), (later, second), (second.ref, second)):
        summary = await rig.get(f"runs/{name}")
        assert (summary["exec"], summary["executions"]) == (run.exec, 2)
        assert (await rig.verdict(name)).runs[0].exec == run.exec


async def test_an_event_without_an_execution_joins_the_newest_open_one(rig):
    older, newer = Source("job"), Source("job")
    joining = Source("job", execution=None).call(end=True)
    await rig.send([older.opening(), newer.opening()])
    await rig.send([joining])
    await rig.send([newer.ending(), joining])
    await rig.send([joining])

    assert kinds(await rig.entries(older.ref)) == ["run_meta"]
    assert kinds(await rig.entries(newer.ref)) == ["run_meta", "tool_call", "run_end", "seal"]
    assert (await rig.verdict(newer.ref)).exit_code == 0


async def test_the_recorder_opens_an_execution_where_none_is_open(rig):
    first, second = Source("job", execution=None), Source("job", execution=None)
    events = [*first.whole(), *second.whole()]
    await rig.send(events)
    await rig.send(events)

    runs = (await rig.get("runs"))["runs"]
    assert [(run["entries"], run["sealed"]) for run in runs] == [(5, True), (5, True)]
    assert [(await rig.verdict(run["ref"])).exit_code for run in runs] == [0, 0]


async def test_a_run_is_registered_once_under_each_workflow_that_it_names(rig):
    named, unnamed, headless = Source(), Source(), Source()
    moved = (
        named.opening(workflow="a/b ü"),
        *(
            named.event("identity", {"workflow": name}, prov="asserted")
            for name in ("a/b ü", "next")
        ),
    )
    await rig.send([*moved, *unnamed.whole(), headless.ending()])

    async def registered(name):
        return [entry["meta"]["chain"] for entry in await rig.ledger(name)]

    assert await registered("register/a%2Fb%20%C3%BC") == [f"run/{named.ref}"]
    assert await registered("register/next") == [f"run/{named.ref}"]
    assert await registered("register/") == [f"run/{unnamed.ref}", f"run/{headless.ref}"]
    assert (await rig.get("ledgers/register/next/verify"))["exit_code"] == 0


async def test_refusals_go_to_a_ledger_and_leave_the_run_alone(rig):
    run = Source("job")
    refusal = Source("job", execution=None).event("refused", {"cause": "nested_run"}, end=True)
    nameless = {**refusal, "source": new_id()}
    del nameless["run"]
    await rig.send([*run.whole(), refusal, nameless])
    await rig.send([refusal, nameless])

    assert kinds(await rig.ledger("refusals/job")) == ["refused"]
    assert kinds(await rig.ledger("refusals/")) == ["refused"]
    assert (await rig.get("ledgers/refusals/job/verify"))["exit_code"] == 3
    assert (await rig.verdict("job")).exit_code == 0


async def test_a_cause_is_resolved_to_its_step_across_pages(rig):
    run = Source()
    worker = run.worker()
    check = [run.opening(), worker.call(), run.event("policy_check", {"outcome": "held"})]
    cause = {"caused_by": f"{run.source}:1", "prov": "asserted"}
    await rig.send([*check, run.event("human_decision", **cause)])

    (entry,) = (await rig.get(f"runs/{run.run}/entries", cursor=3))["entries"]
    assert entry["caused_by_step"] == 2


async def test_time_never_goes_back_along_a_chain(rig, monkeypatch):
    run = Source()
    await rig.send([run.opening()])
    monkeypatch.setattr("bitexact_recorder.rounds.now_us", lambda: 1)
    await rig.send([run.call(), run.ending()])

    async def times():
        return {entry["ts"] for entry in await rig.entries(run.run)}

    assert len(await until(times, "the entries")) == 1
    assert (await rig.verdict(run.run)).exit_code == 0


async def test_a_run_whose_opening_never_came_is_sealed_with_a_gap(rig):
    worker, improvised = Source("joined"), Source("proxied", execution=None)
    await rig.send([worker.call(), worker.leaving(), improvised.call(end=True)])
    for name in ("joined", "proxied"):
        await rig.post(f"runs/{name}/seal")

    assert gaps(await rig.entries("joined")) == [{"cause": "opening_lost"}]
    assert [(await rig.verdict(name)).exit_code for name in ("joined", "proxied")] == [3, 0]


async def test_only_the_opener_s_end_gives_the_run_its_status(rig):
    run = Source()
    await rig.send([run.opening(), run.ending(status="error", shared=True), run.worker().ending()])
    assert (await rig.get(f"runs/{run.run}"))["status"] == "error"


async def test_a_register_with_the_longest_name_can_be_read(rig):
    await rig.send(Source().whole(workflow="\u8cb8" * 85))
    assert kinds(await rig.ledger("register/" + "%E8%B2%B8" * 85)) == ["registered"]


async def test_a_cause_far_back_in_a_long_run_is_resolved(rig):
    run = Source()
    await rig.send([run.opening(), *(run.event("context") for _ in range(1100))])
    await rig.send([run.event("context", caused_by=f"{run.source}:1")])

    (entry,) = (await rig.get(f"runs/{run.run}/entries", cursor=1101))["entries"]
    assert entry["caused_by_step"] == 1


@pytest.mark.slow
async def test_a_backlog_of_a_worker_s_events_is_not_sealed_off(backends):
    async with running_rig(backends, seal_wait_s=0.05, missing_batch_wait_s=30) as rig:
        run = Source()
        worker = run.worker()
        backlog = [worker.event("context") for _ in range(40_000)]
        await rig.send([run.opening(), run.ending(shared=True), *backlog, worker.leaving()])
        await rig.sealed(run.run)

        assert (await rig.verdict(run.run)).exit_code == 0


@pytest.mark.slow
async def test_one_id_used_thousands_of_times_and_thousands_of_workers_block_nothing(rig):
    crowded = Source()
    workers = [crowded.worker() for _ in range(8000)]
    await rig.send([e for _ in range(8000) for e in Source("nightly", execution=None).whole(0)])
    await rig.send([crowded.opening(), *(worker.event("context") for worker in workers)])
    await rig.send([*(worker.leaving() for worker in workers), crowded.ending()])

    assert (await rig.get("runs/nightly"))["executions"] == 8000
    verdict = await rig.verdict(crowded.run)
    assert (verdict.exit_code, verdict.sealed) == (0, True)


@pytest.mark.slow
async def test_any_odd_sequence_of_valid_events_gives_runs_that_verify(rig):
    chance, events = random.Random(7), []
    for _ in range(25):
        first = Source()
        sources = [first, first.worker(), first.worker(), Source(first.run, execution=None)]
        for _ in range(chance.randint(1, 14)):
            source = chance.choice(sources)
            source.seq += chance.random() < 0.1
            dead = {"source": chance.choice(sources).source, "last": chance.randint(0, 4)}
            kind, meta = chance.choice(
                [("run_meta", {}), ("run_end", {}), ("context", {}), ("source_gone", dead)]
            )
            events.append(source.event(kind, meta, end=chance.random() < 0.4 or None))
    chance.shuffle(events)
    for start in range(0, len(events), 40):
        await rig.send(events[start : start + 40])

    for run in (await rig.get("runs", limit=1000))["runs"]:
        await rig.post(f"runs/{run['ref']}/seal")
        assert (await rig.verdict(run["ref"])).failures == []
    assert (await rig.long_task("POST", "reindex"))["corrected"] == 0
