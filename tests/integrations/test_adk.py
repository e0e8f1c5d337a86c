"""The ADK plugin, in real apps that talk to the fake model server."""

import asyncio
import contextvars
import gc
import json
import logging

import pytest
from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models import Gemini
from google.adk.plugins import BasePlugin
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool, ToolContext
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from google.genai import types
from mcp import StdioServerParameters

import bitexact
from bitexact import adk
from tests.integrations.reported import (
    broken_recording,
    checks,
    note_proxied_call,
    origin,
    proxied_server,
    tool_calls,
)
from tests.support.deployment import Deployment
from tests.support.model_server import Reply
from tests.support.waiting import wait_until


class Desk:
    """An app with one agent, and the claims that its `lookup` was called with."""

    def __init__(self, model):
        self.model, self.seen, self.recorder = model, [], adk.plugin()

    async def lookup(self, claim: int) -> str:
        """Find a claim."""
        self.seen.append(claim)
        await asyncio.sleep(0)
        if claim < 0:
            raise LookupError("no such claim")
        return f"found {claim}"

    def ask_for(self, *claims, name="lookup"):
        parts = [{"functionCall": {"name": name, "args": {"claim": claim}}} for claim in claims]
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        self.model.script.append(Reply([json.dumps({"candidates": [candidate]}).encode()]))

    async def start(self, plugins=(), **options):
        model = Gemini(model="gemini-2.5-flash", base_url=self.model.url)
        agent = LlmAgent(name="clerk", model=model, **{"tools": [self.lookup]} | options)
        app = App(name="claims", root_agent=agent, plugins=[*plugins, self.recorder])
        self.runner = InMemoryRunner(app=app)
        await self.runner.session_service.create_session(
            app_name="claims", user_id="u", session_id="s"
        )
        return await self.say(types.Part(text="Decide the claim."))

    async def say(self, part):
        message = types.Content(role="user", parts=[part])
        turn = self.runner.run_async(user_id="u", session_id="s", new_message=message)
        return [event async for event in turn]

    async def confirm(self, events, confirmed):
        (asked,) = [
            call
            for event in events
            for call in event.get_function_calls()
            if call.name == "adk_request_confirmation"
        ]
        answer = {"id": asked.id, "name": asked.name, "response": {"confirmed": confirmed}}
        return await self.say(types.Part(function_response=answer))


class Gate(BasePlugin):
    def __init__(self, answer):
        super().__init__(name="gate")
        self.answer = answer

    async def before_tool_callback(self, *, tool, tool_args, tool_context):
        return self.answer if tool_args["claim"] == 13 else None


class Prefixed(BaseToolset):
    def __init__(self, function):
        super().__init__(tool_name_prefix="desk")
        self.function = function

    async def get_tools(self, readonly_context=None):
        return [FunctionTool(self.function)]


@pytest.fixture
def desk(model, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "test")
    return Desk(model)


def responses(events):
    return [answer for event in events for answer in event.get_function_responses()]


async def test_parallel_calls_are_recorded_with_their_ids(collector, desk):
    desk.ask_for(7, 8, 7)
    with bitexact.run("claim-881-decision"):
        events = await desk.start()
    assert events[-1].content.parts[0].text == desk.model.text
    recorded = {e["meta"]["function_call_id"]: e for e in collector.events("tool_call")}
    for answer, claim in zip(responses(events), (7, 8, 7), strict=True):
        entry = recorded.pop(answer.id)
        assert answer.response == {"result": f"found {claim}"}
        assert entry["fields"] == {"args": {"claim": claim}, "result": f"found {claim}"}
        assert (entry["meta"]["tool"], entry["meta"]["status"]) == ("lookup", "ok")
        assert entry["meta"]["invocation_id"] == events[0].invocation_id
        assert origin(entry) == ("asserted", "adk", "adk")
    assert len(collector.events()) == 5


async def test_a_tools_exception_is_recorded_and_raised(collector, desk):
    desk.ask_for(-1)
    with bitexact.run("r"), pytest.raises(LookupError, match="no such claim"):
        await desk.start()
    entry = collector.only("tool_call")
    error = {"type": "LookupError", "message": "no such claim"}
    assert entry["meta"]["status"] == "error"
    assert entry["fields"] == {"args": {"claim": -1}, "error": error}


@pytest.mark.parametrize(
    ("observe", "via"), [(lambda f: f, "adk"), (bitexact.record_tool, "sdk-python")]
)
async def test_an_error_that_the_agent_answers_is_one_entry(collector, desk, observe, via):
    desk.ask_for(-1)
    with bitexact.run("r"):
        events = await desk.start(
            tools=[observe(desk.lookup)], on_tool_error_callback=lambda **_: {"fallback": True}
        )
    assert responses(events)[0].response == {"fallback": True}
    entry = collector.only("tool_call")
    assert (entry["via"], entry["meta"]["status"], checks(collector)) == (via, "error", [])


async def test_an_unknown_tool_is_an_error_and_leaves_nothing_behind(collector, desk, caplog):
    caplog.set_level(logging.ERROR, "google_adk")  # A captured warning would keep the call alive.
    desk.ask_for(7, name="invented")
    with bitexact.run("r"):
        await desk.start()
    meta = collector.only("tool_call")["meta"]
    assert (meta["tool"], meta["status"]) == ("invented", "error")
    gc.collect()
    assert not desk.recorder._calls


def by_a_plugin(recorder, answer):
    return {"plugins": [Gate(answer)]}


def by_a_callback(recorder, answer):
    def gate(tool, args, tool_context):
        return answer if args["claim"] == 13 else None

    return {"before_tool_callback": recorder.wrap_before_tool(gate)}


def by_an_async_callback_with_other_names(recorder, answer):
    async def gate(called, given, context):
        await asyncio.sleep(0)
        return answer if given["claim"] == 13 else None

    callbacks = [lambda **_: None, gate]
    return {"before_tool_callback": [recorder.wrap_before_tool(c) for c in callbacks]}


@pytest.mark.parametrize("answer", [{"blocked": "under review"}, {}])
@pytest.mark.parametrize("by", [by_a_plugin, by_a_callback, by_an_async_callback_with_other_names])
async def test_a_call_answered_in_the_tools_place_is_a_failed_check(collector, desk, by, answer):
    desk.ask_for(13, 7)
    with bitexact.run("r"):
        events = await desk.start(**by(desk.recorder, answer))
    stopped, _ = responses(events)
    assert (stopped.response, desk.seen) == (answer, [7])
    assert collector.only("tool_call")["fields"]["args"] == {"claim": 7}
    check = collector.only("policy_check")
    assert check["meta"] == {"check": "adk:before_tool", "outcome": "fail"}
    ids = {"function_call_id": stopped.id, "invocation_id": events[0].invocation_id}
    detail = {"tool": "lookup", **ids}
    assert check["fields"] == {"detail": detail, "detail.substituted_response": answer}
    assert check["custody"] == {"detail.substituted_response": "hash-only"}


async def test_the_store_never_holds_an_answer_given_in_the_tools_place(desk, embedded):
    desk.ask_for(13)
    with Deployment(embedded) as deployment:
        with bitexact.run("r"):
            await desk.start(plugins=[Gate({"blocked": "on the watch list"})])
        assert bitexact.flush(30) == 0
        wait_until(lambda: "seal" in deployment.cli("show", "r", expect=None).stdout, "the seal")
        assert "1 hash-only" in deployment.cli("verify", "r").stdout
    stored = b"".join(path.read_bytes() for path in embedded.home.glob("*") if path.is_file())
    assert b"function_call_id" in stored
    assert b"watch list" not in stored


async def test_an_unwrapped_callbacks_answer_passes_for_the_tools(collector, desk):
    desk.ask_for(7)
    with bitexact.run("r"):
        await desk.start(before_tool_callback=lambda **_: {"cached": True})
    assert collector.only("tool_call")["fields"]["result"] == {"cached": True}


async def test_a_wrapped_callbacks_exception_passes_unchanged(collector, desk):
    error = PermissionError("no")

    def gate(tool, args, tool_context):
        raise error

    desk.ask_for(7)
    with bitexact.run("r"), pytest.raises(PermissionError) as raised:
        await desk.start(before_tool_callback=desk.recorder.wrap_before_tool(gate))
    assert raised.value is error
    assert collector.kinds() == ["run_meta", "run_end"]


@pytest.mark.parametrize(
    ("confirmed", "outcome", "seen"), [(True, "pass", [7]), (False, "fail", [])]
)
async def test_a_call_runs_only_once_it_is_confirmed(collector, desk, confirmed, outcome, seen):
    desk.ask_for(7)
    with bitexact.run("r"):
        events = await desk.start(tools=[FunctionTool(desk.lookup, require_confirmation=True)])
        assert (checks(collector), tool_calls(collector)) == ([("adk:confirmation", "held")], [])
        await desk.confirm(events, confirmed)
    assert checks(collector) == [("adk:confirmation", "held"), ("adk:confirmation", outcome)]
    assert (
        [e["fields"]["args"]["claim"] for e in collector.events("tool_call")] == seen == desk.seen
    )


async def test_a_tool_that_asks_for_confirmation_itself_did_run(collector, desk):
    def lookup(claim: int, tool_context: ToolContext) -> dict:
        """Find a claim."""
        tool_context.request_confirmation(hint="Sure?")
        return {"error": "waiting"}

    desk.ask_for(7)
    with bitexact.run("r"):
        await desk.start(tools=[lookup])
    assert tool_calls(collector) == [("adk", "lookup")]
    assert checks(collector) == [("adk:confirmation", "held")]


async def test_observed_calls_are_not_reported_again(collector, desk):
    async def remote(claim: int) -> str:
        """Find a claim elsewhere."""
        if claim != 9:
            note_proxied_call("remote", claim=claim)
        return await desk.lookup(claim)

    observed = bitexact.record_tool(desk.lookup)
    desk.ask_for(7, 7, 8)
    desk.ask_for(7, name="desk_lookup")
    desk.ask_for(9, 7, 7, name="remote")
    with bitexact.run("r"):
        await desk.start(tools=[observed, Prefixed(observed), remote])
    assert tool_calls(collector) == [*[("sdk-python", "lookup")] * 4, ("adk", "remote")]
    assert collector.events("tool_call")[-1]["fields"]["args"] == {"claim": 9}


async def test_calls_through_the_mcp_proxy_are_not_reported_again(collector, desk, tmp_path):
    desk.ask_for(7, 7, -1, name="desk_lookup")
    with bitexact.run("r"):
        server = StdioServerParameters(**proxied_server(tmp_path))
        connection = StdioConnectionParams(server_params=server, timeout=60)
        tools = McpToolset(connection_params=connection, tool_name_prefix="desk")
        await desk.start(tools=[tools])
        await tools.close()
    assert tool_calls(collector) == [("mcp-proxy", "lookup")] * 3


async def test_a_bound_plugin_needs_no_context_and_another_declares_its_loss(collector, desk):
    desk.ask_for(7)
    with bitexact.run("r") as run:
        bound = adk.plugin(run=run, name="bound")
        await contextvars.Context().run(asyncio.ensure_future, desk.start(plugins=[bound]))
    assert tool_calls(collector) == [("adk", "lookup")]
    assert collector.gaps() == [("run_context_lost", "adk:after_tool_callback")]


async def test_broken_recording_leaves_the_agent_alone(collector, desk):
    desk.ask_for(7)
    desk.ask_for(-1)
    with bitexact.run("r"), broken_recording(collector):
        events = await desk.start(on_tool_error_callback=lambda **_: {"fallback": True})
    assert [r.response for r in responses(events)] == [{"result": "found 7"}, {"fallback": True}]
    assert events[-1].content.parts[0].text == desk.model.text
    callbacks = ("after_tool_callback", "on_tool_error_callback")
    assert collector.gaps() == [("unclassified", f"adk:{name}") for name in callbacks]
    assert {gap["via"] for gap in collector.events("gap")} == {"adk"}


async def test_strict_mode_raises(collector, strict, desk):
    desk.ask_for(7)
    with bitexact.run("r"), broken_recording(collector), pytest.raises(RuntimeError) as raised:
        await desk.start()
    assert isinstance(raised.value.__cause__, bitexact.CaptureGap)


async def cancel_a_call(desk):
    has_begun = asyncio.Event()

    async def lookup(claim: int) -> str:
        """Find a claim."""
        has_begun.set()
        await asyncio.Event().wait()

    desk.ask_for(7)
    turn = asyncio.ensure_future(desk.start(tools=[lookup]))
    await has_begun.wait()
    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn


async def test_a_cancelled_call_is_recorded_as_that(collector, desk):
    with bitexact.run("r"):
        await cancel_a_call(desk)
    assert collector.only("tool_call")["fields"]["error"]["type"] == "CancelledError"


async def test_strict_mode_raises_what_adk_swallows_as_it_cancels(collector, strict, desk):
    with pytest.raises(bitexact.CaptureGap), bitexact.run("r"), broken_recording(collector):
        await cancel_a_call(desk)
