import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest

import bitexact
from tests.support.vectors import protocol_vectors

VECTORS = protocol_vectors()


@bitexact.record_tool
def tool(x):
    return x


def on_another_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


def test_a_run_is_one_dense_source_from_run_meta_to_run_end(collector):
    with bitexact.run("loan-42", workflow="lending", input={"amount": 5}) as run:
        assert (run.recording_state, bitexact.recording_state()) == ("recording", "recording")
        assert (run.refusal, run.input) == (None, {"amount": 5})
        tool(1)

    opening, _, end = events = collector.events()
    assert collector.kinds() == ["run_meta", "tool_call", "run_end"]
    assert [e["seq"] for e in events] == [0, 1, 2]
    assert len({(e["run"], e["exec"], e["source"]) for e in events}) == 1
    assert opening["fields"] == {"input": {"amount": 5}}
    assert end["meta"] == {"status": "ok"}
    assert (run.recording_state, bitexact.recording_state()) == ("ended", "off")


@pytest.mark.parametrize(
    ("error", "status"),
    [(KeyError("k"), "error"), (KeyboardInterrupt(), "error"), (SystemExit(0), "ok")],
)
def test_what_ends_a_run_reaches_the_caller_and_the_record(collector, error, status):
    with pytest.raises(type(error)) as raised, bitexact.run("r"):
        raise error

    assert raised.value is error
    assert collector.only("run_end")["meta"]["status"] == status


def test_entering_a_run_again_is_another_execution(collector):
    run = bitexact.run("r")
    for _ in range(2):
        with run:
            tool(1)

    assert len({event["exec"] for event in collector.events("tool_call")}) == 2


@pytest.mark.parametrize("case", VECTORS["identity"], ids=lambda case: case["name"])
def test_identity_is_held_to_the_vectors_at_open_and_later(collector, case):
    with bitexact.run("r", **case["given"]):
        bitexact.bind_identity(**case["given"])

    for event in (collector.only("run_meta"), collector.only("identity")):
        assert (event["meta"], event.get("fields", {})) == (case["meta"], case["fields"])
    gaps = collector.events("gap")
    assert sorted(gap["meta"]["field"] for gap in gaps) == sorted(case["refused"] * 2)
    assert all(len(gap["fields"]["detail"]["sha256"]) == 64 for gap in gaps)


def test_the_identity_fields_are_those_of_the_vectors():
    from bitexact import _identity as identity

    fields = VECTORS["identity_fields"]
    places = {**dict.fromkeys(identity.META, "meta"), **dict.fromkeys(identity.FIELDS, "fields")}
    assert places == {name: field["in"] for name, field in fields.items()}
    assert list(identity.PARTY_TYPES) == fields["on_behalf_of_type"]["choices"]
    assert list(identity.INTERACTION_MODES) == fields["interaction_mode"]["choices"]


def test_outside_a_run_only_a_malformed_identity_raises():
    assert bitexact.bind_identity(principal="svc:a") is None
    with pytest.raises(ValueError, match="interaction_mode must be one of"):
        bitexact.bind_identity(interaction_mode="batch")


def test_a_run_id_is_refused_unless_it_is_valid(collector):
    invalid = [*VECTORS["run_ids"]["invalid"], None, 42]
    for run_id in VECTORS["run_ids"]["valid"] + invalid:
        with bitexact.run(run_id, workflow="w") as run:
            assert tool(1) == 1
            assert bitexact.refusal() == run.refusal

    assert (run.recording_state, run.ref, run.headers) == ("off", "", {})
    assert run.refusal.startswith("invalid_run_id: ")
    assert [e["run"] for e in collector.events("tool_call")] == VECTORS["run_ids"]["valid"]
    refusal = {"cause": "invalid_run_id", "where": "sdk", "workflow": "w"}
    refused = collector.events("refused")
    assert [(e.get("run"), e["seq"], e["meta"]) for e in refused] == [(None, 0, refusal)] * len(
        invalid
    )


def test_a_nested_run_is_refused_and_its_calls_stay_in_the_outer_run(collector):
    with bitexact.run("outer"):
        with bitexact.run("inner") as inner:
            tool(1)
            inner.record_context("c", 1)
        tool(2)

    assert inner.refusal.startswith("nested_run: ")
    assert collector.only("refused")["run"] == "inner"
    assert [e["run"] for e in collector.events() if e["kind"] != "refused"] == ["outer"] * 5


def test_strict_mode_raises_at_open_and_records_nothing(collector, strict):
    with pytest.raises(ValueError, match="run id"), bitexact.run("a/b"):
        pass
    with pytest.raises(TypeError, match="workflow"), bitexact.run("r", workflow=7):
        pass
    with bitexact.run("outer"), pytest.raises(bitexact.CaptureGap), bitexact.run("inner"):
        pass

    assert collector.kinds() == ["run_meta", "run_end"]


async def test_the_run_follows_tasks_threads_and_executors_but_no_other_variable_does(collector):
    other = ContextVar("other", default="unset")

    async def job(name):
        async with bitexact.run(name):
            other.set("set")
            loop = asyncio.get_running_loop()
            await asyncio.create_task(asyncio.to_thread(tool, name))
            await loop.run_in_executor(None, tool, name)
            assert await loop.run_in_executor(None, other.get) == "unset"

    await asyncio.gather(job("a"), job("b"))

    calls = sorted((e["run"], e["fields"]["result"]) for e in collector.events("tool_call"))
    assert calls == [("a", "a")] * 2 + [("b", "b")] * 2


def test_the_run_follows_uvloops_executor(collector):
    uvloop = pytest.importorskip("uvloop")

    async def job():
        async with bitexact.run("r"):
            await asyncio.get_running_loop().run_in_executor(None, tool, 1)

    uvloop.run(job())

    assert collector.kinds() == ["run_meta", "tool_call", "run_end"]


def test_a_call_that_carries_no_run_is_a_gap_on_every_open_run(collector):
    def second_run():
        with bitexact.run("b"):
            assert on_another_thread(tool, 1) == 1

    with bitexact.run("a"):
        on_another_thread(second_run)

    assert collector.gaps() == [("run_context_lost", "record_tool:tool")] * 2
    assert {gap["run"] for gap in collector.events("gap")} == {"a", "b"}
    assert collector.events("tool_call") == []


def test_strict_mode_stops_a_call_that_carries_no_run(collector, strict):
    ran = []
    with bitexact.run("r"), pytest.raises(bitexact.CaptureGap, match="run_context_lost"):
        on_another_thread(bitexact.record_tool(ran.append), 1)

    assert ran == []


def test_one_propagated_function_serves_many_threads_at_once(collector):
    together = threading.Barrier(4)

    def work(n):
        together.wait(30)
        return [tool(n) for _ in range(50)]

    with bitexact.run("r"), ThreadPoolExecutor(4) as pool:
        list(pool.map(bitexact.propagate(work), range(4)))

    assert [event["seq"] for event in collector.events()] == list(range(202))
    assert collector.only("run_end")["meta"] == {"status": "ok"}


def test_propagate_carries_the_run_into_coroutines_and_generators(collector):
    async def coroutine():
        return tool(1)

    def generator():
        yield tool(2)

    with bitexact.run("r") as run:
        assert on_another_thread(asyncio.run, run.propagate(coroutine)()) == 1
        assert on_another_thread(list, bitexact.propagate(generator)()) == [2]

    assert collector.kinds() == ["run_meta", "tool_call", "tool_call", "run_end"]


def test_a_wrapper_made_before_the_run_is_one_gap_for_all_it_runs(collector):
    def work():
        return tool(1) + tool(2)

    early = bitexact.propagate(work)
    with bitexact.run("r"):
        assert on_another_thread(early) == 3

    assert collector.gaps() == [("run_context_lost", "propagate:work")]


def test_a_call_after_the_end_is_a_gap_under_a_source_of_its_own(collector):
    with bitexact.run("r"):
        late = bitexact.propagate(tool)
    assert late(1) == 1

    gap, end = collector.only("gap"), collector.only("run_end")
    assert collector.gaps() == [("run_ended", "record_tool:tool")]
    assert (gap["run"], gap["exec"], gap["seq"], gap["end"]) == ("r", end["exec"], 0, True)
    assert gap["source"] != end["source"]


async def test_a_worker_joins_the_execution_under_its_own_source(collector):
    with bitexact.run("r") as run:
        assert run.headers == {"X-BitExact-Run-Id": run.ref}
        async with bitexact.join(run.ref):
            tool(1)

    opening, call, left, end = collector.events()
    assert run.ref == f"r/{call['exec']}"
    assert call["source"] == left["source"] != opening["source"]
    assert (call["seq"], left["kind"], end["meta"]["shared"]) == (0, "source_end", True)


def test_join_refuses_what_is_not_a_ref(collector):
    states = []
    for ref in VECTORS["run_refs"]["valid"] + VECTORS["run_refs"]["invalid"]:
        with bitexact.join(ref) as joined:
            states.append(joined.recording_state)

    count = len(VECTORS["run_refs"]["invalid"])
    assert states == ["recording"] + ["off"] * count
    assert [e["meta"]["cause"] for e in collector.events("refused")] == ["invalid_run_ref"] * count


def test_a_failure_mode_that_is_not_understood_warns_once(monkeypatch, caplog):
    for mode in ("", "Strict", "stirct", "stirct"):
        monkeypatch.setenv("BITEXACT_FAILURE_MODE", mode)
        monkeypatch.setattr("bitexact._log._last_said", {})
        with bitexact.run("r"):
            assert caplog.text.count("BITEXACT_FAILURE_MODE") == (mode == "stirct")
