"""The LlamaIndex span handler, with real tools and a real agent."""

import asyncio
import contextvars
from unittest import mock

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.span import active_span_id
from llama_index.core.instrumentation.span_handlers import SimpleSpanHandler
from llama_index.core.tools import BaseTool, FunctionTool, ToolMetadata, ToolOutput
from llama_index.core.tools.types import adapt_to_async_tool
from llama_index.core.workflow import Context
from llama_index.llms.openai import OpenAI
from mcp import ClientSession, StdioServerParameters, stdio_client

import bitexact
from bitexact import llamaindex
from bitexact._llamaindex import handler
from tests.integrations.reported import (
    broken_recording,
    note_proxied_call,
    origin,
    proxied_server,
    tool_calls,
)


def lookup(claim: int, limit: int = 5) -> str:
    """Find a claim."""
    if claim < 0:
        raise LookupError("no such claim")
    return f"found {claim}"


async def alookup(claim: int) -> str:
    """Find a claim, in turn with others."""
    await asyncio.sleep(0)
    return lookup(claim)


class Custom(BaseTool):
    """A tool with no async side of its own."""

    def __init__(self, **output):
        self.output = output

    @property
    def metadata(self):
        return ToolMetadata(name="custom", description="Echo.")

    def __call__(self, input):
        given = {"raw_input": {"input": input}, "raw_output": input, **self.output}
        return ToolOutput(tool_name="custom", content="said", **given)


as_tool = FunctionTool.from_defaults
TOOL = as_tool(lookup)


@pytest.fixture(autouse=True)
def own_handlers(monkeypatch):
    monkeypatch.setattr(get_dispatcher(), "span_handlers", [])
    yield
    assert not handler._open


@pytest.fixture
def instrumented():
    llamaindex.instrument()


async def ask_an_agent(model, base_url, function):
    model.tool_arguments = model.tool_arguments or {"claim": 7}
    llm = OpenAI(model="gpt-4o", api_base=f"{base_url}/v1", api_key="test")
    return str(await FunctionAgent(tools=[function], llm=llm).run("Decide the claim."))


def with_no_run(function, *args):
    return contextvars.Context().run(function, *args)


def in_a_run_of_its_own(name):
    with bitexact.run(name):
        TOOL(7)


async def test_an_agents_call_is_one_entry_between_its_model_calls(collector, instrumented, model):
    with bitexact.run("claim-881-decision", upstream=model.url) as run:
        assert await ask_an_agent(model, run.base_url, lookup) == model.text
    assert sorted(collector.kinds()[1:-1]) == ["http_call", "http_call", "tool_call"]
    entry = collector.only("tool_call")
    assert origin(entry) == ("asserted", "llamaindex", "llamaindex")
    assert entry["fields"] == {"args": {"claim": 7}, "result": "found 7"}
    assert entry["meta"].pop("llamaindex_span_id").startswith("FunctionTool.acall-")
    assert entry["meta"] == {"tool": "lookup", "status": "ok"}


@pytest.mark.parametrize(
    ("call", "args"),
    [
        (lambda: TOOL(7), {"claim": 7}),
        (lambda: TOOL(7, limit=1), {"claim": 7, "limit": 1}),
        (lambda: TOOL.call(claim=7), {"claim": 7}),
        (lambda: asyncio.run(TOOL.acall(7)), {"claim": 7}),
        (lambda: as_tool(alookup)(7), {"claim": 7}),
        (lambda: as_tool(lambda args, kwargs: 1)(args=[1], kwargs={}), {"args": [1], "kwargs": {}}),
        (lambda: Custom()("x"), {"input": "x"}),
        (lambda: asyncio.run(adapt_to_async_tool(Custom()).acall("x")), {"input": "x"}),
    ],
)
def test_every_way_to_call_a_tool_is_one_entry(collector, instrumented, call, args):
    with bitexact.run("r"):
        output = call()
    assert collector.only("tool_call")["fields"] == {"args": args, "result": output.raw_output}


def test_a_tool_that_calls_another_or_itself_records_each_call(collector, instrumented):
    def countdown(n: int) -> str:
        return str(outer(n - 1) if n else TOOL(7))

    outer = as_tool(countdown)
    with bitexact.run("r"):
        outer(1)
    recorded = [event["fields"]["args"] for event in collector.events("tool_call")]
    assert recorded == [{"claim": 7}, {"n": 0}, {"n": 1}]


async def test_parallel_calls_go_to_their_own_runs(collector, instrumented):
    async def work(name, claim):
        with bitexact.run(name):
            await asyncio.gather(*[t.acall(claim) for t in (TOOL, TOOL, as_tool(alookup))])

    await asyncio.gather(work("a", 1), work("b", 2))
    recorded = [(e["run"], e["fields"]["result"]) for e in collector.events("tool_call")]
    assert sorted(recorded) == [("a", "found 1")] * 3 + [("b", "found 2")] * 3


def test_an_exception_is_recorded_and_raised(collector, instrumented):
    with bitexact.run("r"), pytest.raises(LookupError, match="no such claim"):
        TOOL(-1, limit=2)
    entry = collector.only("tool_call")
    error = {"type": "LookupError", "message": "no such claim"}
    assert entry["meta"]["status"] == "error"
    assert entry["fields"] == {"args": {"claim": -1, "limit": 2}, "error": error}


async def test_a_workflows_context_is_no_argument(collector, instrumented, model):
    async def failing(ctx: Context, claim: int) -> str:
        """Find a claim."""
        raise LookupError

    with bitexact.run("r"):
        await ask_an_agent(model, model.url, failing)
    assert collector.only("tool_call")["fields"]["args"] == {"claim": 7}


@pytest.mark.parametrize(
    ("exception", "error"),
    [
        (ValueError("bad"), {"type": "ValueError", "message": "bad"}),
        (None, {"type": "ToolError", "message": "said"}),
    ],
)
def test_an_output_that_is_an_error_says_so(collector, instrumented, exception, error):
    with bitexact.run("r"):
        Custom(is_error=True, exception=exception)("x")
    entry = collector.only("tool_call")
    assert (entry["meta"]["status"], entry["fields"]["error"]) == ("error", error)


async def test_observed_calls_are_not_reported_again(collector, instrumented):
    async def remote(claim: int) -> str:
        if claim != 9:
            note_proxied_call("remote", claim=claim)
        return await alookup(claim)

    observed = as_tool(bitexact.record_tool(lookup), name="renamed")
    with bitexact.run("r"):
        observed(7), observed(7)
        with pytest.raises(LookupError):
            observed(-1)
        await asyncio.gather(*[observed.acall(claim) for claim in (7, 7, 8)])
        await asyncio.gather(*[as_tool(remote).acall(claim) for claim in (9, 7, 7)])
    assert tool_calls(collector) == [*[("sdk-python", "lookup")] * 6, ("llamaindex", "remote")]
    assert collector.events("tool_call")[-1]["fields"]["args"] == {"claim": 9}


async def test_calls_through_the_mcp_proxy_are_not_reported_again(
    collector, instrumented, tmp_path
):
    async def remote(claim: int) -> object:
        return await session.call_tool("lookup", {"claim": claim})

    with bitexact.run("r"):
        server = StdioServerParameters(**proxied_server(tmp_path))
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            await asyncio.gather(*[as_tool(remote, name="lookup").acall(n) for n in (7, 7, -1)])
    assert tool_calls(collector) == [("mcp-proxy", "lookup")] * 3


def test_there_is_one_handler_for_the_process_and_one_for_each_open_run():
    shared = llamaindex.instrument()
    for name in ("first", "second"):
        with bitexact.run(name) as run:
            bound = llamaindex.instrument(run=run)
            assert llamaindex.instrument(run=run) is bound is not shared
    assert llamaindex.instrument() is shared
    assert list(map(id, get_dispatcher().span_handlers)) == [id(shared), id(bound)]


@pytest.mark.parametrize(("is_shared", "runs"), [(True, ["r", "r", "other"]), (False, ["r", "r"])])
def test_a_bound_handler_takes_only_its_runs_calls_and_stray_ones(collector, is_shared, runs):
    if is_shared:
        llamaindex.instrument()
    with bitexact.run("r") as run:
        llamaindex.instrument(run=run)
        TOOL(7)
        with_no_run(TOOL, 7)
        with_no_run(in_a_run_of_its_own, "other")
    TOOL(7)
    assert [event["run"] for event in collector.events("tool_call")] == runs
    assert collector.gaps() == []


def test_a_stray_call_is_not_guessed_onto_one_of_two_bound_runs(collector):
    def second():
        with bitexact.run("second") as run:
            llamaindex.instrument(run=run)
            with_no_run(TOOL, 7)

    with bitexact.run("first") as run:
        llamaindex.instrument(run=run)
        with_no_run(second)
    assert tool_calls(collector) == []
    assert collector.gaps() == [("run_context_lost", "llamaindex:prepare_to_exit_span")] * 2


def test_a_call_that_carries_no_run_is_declared(collector, instrumented):
    with bitexact.run("r"):
        assert with_no_run(TOOL, 7).raw_output == "found 7"
    assert collector.gaps() == [("run_context_lost", "llamaindex:prepare_to_exit_span")]
    assert collector.only("gap")["via"] == "llamaindex"


async def test_broken_recording_leaves_the_agent_alone(collector, instrumented, model):
    with bitexact.run("r"), broken_recording(collector):
        assert await ask_an_agent(model, model.url, lookup) == model.text
        with pytest.raises(LookupError):
            TOOL(-1)
    assert b"found 7" in model.requests[-1].body
    methods = ("prepare_to_exit_span", "prepare_to_drop_span")
    assert collector.gaps() == [("unclassified", f"llamaindex:{name}") for name in methods]


@pytest.mark.parametrize("claim", [7, -1])
@pytest.mark.parametrize("call", [TOOL, lambda claim: asyncio.run(TOOL.acall(claim))])
def test_strict_mode_raises_from_the_call(collector, strict, instrumented, call, claim):
    with bitexact.run("r"):
        with broken_recording(collector), pytest.raises(bitexact.CaptureGap):
            call(claim)
        assert call(7).raw_output == "found 7"
    assert len(collector.gaps()) == len(tool_calls(collector)) == 1


def test_strict_mode_raises_before_the_tool_if_its_span_cannot_open(
    collector, strict, instrumented
):
    collector.expects_own_failures = True
    seen, other = [], SimpleSpanHandler()
    get_dispatcher().add_span_handler(other)
    with bitexact.run("r"), mock.patch.object(handler, "ToolSpan", side_effect=OSError):
        with pytest.raises(bitexact.CaptureGap, match="llamaindex:new_span"):
            as_tool(lambda claim: seen.append(claim))(7)
        assert (seen, other.open_spans, active_span_id.get()) == ([], {}, None)


async def test_strict_mode_raises_what_an_agent_swallows(collector, strict, instrumented, model):
    with pytest.raises(bitexact.CaptureGap), bitexact.run("r"), broken_recording(collector):
        await ask_an_agent(model, model.url, lookup)
    assert b"capture gap" in model.requests[-1].body
