"""LangGraph agents, replayed and forked."""

import asyncio
import threading

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

import bitexact
from bitexact.adapters import record_tools
from bitexact_cli.replay.forking import ForkPlayer
from bitexact_cli.replay.player import Terms
from tests.integrations.langchain_agents import QUESTION, ask, calling, chat, wrapped_chat

plain_and_awaited = pytest.mark.parametrize("awaited", [False, True], ids=["plain", "awaited"])


class BureauDown(Exception):
    pass


@pytest.fixture(autouse=True)
def upstream(model, monkeypatch):
    monkeypatch.setenv("BITEXACT_UPSTREAM", model.url)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def lookup(ran):
    @tool
    def lookup(claim: str) -> dict:
        """Look a claim up."""
        ran.append(claim)
        return {"claim": claim, "turn": len(ran)}

    return lookup


def handled(run, tools, **options):
    return ask(chat(run.base_url), record_tools(tools), bitexact.langchain_handler(), **options)


@plain_and_awaited
def test_parallel_calls_get_their_own_results(studio, model, ran, awaited):
    all_began = threading.Barrier(3)

    @tool
    def lookup(claim: str) -> tuple[str, int]:
        """Look a claim up."""
        ran.append(claim)
        all_began.wait(30)
        return claim, ord(claim)

    model.script.append(calling(*(("lookup", {"claim": claim}) for claim in "abc")))

    live, again = studio.twice(lambda run: handled(run, [lookup], awaited=awaited))

    assert again.result == live.result
    assert again.result[2:5] == ['["a", 97]', '["b", 98]', '["c", 99]']
    assert (len(ran), len(model.requests), again.outcome.served) == (3, 2, 5)


@plain_and_awaited
@pytest.mark.parametrize("kind", [ToolException, BureauDown])
def test_a_tool_that_raised_raises_again(studio, model, ran, kind, awaited):
    @tool
    def lookup(claim: str) -> str:
        """Look a claim up."""
        ran.append(claim)
        raise kind("the bureau is down")

    lookup.handle_tool_error = True
    model.tool_arguments = {"claim": "881"}

    live, again = studio.twice(lambda run: handled(run, [lookup], awaited=awaited))

    assert (again.result, type(again.error), ran) == (live.result, type(live.error), ["881"])
    if kind is ToolException:
        assert again.result[2:] == ["the bureau is down", model.text]
    else:
        assert (type(again.error), str(again.error)) == (BureauDown, "the bureau is down")


def test_a_retried_tool_fails_and_then_succeeds_again(studio, model, ran):
    @tool
    def lookup(claim: str) -> str:
        """Look a claim up."""
        ran.append(claim)
        if len(ran) == 1:
            raise BureauDown
        return "found"

    model.tool_arguments = {"claim": "881"}
    retrying = [ToolRetryMiddleware(retry_on=(BureauDown,), initial_delay=0)]

    _, again = studio.twice(lambda run: handled(run, [lookup], middleware=retrying))

    assert (again.result[2:], len(ran)) == (["found", model.text], 2)


@plain_and_awaited
@pytest.mark.parametrize("questions", [1, 2])
def test_a_tool_pauses_its_graph_again_and_is_resumed(studio, model, ran, questions, awaited):
    @tool
    def pay(amount: int) -> str:
        """Pay a claim."""
        ran.append(amount)
        return " and ".join(interrupt({"pay": amount, "signer": n}) for n in range(questions))

    def agent(run):
        graph = create_agent(chat(run.base_url), record_tools([pay]), checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": "t"}, "callbacks": [bitexact.langchain_handler()]}
        step, asked = QUESTION, []
        while True:
            state = graph.ainvoke(step, config) if awaited else graph.invoke(step, config)
            state = asyncio.run(state) if awaited else state
            if "__interrupt__" not in state:
                return asked, [message.content for message in state["messages"][2:]]
            asked += [each.value for each in state["__interrupt__"]]
            step = Command(resume="agreed")

    model.tool_arguments = {"amount": 5}

    live, again = studio.twice(agent)

    assert again.result == live.result
    assert again.result[0] == [{"pay": 5, "signer": n} for n in range(questions)]
    assert len(ran) == questions + 1


def test_a_tool_that_returns_a_command_or_an_artifact_replays(studio, model, ran):
    @tool(response_format="content_and_artifact")
    def fetch(claim: str) -> tuple[str, dict]:
        """Fetch a claim."""
        ran.append(claim)
        return "fetched", {"pages": 3}

    @tool
    def close(claim: str, runtime: ToolRuntime) -> Command:
        """Close a claim."""
        ran.append(claim)
        told = ToolMessage("closed", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [told]})

    model.script.append(calling(("fetch", {"claim": "a"}), ("close", {"claim": "b"})))

    live, again = studio.twice(lambda run: handled(run, [fetch, close]))

    assert again.result == live.result
    assert (again.result[2:4], len(ran)) == (["fetched", "closed"], 2)


@plain_and_awaited
@pytest.mark.parametrize("way", ["base_url", "wrapped"])
@pytest.mark.parametrize(
    ("at_step", "left"),
    [(2, ["tool_call", "http_call"]), (3, ["http_call"]), (4, [])],
)
def test_a_fork_has_no_reported_copy_of_a_served_call(
    studio, collector, model, lookup, ran, at_step, left, way, awaited
):
    def agent(run):
        llm = chat(run.base_url) if way == "base_url" else wrapped_chat(model.url)
        return ask(llm, record_tools([lookup]), bitexact.langchain_handler(), awaited=awaited)

    model.tool_arguments = {"claim": "881"}
    studio.record(agent)

    take = studio.play(ForkPlayer(studio.recorded, Terms(), at_step, "child"), agent)

    kinds = [event["kind"] for event in collector.events() if event["run"] == "child"]
    assert (take.result[-1], take.causes) == (model.text, [])
    assert kinds == ["run_meta", "fork", *left, "run_end"]
    assert (len(ran), len(model.requests)) == (1 + ("tool_call" in left), 2 + ("http_call" in left))
