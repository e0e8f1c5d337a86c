"""The Claude Agent SDK's hooks and wrappers, with its real CLI where the CLI's conduct matters."""

import asyncio
import contextvars
import threading
from unittest import mock

import pytest
from claude_agent_sdk import (
    AgentDefinition,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolAnnotations,
    ToolPermissionContext,
    create_sdk_mcp_server,
    tool,
)

import bitexact
from bitexact import claude_agent
from bitexact._recording import Recording
from tests.integrations.claude_cli import calls, converse
from tests.integrations.reported import (
    broken_recording,
    checks,
    note_proxied_call,
    origin,
    proxied_server,
    tool_calls,
)

CLAUDE = "claude-agent-sdk"
LOOKUP = "mcp__claims__lookup"
FOUND = [{"type": "text", "text": "found"}]


class Desk:
    """An in-process MCP server, and the claims that its tools were called with."""

    def __init__(self, model, scratch):
        self.model, self.scratch, self.seen = model, scratch, []

    async def lookup(self, args):
        self.seen.append(args["claim"])
        if args["claim"] < 0:
            raise LookupError("no such claim")
        return {"content": FOUND}

    async def converse(self, server="claims", handlers=None, **options):
        in_parallel = ToolAnnotations(readOnlyHint=True)
        tools = [
            tool(name, "Find a claim.", {"claim": int}, annotations=in_parallel)(handler)
            for name, handler in (handlers or {"lookup": self.lookup}).items()
        ]
        servers = {server: create_sdk_mcp_server("desk", tools=tools)}
        options = {"can_use_tool": allow} | options
        return await converse(self.model, self.scratch, mcp_servers=servers, **options)

    def ask_for(self, *claims, name=LOOKUP):
        self.model.script.append(calls(*[(name, {"claim": claim}) for claim in claims]))


@pytest.fixture
def desk(model, tmp_path):
    return Desk(model, tmp_path)


async def allow(*_):
    return PermissionResultAllow()


def answering(result):
    async def callback(*_):
        if isinstance(result, BaseException):
            raise result
        return result

    return callback


def decision(word, **more):
    return {
        "hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": word} | more
    }


def event(name=LOOKUP, claim=7, **more):
    return {"tool_name": name, "tool_input": {"claim": claim}, "tool_use_id": "toolu_1", **more}


async def fire(hooks, name, given):
    ((hook,),) = [matcher.hooks for matcher in hooks[name]]
    return await hook(given, "toolu_1", {"signal": None})


def with_no_run(coroutine):
    return contextvars.Context().run(asyncio.ensure_future, coroutine)


async def test_calls_failures_and_verdicts_are_recorded(collector, desk):
    async def approve(name, args, context):
        if args["claim"] == 13:
            return PermissionResultDeny(message="under review")
        return PermissionResultAllow()

    for claim in (7, -1, 13):
        desk.ask_for(claim)
    with bitexact.run("claim-881-decision"):
        gate = claude_agent.wrap_can_use_tool(approve)
        result = await desk.converse(hooks=claude_agent.hooks(), can_use_tool=gate)
    assert (result.result, desk.seen) == (desk.model.text, [7, -1])
    found, failed = collector.events("tool_call")
    assert found["fields"] == {"args": {"claim": 7}, "result": FOUND}
    assert (found["meta"]["tool"], found["meta"]["status"]) == (LOOKUP, "ok")
    assert found["meta"]["session_id"] == result.session_id
    assert "agent_id" not in found["meta"]
    assert failed["meta"]["status"] == "error"
    assert "no such claim" in failed["fields"]["error"]["message"]
    assert checks(collector) == [(f"{CLAUDE}:can_use_tool", o) for o in ("pass", "pass", "fail")]
    allowed, _, denied = [check["fields"]["detail"] for check in collector.events("policy_check")]
    assert allowed == {"tool": LOOKUP, "tool_use_id": found["meta"]["tool_use_id"]}
    assert denied["reason"] == "under review"
    assert {origin(e) for e in collector.events()[1:-1]} == {("asserted", CLAUDE, CLAUDE)}


async def test_a_subagent_and_its_calls_are_named(collector, desk):
    task = {"description": "d", "prompt": "p", "subagent_type": "checker"}
    desk.model.script.append(calls(("Agent", task | {"run_in_background": False})))
    desk.ask_for(7)
    agents = {"checker": AgentDefinition(description="Checks.", prompt="Check.", tools=[LOOKUP])}
    with bitexact.run("r"):
        await desk.converse(hooks=claude_agent.hooks(), tools=["Agent"], agents=agents)
    start, inner, stop, outer = collector.events()[1:-1]
    assert (start["meta"]["name"], stop["meta"]["name"]) == ("subagent_start", "subagent_stop")
    assert start["fields"]["value"] == stop["fields"]["value"]
    assert start["fields"]["value"]["agent_type"] == "checker"
    assert inner["meta"]["agent_id"] == start["fields"]["value"]["agent_id"]
    assert (inner["meta"]["tool"], outer["meta"]["tool"]) == (LOOKUP, "Agent")


async def test_observed_calls_are_not_reported_again(collector, desk):
    async def proxied(args):
        note_proxied_call("claims.remote", **args)
        return await desk.lookup(args)

    handlers = {
        "lookup": bitexact.record_tool(desk.lookup),
        "claims.remote": proxied,
        "plain__lookup": desk.lookup,
    }
    server = "mcp__our__desk_v2__"
    desk.ask_for(7, name=f"{server}plain__lookup")
    desk.ask_for(7, 7, 8, name=f"{server}lookup")
    desk.ask_for(7, 7, -1, name=f"{server}claims_remote")
    desk.ask_for(-1, name=f"{server}lookup")
    with bitexact.run("r"):
        hooks = claude_agent.hooks()
        await desk.converse("our__desk.v2", handlers, hooks=hooks)
    assert len(desk.seen) == 8
    unobserved, observed = (CLAUDE, f"{server}plain__lookup"), ("sdk-python", "lookup")
    assert tool_calls(collector) == [unobserved, *[observed] * 4]


@pytest.mark.parametrize(
    ("reported", "kept"),
    [
        ([event(), event()], 1),
        ([event("mcp__a__b__lookup")], 0),
        ([event("mcp__a__b__lookup", mcp_server={"name": "a"})], 1),
        ([event("mcp__claims__pre_lookup")], 1),
        ([event(claim=8)], 1),
        ([event("lookup")], 1),
    ],
)
async def test_an_observed_call_answers_for_one_report_of_itself(collector, reported, kept):
    with bitexact.run("r"):
        note_proxied_call("lookup", claim=7)  # From before the hooks, so it answers for none.
        hooks = claude_agent.hooks()
        note_proxied_call("lookup", claim=7)
        for given in reported:
            assert await fire(hooks, "PostToolUse", given) == {}
    assert len(tool_calls(collector)) == kept


async def test_hooks_made_at_startup_drop_the_first_duplicate_too(collector, desk):
    hooks = claude_agent.hooks()
    desk.ask_for(7)
    with bitexact.run("r"):
        await desk.converse(handlers={"lookup": bitexact.record_tool(desk.lookup)}, hooks=hooks)
    assert tool_calls(collector) == [("sdk-python", "lookup")]


async def test_a_requested_call_is_recorded_though_it_is_denied(collector, desk):
    assert "PreToolUse" not in claude_agent.hooks()
    desk.ask_for(7)
    with bitexact.run("r"):
        hooks = claude_agent.hooks(record_requested=True)
        gate = claude_agent.wrap_hook(answering(decision("deny", permissionDecisionReason="no")))
        hooks["PreToolUse"].append(HookMatcher(hooks=[gate]))
        result = await desk.converse(hooks=hooks)
    assert (result.result, desk.seen, tool_calls(collector)) == (desk.model.text, [], [])
    requested = collector.only("context")
    assert (requested["meta"]["name"], requested["meta"]["tool"]) == ("tool_requested", LOOKUP)
    assert requested["fields"]["value"]["args"] == {"claim": 7}
    assert checks(collector) == [(f"{CLAUDE}:PreToolUse", "fail")]
    assert collector.only("policy_check")["fields"]["detail"]["reason"] == "no"


async def test_a_stalled_store_delays_the_runs_end_and_not_the_request(collector):
    stalled, released, record = threading.Event(), threading.Event(), Recording.record

    def stall(*args):
        stalled.set()
        assert released.wait(30)
        return record(*args)

    with bitexact.run("r") as run, mock.patch.object(Recording, "record", stall):
        hooks = claude_agent.hooks(record_requested=True)
        assert await fire(hooks, "PreToolUse", event()) == {"async_": True}
        assert stalled.wait(30)
        # The run's end takes the newest first, so the store stalls until the end has begun.
        run._target().unfinished["closing"] = released.set
    assert collector.kinds() == ["run_meta", "context", "run_end"]


async def test_the_runs_end_records_a_request_that_its_thread_has_not_reached(collector):
    with bitexact.run("r"), mock.patch.object(threading.Thread, "start", autospec=True) as start:
        await fire(claude_agent.hooks(record_requested=True), "PreToolUse", event())
    start.call_args.args[0].run()
    assert collector.kinds() == ["run_meta", "context", "run_end"]


@pytest.mark.parametrize(
    ("result", "outcome", "returned"),
    [
        (decision("allow"), "pass", None),
        (decision("deny"), "fail", None),
        (decision("ask"), "held", None),
        (decision("defer"), "held", None),
        (decision("Deny"), "unknown", "Deny"),
        (decision(["allow"]), "unknown", "list"),
        ({"decision": "block"}, "unknown", "block"),
        ({}, "unknown", "dict"),
        (None, "unknown", "NoneType"),
    ],
)
async def test_a_hooks_decision_is_a_check(collector, result, outcome, returned):
    with bitexact.run("r"):
        assert await claude_agent.wrap_hook(answering(result))(event(), "toolu_1", {}) is result
    assert collector.kinds() == ["run_meta", "policy_check", "run_end"]
    assert checks(collector) == [(f"{CLAUDE}:PreToolUse", outcome)]
    assert collector.only("policy_check")["fields"]["detail"].get("returned") == returned


@pytest.mark.parametrize(
    ("result", "outcome", "detail"),
    [
        (PermissionResultAllow(updated_input={"n": 1}), "pass", {"updated_input": {"n": 1}}),
        (PermissionResultDeny(interrupt=True), "fail", {"interrupt": True}),
        ({"behavior": "allow"}, "unknown", {"returned": "dict"}),
        ("ask", "unknown", {"returned": "ask"}),
    ],
)
async def test_a_permission_result_is_a_check(collector, result, outcome, detail):
    with bitexact.run("r"):
        gate = claude_agent.wrap_can_use_tool(answering(result))
        assert await gate(LOOKUP, {}, ToolPermissionContext()) is result
    assert checks(collector) == [(f"{CLAUDE}:can_use_tool", outcome)]
    assert collector.only("policy_check")["fields"]["detail"] == {"tool": LOOKUP, **detail}


@pytest.mark.parametrize("wrap", [claude_agent.wrap_can_use_tool, claude_agent.wrap_hook])
@pytest.mark.parametrize("error", [KeyError("k"), asyncio.CancelledError()])
async def test_a_callbacks_exception_is_recorded_and_raised(collector, wrap, error):
    with bitexact.run("r"), pytest.raises(type(error)) as raised:
        await wrap(answering(error))(event(), {}, ToolPermissionContext())
    assert raised.value is error
    check = collector.only("policy_check")
    assert check["meta"]["outcome"] == "error"
    assert check["fields"]["detail"]["exception"] == type(error).__name__


async def test_hooks_stay_with_the_run_they_were_made_in_while_it_is_open(collector):
    async def in_another_run(name):
        with bitexact.run(name):
            await fire(hooks, "PostToolUse", event())

    with bitexact.run("first"):
        hooks = claude_agent.hooks()
        await with_no_run(fire(hooks, "PostToolUse", event()))
        await with_no_run(in_another_run("meanwhile"))
    await in_another_run("later")
    assert [e["run"] for e in collector.events("tool_call")] == ["first", "first", "later"]


async def test_bound_hooks_need_no_context_and_unbound_ones_declare_its_loss(collector):
    run = bitexact.run("r")
    bound, unbound = claude_agent.hooks(run=run), claude_agent.hooks()
    with run:
        for hooks in (bound, unbound):
            assert await with_no_run(fire(hooks, "PostToolUse", event())) == {}
    assert tool_calls(collector) == [(CLAUDE, LOOKUP)]
    assert collector.gaps() == [("run_context_lost", f"{CLAUDE}:PostToolUse")]


async def test_an_input_that_is_no_dict_is_declared(collector):
    with bitexact.run("r"):
        hooks = claude_agent.hooks(record_requested=True)
        answers = [await fire(hooks, name, "text") for name in hooks]
    assert answers == [{}, {}, {}, {}, {"async_": True}]
    assert collector.gaps() == [("invalid_argument", f"{CLAUDE}:{name}") for name in hooks]


async def test_an_input_that_is_no_dict_and_carries_no_run_is_declared(collector):
    collector.expects_own_failures = True
    hooks = claude_agent.hooks()
    with bitexact.run("r"):
        assert await with_no_run(fire(hooks, "PostToolUse", None)) == {}
    assert collector.gaps() == [("unclassified", f"{CLAUDE}:PostToolUse")]


async def test_calls_through_the_mcp_proxy_are_not_reported_again(collector, desk, tmp_path):
    desk.ask_for(7, 7, -1)
    with bitexact.run("r"):
        options = {"hooks": claude_agent.hooks(), "can_use_tool": allow}
        servers = {"claims": proxied_server(tmp_path)}
        await converse(desk.model, tmp_path, mcp_servers=servers, **options)
    assert tool_calls(collector) == [("mcp-proxy", "lookup")] * 3


async def test_broken_recording_leaves_the_agent_alone(collector, desk):
    desk.ask_for(7)
    with bitexact.run("r"), broken_recording(collector):
        gate = claude_agent.wrap_can_use_tool(allow)
        result = await desk.converse(hooks=claude_agent.hooks(), can_use_tool=gate)
    assert (result.result, desk.seen) == (desk.model.text, [7])
    assert collector.gaps() == [
        ("unclassified", f"{CLAUDE}:{hook}") for hook in ("can_use_tool", "PostToolUse")
    ]


def gated_by_a_hook():
    gate = claude_agent.wrap_hook(answering(decision("allow")))
    return {"hooks": {"PreToolUse": [HookMatcher(hooks=[gate])]}}


@pytest.mark.parametrize(
    ("options", "hook", "seen"),
    [
        (lambda: {"hooks": claude_agent.hooks()}, "PostToolUse", [7]),
        (lambda: {"hooks": claude_agent.hooks(record_requested=True)}, "PreToolUse", []),
        (gated_by_a_hook, "PreToolUse", []),
        (lambda: {"can_use_tool": claude_agent.wrap_can_use_tool(allow)}, "can_use_tool", []),
    ],
)
async def test_strict_mode_stops_the_agent(collector, strict, desk, options, hook, seen):
    desk.ask_for(7)
    leaving = pytest.raises(bitexact.CaptureGap, match=f"{CLAUDE}:{hook}")
    with leaving, bitexact.run("r"), broken_recording(collector):
        await desk.converse(**options())
    assert (desk.seen, len(desk.model.requests)) == (seen, 1)


async def test_in_strict_mode_later_hooks_repeat_the_word_to_stop(collector, strict):
    answers = []

    async def fire_both():
        hooks = claude_agent.hooks()
        answers.append(await fire(hooks, "SubagentStart", None))
        answers.append(await fire(hooks, "PostToolUse", event()))

    with pytest.raises(bitexact.CaptureGap), bitexact.run("r"):
        await fire_both()
    assert answers[0] == answers[1]
    assert answers[0]["continue_"] is False
    assert f"invalid_argument at {CLAUDE}:SubagentStart" in answers[0]["stopReason"]
