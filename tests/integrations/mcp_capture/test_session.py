"""`wrap_session` on the real client, alone and beside the other sources of the same call."""

import asyncio
import copy
import inspect
from collections import Counter
from time import time_ns

import pytest
from mcp import Client, ClientSession, MCPError
from mcp_types import CallToolResult, InputRequiredResult

import bitexact
from bitexact import _reports as reports
from bitexact._mcp import entries
from bitexact._reporter import Reporter
from bitexact._sightings import TOOL, Call
from bitexact.mcp import wrap_session
from tests.integrations.mcp_capture.rig import approve, cancel_a_call, through_the_proxy
from tests.integrations.mcp_capture.server import claims_server

pytestmark = pytest.mark.slow


def report(name, args, since_ns, reporter="acme"):
    call = Call(TOOL, since_ns, time_ns(), names=(name,), args=args)
    Reporter(reporter).report(reports.tool_call(name, args, "found", call=call))


def paths(collector):
    """Count the entries so far by who wrote them."""
    names = {"CallToolResult": "session", "str": "function"}
    events = collector.events("tool_call")
    return Counter(names.get(event["meta"].get("result_class"), event["via"]) for event in events)


@pytest.mark.parametrize("inner", [False, True], ids=["Client", "ClientSession"])
async def test_the_wrapper_records_what_the_proxy_would(collector, inner):
    async def calls(session):
        assert type(await session.call_tool("lookup", {"claim": "881"})) is CallToolResult
        assert (await session.call_tool(name="broken", arguments=None)).is_error
        with pytest.raises(MCPError, match="denied"):
            await session.call_tool("denied")

    with bitexact.run("r"):
        async with Client(claims_server()) as client:
            await calls(wrap_session(client.session if inner else client))
        async with Client(through_the_proxy()) as client:
            await calls(client)
    events = collector.events("tool_call")
    for wrapped, proxied in zip(events[:3], events[3:], strict=True):
        assert (wrapped["prov"], wrapped["via"]) == ("observed", "sdk-python")
        assert wrapped["fields"] == proxied["fields"]
        assert all(wrapped["meta"][name] == proxied["meta"][name] for name in ("tool", "status"))
        assert "mcp" not in wrapped["meta"]
    classes = [event["meta"].get("result_class") for event in events[:3]]
    assert classes == ["CallToolResult", "CallToolResult", None]


async def test_the_wrapper_is_the_session_in_all_else(collector):
    client, progress = Client(claims_server()), []

    async def on_progress(done, *_):
        progress.append(done)

    async with wrap_session(client) as session:
        assert isinstance(session, Client)
        assert isinstance(wrap_session(client.session), ClientSession)
        assert wrap_session(session) is session
        assert inspect.iscoroutinefunction(session.call_tool)
        assert inspect.signature(session.call_tool) == inspect.signature(client.call_tool)
        session.read_timeout_seconds = 99
        assert client.read_timeout_seconds == 99
        await session.call_tool("lookup", {"claim": "before any run"})
        with bitexact.run("r"):
            assert len((await session.list_tools()).tools) > 1
            await client.call_tool("lookup", {"claim": "not wrapped"})
            await copy.copy(session).call_tool(
                "lookup", {"claim": "1"}, 60, on_progress, meta={"a": 1}
            )
    assert progress == [1]
    assert collector.only("tool_call")["fields"].keys() == {"args", "result"}
    assert collector.only("tool_call")["fields"]["args"] == {"claim": "1"}


async def test_rounds_are_as_the_caller_saw_them_and_a_cancelled_call_is_an_error(collector):
    with bitexact.run("r"):
        async with Client(claims_server(), elicitation_callback=approve) as client:
            await wrap_session(client).call_tool("pay", {"claim": "1"})
            session = wrap_session(client.session)
            asked = await session.call_tool("pay", {"claim": "2"}, allow_input_required=True)
            assert type(asked) is InputRequiredResult
            responses = {"ok": await approve(None, None)}
            await session.call_tool("pay", {"claim": "2"}, input_responses=responses)
            await cancel_a_call(session)
    whole, first, second, cancelled = collector.events("tool_call")
    assert whole["meta"]["result_class"] == "CallToolResult"
    assert first["meta"]["result_class"] == "InputRequiredResult"
    assert first["fields"]["result"]["resultType"] == "input_required"
    assert second["fields"]["input_responses"]["ok"]["action"] == "accept"
    assert cancelled["fields"]["error"]["type"] == "CancelledError"


async def test_a_failure_to_record_is_a_gap_or_in_strict_mode_raises(collector, monkeypatch):
    collector.expects_own_failures = True
    monkeypatch.setattr(entries, "answered", None)
    with bitexact.run("r"):
        assert wrap_session("no session") == "no session"
        async with wrap_session(Client(claims_server())) as session:
            assert not (await session.call_tool("lookup", {"claim": "1"})).is_error
            assert collector.gaps() == [
                ("invalid_argument", "wrap_session"),
                ("unclassified", "wrap_session:lookup"),
            ]
            monkeypatch.setenv("BITEXACT_FAILURE_MODE", "strict")
            with pytest.raises(bitexact.CaptureGap):
                await session.call_tool("lookup", {"claim": "1"})


@pytest.mark.parametrize("proxy", [True, False], ids=["proxy", "no proxy"])
async def test_every_pairing_leaves_one_entry_a_call_from_the_strongest_source(collector, proxy):
    def agent(client, wrapped, function, reported):
        session = wrap_session(client) if wrapped else client

        async def lookup(claim):
            return (await session.call_tool("lookup", {"claim": claim})).content[0].text

        async def step(claim):
            since_ns = time_ns()
            assert await (bitexact.record_tool(lookup) if function else lookup)(claim)
            if reported:
                report("lookup", {"claim": claim}, since_ns)

        return step

    with bitexact.run("r"):
        async with Client(through_the_proxy() if proxy else claims_server()) as client:
            for bits in range(8):
                sources = [bool(bits & bit) for bit in (4, 2, 1)]
                step, before = agent(client, *sources), paths(collector)
                for claim in "aab":
                    await step(claim)
                await asyncio.gather(*map(step, "aaabbcdd"))
                names = ("mcp-proxy", "session", "function", "acme")
                present = [name for name, on in zip(names, (proxy, *sources), strict=True) if on]
                assert paths(collector) - before == dict.fromkeys(present[:1], 11), present
    assert collector.gaps() == []


async def test_an_observed_call_answers_for_one_report_from_each_reporter(collector):
    with bitexact.run("r"):
        async with Client(through_the_proxy(), elicitation_callback=approve) as client:
            since_ns = time_ns()
            await wrap_session(client).call_tool("pay", {"claim": "1"})  # It takes two rounds.
            for reporter in ("acme", "other", "acme"):
                report("pay", {"claim": "1"}, since_ns, reporter)
    assert paths(collector) == {"mcp-proxy": 2, "acme": 1}


async def test_the_wrapper_yields_for_rounds_and_cancelled_calls_but_not_for_others(collector):
    with bitexact.run("r"):
        async with Client(through_the_proxy()) as client, Client(claims_server()) as unproxied:
            session, direct = wrap_session(client.session), wrap_session(unproxied)
            await session.call_tool("pay", {"claim": "1"}, allow_input_required=True)
            responses = {"ok": await approve(None, None)}
            await session.call_tool("pay", {"claim": "1"}, input_responses=responses)
            await cancel_a_call(session)
            await client.call_tool("lookup", {"claim": "1"})
            await direct.call_tool("lookup", {"claim": "1"})
            await asyncio.gather(
                session.call_tool("lookup", {"claim": "2"}),
                direct.call_tool("lookup", {"claim": "3"}),
            )
    assert paths(collector) == {"mcp-proxy": 5, "session": 2}
    assert collector.gaps() == []


async def test_a_function_of_another_name_keeps_its_entry_around_the_call(collector):
    @bitexact.record_tool
    async def assess(claim):
        return str(await session.call_tool("lookup", {"claim": claim}))

    with bitexact.run("r"):
        async with wrap_session(Client(claims_server())) as session:
            await assess("1")
    inner, outer = collector.events("tool_call")
    assert (inner["within"], outer["meta"]["tool"]) == (outer["frame"], "assess")
