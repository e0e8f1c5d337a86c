"""`temporal_run`, in a real worker against Temporal's own development server."""

import asyncio
import dataclasses
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from temporalio import activity
from temporalio.testing import ActivityEnvironment, WorkflowEnvironment
from temporalio.worker import Worker

import bitexact
from bitexact._ids import is_run_id
from tests.integrations.temporal_workflows import Loan, decide, notify, score

TOOLS = Path(__file__).parents[2] / ".tools" / "temporal" / "bin"


async def run_loans(*workflow_ids):
    program = shutil.which("temporal", path=TOOLS) or shutil.which("temporal")
    assert program, "Temporal's CLI is missing; `make test` installs it"
    offline = ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    server = await WorkflowEnvironment.start_local(
        dev_server_existing_path=program, dev_server_extra_args=offline
    )
    with ThreadPoolExecutor(2) as threads:
        work = {"workflows": [Loan], "activities": [decide, notify], "activity_executor": threads}
        async with server, Worker(server.client, task_queue="loans", **work):
            start = server.client.execute_workflow
            return [await start(Loan.run, id=name, task_queue="loans") for name in workflow_ids]


def in_an_activity(function, **info):
    environment = ActivityEnvironment()
    environment.info = dataclasses.replace(environment.info, **info)
    return environment.run(function)


def id_for(**info):
    return in_an_activity(lambda: bitexact.temporal_run().id, **info)


def test_each_attempt_of_each_activity_is_a_run_of_its_own(collector, strict):
    first, again = asyncio.run(run_loans("eu/loan 42", "eu/loan 42"))
    assert first[0] == again[0] == 712
    opened = collector.events("run_meta")
    assert len({event["run"] for event in opened}) == len(opened) == 10
    assert [event["run"] for event in opened[2:5]] == first[1:]
    assert [event["run"] for event in collector.events("tool_call")] == [e["run"] for e in opened]
    statuses = [event["meta"]["status"] for event in collector.events("run_end")]
    assert statuses == ["error", "ok", "ok", "ok", "ok"] * 2

    retry, notice = opened[1:3]
    assert retry["run"].startswith("eu_loan_42-1-a2-")
    assert (
        retry["meta"].pop("temporal_workflow_run_id")
        != opened[5]["meta"]["temporal_workflow_run_id"]
    )
    assert retry["meta"] == {
        "workflow": "lending",
        "temporal_namespace": "default",
        "temporal_task_queue": "loans",
        "temporal_workflow_type": "Loan",
        "temporal_activity_type": "decide",
        "temporal_attempt": 2,
    }
    assert retry["fields"] == {
        "principal": "svc:loans",
        "workflow_instance": "eu/loan 42",
        "temporal_workflow_id": "eu/loan 42",
        "temporal_activity_id": "1",
        "input": {"amount": 5},
    }
    assert notice["fields"]["workflow_instance"] == "application-7"


@given(st.none() | st.text(min_size=1), st.text(min_size=1), st.integers(1, 2**31))
@example("x" * 1000, "y" * 1000, 2**31)
@example("貸付", "審査", 1)
def test_any_ids_give_a_valid_run_id_of_their_own(workflow_id, activity_id, attempt):
    info = {"workflow_id": workflow_id, "activity_id": activity_id, "attempt": attempt}
    neighbours = [
        {"workflow_id": f"{workflow_id}/"},
        {"activity_id": f"{activity_id}/"},
        {"attempt": attempt + 1},
        {"workflow_run_id": "another"},
        {"activity_run_id": "another"},
        {"namespace": "another"},
    ]
    ids = [id_for(**info)] + [id_for(**{**info, **changed}) for changed in neighbours]
    assert all(map(is_run_id, ids))
    assert len(set(ids)) == len(ids)


def test_an_activity_with_no_workflow_is_named_for_itself(collector):
    alone = dict.fromkeys(("workflow_id", "workflow_run_id", "workflow_type"))
    run_id = in_an_activity(notify, activity_id="payout-9", activity_run_id="5f", **alone)
    assert run_id.startswith("payout-9-a1-")
    assert collector.only("run_meta")["meta"]["temporal_activity_run_id"] == "5f"


def test_a_malformed_identity_is_a_gap(collector):
    def body():
        with bitexact.temporal_run(interaction_mode="psychic"):
            pass

    in_an_activity(body)
    assert collector.kinds() == ["run_meta", "gap", "run_end"]


def test_outside_an_activity_the_run_is_refused_and_its_block_runs(collector):
    run = bitexact.temporal_run(workflow="lending")
    assert run.refusal.startswith("run_context_lost: ")
    assert collector.events() == []
    with run:
        assert (score(2), run.recording_state, bitexact.refusal()) == (712, "off", run.refusal)
    (refused,) = collector.events()
    assert refused["meta"] == {"cause": "run_context_lost", "where": "sdk", "workflow": "lending"}


def test_a_run_that_is_open_meanwhile_declares_the_gap_and_keeps_its_calls(collector):
    with bitexact.run("outer"), bitexact.temporal_run():
        score(2)
    assert collector.gaps() == [("run_context_lost", "temporal_run")]
    assert collector.only("tool_call")["run"] == "outer"


def test_outside_an_activity_strict_mode_raises(collector, strict):
    with pytest.raises(RuntimeError, match="call it inside one"):
        bitexact.temporal_run()
    assert collector.events() == []


def test_a_failure_of_ours_is_a_refusal(collector, monkeypatch):
    monkeypatch.setattr(activity, "info", lambda: 1 / 0)
    assert in_an_activity(notify) == ""
    assert collector.only("refused")["meta"]["cause"] == "recorder_unavailable"
    monkeypatch.setenv("BITEXACT_FAILURE_MODE", "strict")
    with pytest.raises(bitexact.CaptureGap):
        in_an_activity(notify)


def test_no_adapter_imports_its_framework_until_it_is_called(agent):
    loaded = agent(
        """
        from bitexact import langchain_handler, openai_agents, temporal_run
        from bitexact.adapters import record_tools
        record_tools([len]), temporal_run()
        print(*{"agents", "langchain_core", "langgraph", "temporalio"} & sys.modules.keys())
        """
    )
    assert loaded.strip() == ""
