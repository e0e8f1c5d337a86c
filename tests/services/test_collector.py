"""The collector's door and its spool."""

import asyncio
import hashlib
import sqlite3
from contextlib import closing

import pytest

from bitexact_collector.service import open_collector
from bitexact_collector.spool_file import SpoolFile
from bitexact_protocol.limits import MAX_VALUE_BYTES
from bitexact_runtime.bus.local import LocalBus
from bitexact_runtime.errors import SetupError
from bitexact_runtime.keyfiles import new_key
from bitexact_runtime.settings import Settings
from tests.services.rig import client_of, running_rig
from tests.support.events import Source, ndjson
from tests.support.waiting import until


async def test_an_invalid_event_leaves_a_gap_and_blocks_nothing(rig):
    run = Source()
    events = run.whole(calls=3)
    events[2]["kind"] = "seal"
    answer = await rig.send([*events[:3], b"", b"\xffjunk", *events[3:]])

    assert (answer["accepted"], answer["replaced"]) == (4, 2)
    assert [problem["line"] for problem in answer["problems"]] == [3, 5]
    entries = await rig.entries(run.run)
    assert [(e["kind"], e["seq"]) for e in entries[1:4]] == [
        ("tool_call", 1),
        ("gap", 2),
        ("tool_call", 3),
    ]
    assert [entry["meta"]["cause"] for entry in await rig.ledger("refusals/")] == ["invalid_event"]
    verdict = await rig.verdict(run.run)
    assert (verdict.exit_code, verdict.sealed, verdict.counts.gaps) == (3, True, 1)


async def test_a_run_whose_last_event_is_invalid_is_still_sealed(rig):
    run = Source()
    await rig.send([run.opening(), run.ending() | {"at": "never"}])
    await rig.sealed(run.run)
    assert (await rig.verdict(run.run)).exit_code == 3


async def test_lines_as_windows_saves_them_are_the_same_events(rig):
    run = Source()
    body = b"\xef\xbb\xbf" + ndjson(run.whole()).replace(b"\n", b"\r\n\r\n").rstrip()
    assert (await rig.send([body]))["replaced"] == 0
    assert (await rig.verdict(run.run)).exit_code == 0


async def test_values_come_back_byte_for_byte(rig):
    run = Source()
    value = b'{"b": 1.0, "a": [1e400, "\\ud83d", "\\u0000"], "b": %s}' % (b"9" * 30)
    await rig.send([run.opening(), ndjson([run.call("here")]).replace(b'"here"', value)])

    assert value in (await rig.api.get(f"/api/runs/{run.run}/entries")).content
    assert (await rig.verdict(run.run)).exit_code == 0


async def test_a_hash_only_value_is_stored_nowhere(rig, backends):
    run = Source()
    await rig.send([run.opening(), run.call("078-05-1120", custody={"result": "hash-only"})])

    assert (await rig.entries(run.run))[1]["unopened"] == {"result": "hash-only"}
    assert backends.sql("SELECT name FROM openings WHERE step = 1") == [("args",)]
    assert b"078-05-1120" not in b"".join(f.read_bytes() for f in backends.home.glob("*.sqlite3*"))
    verdict = await rig.verdict(run.run)
    assert (verdict.exit_code, verdict.counts.fields.hash_only) == (0, 1)


@pytest.mark.slow
async def test_the_largest_values_arrive_whole_and_a_larger_one_is_a_gap(rig):
    run = Source()
    largest = "x" * (MAX_VALUE_BYTES - 2)
    both = run.opening({"input": largest, "scope": '"' * (MAX_VALUE_BYTES // 2 - 1)})
    await rig.send([both])
    await rig.send([run.call(largest + "x"), run.ending()])

    first = await rig.get(f"runs/{run.run}/entries")
    assert ([e["fields"] for e in first["entries"]], first["next_cursor"]) == (
        [both["fields"]],
        "1",
    )
    gap = (await rig.get(f"runs/{run.run}/entries", cursor=1))["entries"][0]
    digest = hashlib.sha256(f'"{largest}x"'.encode()).hexdigest()
    assert gap["meta"]["cause"] == "oversize"
    assert (gap["fields"]["detail"]["size"], gap["fields"]["detail"]["sha256"]) == (
        MAX_VALUE_BYTES + 1,
        digest,
    )
    assert (await rig.verdict(run.run)).exit_code == 3


async def test_many_requests_at_once_are_each_recorded_once(rig):
    runs = [Source() for _ in range(20)]
    await asyncio.gather(*(rig.send(run.whole(calls=60)) for run in runs))

    assert {run["entries"] for run in (await rig.get("runs"))["runs"]} == {63}
    assert {(await rig.verdict(run.run)).exit_code for run in runs[::7]} == {0}


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"content": b"x\n" * 70_000}, 413),
        ({"content": b"x", "headers": {"content-length": str(65 * 2**20)}}, 413),
        ({"content": b"x", "headers": {"content-encoding": "gzip"}}, 415),
        ({"content": b"x", "headers": {"origin": "https://example.com"}}, 403),
        ({"content": b""}, 200),
    ],
    ids=["lines", "bytes", "encoding", "browser", "empty"],
)
async def test_a_request_that_is_not_taken_spools_nothing(request_, status):
    async with open_collector(Settings(), LocalBus(), 0) as collector:
        response = await client_of(collector.app).post("/v1/events", **request_)
        assert (response.status_code, collector.unconfirmed_batches) == (status, 0)


async def test_requests_share_one_budget_of_memory_and_give_it_back(monkeypatch):
    monkeypatch.setattr("bitexact_collector.app.MAX_HELD_BYTES", 1500)
    body, started, finish = ndjson(Source().whole()), asyncio.Event(), asyncio.Event()

    async def slowly():
        yield body
        started.set()
        await finish.wait()

    async with open_collector(Settings(), LocalBus(), 0) as collector:
        door = client_of(collector.app)
        slow = asyncio.create_task(door.post("/v1/events", content=slowly()))
        await started.wait()
        assert (await door.post("/v1/events", content=body)).status_code == 503
        finish.set()
        assert (await slow).status_code == 200
        assert (await door.post("/v1/events", content=body)).status_code == 200


async def test_a_full_spool_says_so_and_what_it_holds_arrives_later(backends):
    first, second = Source(), Source()
    settings = Settings(**backends.settings, spool_max_bytes=100)
    async with open_collector(settings, LocalBus(), 0) as collector:
        door = client_of(collector.app)
        statuses = [
            (await door.post("/v1/events", content=ndjson(run.whole()))).status_code
            for run in (first, second)
        ]
        assert statuses == [200, 503]
        assert (await door.get("/readyz")).status_code == 503

    async with running_rig(backends) as rig:
        await rig.sealed(first.run)
        assert [run["run"] for run in (await rig.get("runs"))["runs"]] == [first.run]
        assert (await rig.verdict(first.run)).exit_code == 0


async def test_a_revoked_collector_keeps_its_batches_for_a_new_key(backends):
    run = Source()
    async with running_rig(backends) as rig:
        host = rig.collector.key.public.name
        await rig.post(f"hosts/{host}/revoke")
        await rig.door.post("/v1/events", content=ndjson(run.whole()))
        await until(lambda: rig.noted("batch_refused"), "the refusal")
        assert not await rig.collector.drain()

    key_file = backends.home / "keys" / "host.key"
    key_file.write_text(new_key("renamed").secret_text())
    with pytest.raises(SetupError, match=f"--name {host}"):
        async with running_rig(backends):
            pass
    key_file.write_text(new_key(host).secret_text())
    async with running_rig(backends) as rig:
        await rig.sealed(run.run)
        assert (await rig.verdict(run.run)).exit_code == 0


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["publish", "notify"], ids=["batch", "confirmation"])
async def test_what_the_bus_loses_is_sent_again(backends, monkeypatch, lost):
    async with running_rig(backends, missing_batch_wait_s=30) as rig:
        run, dropped = Source(), asyncio.Event()

        async def drop(subject, data):
            dropped.set()

        events = run.whole()
        with monkeypatch.context() as patch:
            patch.setattr(rig.bus, lost, drop)
            await rig.door.post("/v1/events", content=ndjson(events[:2]))
            await dropped.wait()
        await rig.send(events[2:])

        assert await rig.noted("batch_missing") == []
        verdict = await rig.verdict(run.run)
        assert (verdict.exit_code, verdict.runs[0].entries) == (0, 5)


@pytest.mark.slow
async def test_confirmed_content_leaves_the_spool_s_files_while_it_runs(rig, backends):
    await rig.send([Source().call("078-05-1120 " * 100_000)])

    async def is_clean():
        held = b"".join(file.read_bytes() for file in backends.home.glob("spool.sqlite3*"))
        return b"078-05" not in held and len(held) < 200_000

    await until(is_clean, "the spool to be tidied")


async def test_a_clean_stop_signs_off(backends):
    async with running_rig(backends) as rig:
        await rig.send(Source().whole())
    assert backends.sql("SELECT state, next_number FROM spools") == [("closed", 1)]


async def test_a_spool_that_still_holds_a_batch_keeps_its_id_and_numbers():
    async with open_collector(Settings(), LocalBus(), 0) as collector:
        await collector.accept(ndjson(Source().whole()))
    path, host = Settings().home / "spool.sqlite3", collector.key.public.name
    with closing(SpoolFile(path, host)) as before:
        before.retire()
    with closing(SpoolFile(path, host)) as after:
        assert (after.id, after.next_number) == (before.id, 1)


async def test_a_spool_has_one_collector_and_a_later_version_s_is_left_alone():
    settings = Settings()
    async with open_collector(settings, LocalBus(), 0):
        with pytest.raises(SetupError, match="another collector"):
            async with open_collector(settings, LocalBus(), 0):
                pass
    with closing(sqlite3.connect(settings.home / "spool.sqlite3")) as spool:
        spool.execute("PRAGMA user_version = 2")
    with pytest.raises(SetupError, match="later version"):
        async with open_collector(settings, LocalBus(), 0):
            pass
