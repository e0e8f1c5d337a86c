"""Replays and forks of MCP calls, with the real client and the real server."""

import asyncio
import json
import subprocess
import sys
from datetime import date
from pathlib import Path
from threading import Thread
from time import time_ns

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.server.mcpserver import MCPServer
from mcp_types import CallToolResult, InputRequiredResult

import bitexact
from bitexact._replay import mcp_session
from bitexact.mcp import wrap_session
from bitexact_cli.replay.forking import ForkPlayer
from bitexact_cli.replay.player import Terms
from bitexact_cli.replay.report import describe
from tests.integrations.mcp_capture.rig import SERVER, approve, http_server
from tests.integrations.mcp_capture.server import claims_server
from tests.integrations.mcp_capture.test_session import report
from tests.mcp_proxy.rig import http_proxy
from tests.support.deployment import bitexact as cli
from tests.support.waiting import LIMIT_S

pytestmark = pytest.mark.slow

OLD_MCP = Path(sys.prefix).with_name(".venv-crewai") / "bin" / "python"


class Tap:
    """Starts the server behind a proxy, and keeps what reaches it."""

    def __init__(self, log):
        self._log = log

    def __call__(self, *options):
        self._log.write_text("")
        server = ["sh", "-c", 'tee -a "$0" | "$@"', str(self._log), *SERVER]
        arguments = ["mcp-proxy", *map(str, options), "--", *server]
        env = bitexact.mcp.proxy_env()
        return StdioServerParameters(command="bitexact", args=arguments, env=env)

    @property
    def calls(self):
        messages = [json.loads(line) for line in self._log.read_text().splitlines()]
        assert messages, "the handshake goes to the server"
        return [m["params"].get("arguments") for m in messages if m.get("method") == "tools/call"]


@pytest.fixture
def tap(tmp_path):
    return Tap(tmp_path / "requests")


def no_tools():
    return MCPServer("empty", log_level="CRITICAL")


def agent_of(work, server, *, wrapped=True):
    async def connected():
        async with Client(server(), elicitation_callback=approve) as client:
            return await work(wrap_session(client) if wrapped else client)

    return lambda _run: asyncio.run(connected())


async def outcome(call):
    try:
        return await call
    except MCPError as error:
        return type(error), error.code, error.message, error.data
    except (RuntimeError, TimeoutError, bitexact.ReplayError) as error:
        return type(error)


async def every_ending(client):
    return [
        await outcome(call)
        for call in (
            client.call_tool("lookup", {"claim": "881"}),
            client.call_tool("lookup", {"claim": date(2026, 1, 2)}),
            client.call_tool("broken"),
            client.call_tool("denied"),
            client.call_tool("pay", {"claim": "1"}),
            client.call_tool("hangs", {}, 0.3),
        )
    ] + [await outcome(asyncio.wait_for(client.call_tool("hangs"), 0.3))]


def assert_same(live, again):
    assert (live.error, again.error) == (None, None)
    assert not again.findings, describe(again.outcome)
    assert again.result == live.result


def test_the_wrapper_serves_its_own_entries(studio):
    live = studio.record(agent_of(every_ending, claims_server))
    again = studio.replay(agent_of(every_ending, no_tools))
    assert_same(live, again)
    assert type(again.result[0]) is CallToolResult
    assert again.result[3] == (MCPError, -32001, "denied", {"policy": 7})
    assert again.result[4].content[0].text == "paid 1"


def test_the_proxys_entries_are_served_by_the_wrapper_and_by_the_proxy(studio, tap):
    live = studio.record(agent_of(every_ending, tap))
    assert {e["via"] for e in studio.events if e["kind"] == "tool_call"} == {"mcp-proxy"}
    assert len(tap.calls) == 8
    assert_same(live, studio.replay(agent_of(every_ending, no_tools)))
    assert_same(live, studio.replay(agent_of(every_ending, tap, wrapped=False)))
    assert tap.calls == []


@pytest.mark.parametrize("proxy", [True, False], ids=["proxy", "no proxy"])
def test_a_client_session_gets_each_round(studio, tap, proxy):
    async def rounds(client):
        session = wrap_session(client.session)
        asked = await session.call_tool("pay", {"claim": "2"}, allow_input_required=True)
        responses = {"ok": await approve(None, None)}
        paid = await session.call_tool("pay", {"claim": "2"}, input_responses=responses)
        return asked, paid, await outcome(session.call_tool("pay", {"claim": "3"}))

    live = studio.record(agent_of(rounds, tap if proxy else claims_server))
    again = studio.replay(agent_of(rounds, no_tools))
    assert_same(live, again)
    assert (type(again.result[0]), again.result[2]) == (InputRequiredResult, RuntimeError)


def test_a_miss_a_stray_and_a_fault_of_ours_never_reach_the_server(studio, monkeypatch):
    server, made = no_tools(), []

    @server.tool()
    def lookup(claim: str) -> str:
        made.append(claim)
        return claim

    def looking_up(claim):
        return agent_of(lambda client: client.call_tool("lookup", {"claim": claim}), lambda: server)

    def on_a_thread(_run):
        thread = Thread(target=lambda: results.append(outcome_of_a_stray()))
        thread.start()
        thread.join()

    def outcome_of_a_stray():
        return agent_of(lambda client: outcome(client.call_tool("lookup")), lambda: server)(None)

    results = []
    studio.record(looking_up("1"))
    assert studio.replay(looking_up("2")).causes == [("changed_call", 1)]
    assert studio.replay(on_a_thread).causes[0] == ("call_outside_run", None)
    assert results == [bitexact.ReplayError]
    studio.events[1]["fields"]["result"] = {"content": 7}
    assert studio.replay(looking_up("1")).causes == [("unservable", 1)]
    monkeypatch.setattr(mcp_session, "ReplayedSessionCall", None)
    assert studio.replay(looking_up("1")).error
    assert made == ["1"]


@pytest.mark.parametrize("path", ["proxy", "wrapper", "both"])
def test_a_forwarding_function_and_its_report_replay_and_fork(studio, collector, tap, path):
    async def work(client):
        @bitexact.record_tool
        async def lookup(claim):
            return (await client.call_tool("lookup", {"claim": claim})).content[0].text.upper()

        found = []
        for claim in "aab":
            since_ns = time_ns()
            found.append(await lookup(claim))
            report("lookup", {"claim": claim}, since_ns)
        return found

    agent = agent_of(work, claims_server if path == "wrapper" else tap, wrapped=path != "proxy")
    live = studio.record(agent)
    assert live.result == ["FOUND A", "FOUND A", "FOUND B"]
    assert_same(live, studio.replay(agent))
    assert path == "wrapper" or tap.calls == []

    assert_same(live, studio.play(ForkPlayer(studio.recorded, Terms(), 2, "child"), agent))
    made = [e for e in collector.events("tool_call") if e["run"] == "child"]
    assert [e["fields"]["args"]["claim"] for e in made] == ["a", "b"]
    assert {e["via"] for e in made} == {"sdk-python" if path == "wrapper" else "mcp-proxy"}
    assert path == "wrapper" or tap.calls == [{"claim": "a"}, {"claim": "b"}]
    assert collector.gaps() == []


def test_a_pack_is_replayed_to_a_client_without_the_sdk(tap, tmp_path):
    pack = tmp_path / "claim.zip"
    with bitexact.run("claim"):
        live = agent_of(every_ending, tap, wrapped=False)(None)
    cli("export", "claim", "-o", pack)

    async def on_stdio():
        with (tmp_path / "stderr").open("w") as log:
            transport = stdio_client(tap("--replay", pack), log)
            async with Client(transport, elicitation_callback=approve) as client:
                return await every_ending(client)

    assert asyncio.run(on_stdio()) == live
    assert "claim: same (8 of 8" in (tmp_path / "stderr").read_text()
    assert tap.calls == []

    with (
        http_server() as upstream,
        http_proxy(upstream, "--replay", pack, says="claim: same") as proxy,
    ):
        assert agent_of(every_ending, lambda: proxy.url, wrapped=False)(None) == live


OLD_AGENT = """
import asyncio, sys, bitexact
from mcp import McpError
from mcp.server.fastmcp import FastMCP
from mcp.shared.memory import create_connected_server_and_client_session as connected
from mcp.types import ElicitRequestURLParams
from mcp.shared.exceptions import UrlElicitationRequiredError

server = FastMCP("claims", log_level="CRITICAL")

@server.tool()
def lookup(claim: str) -> str:
    print("the server is asked", file=sys.stderr)
    if not claim:
        step = ElicitRequestURLParams(message="Sign in", url="https://a.test", elicitationId="1")
        raise UrlElicitationRequiredError([step])
    return claim

async def main():
    async with bitexact.run("old"), connected(server) as client:
        session = bitexact.mcp.wrap_session(client)
        print(repr(await session.call_tool("lookup", {"claim": "1"})))
        try:
            await session.call_tool("lookup", {"claim": ""})
        except McpError as error:
            print(type(error), error.error)

asyncio.run(main())
"""


@pytest.mark.skipif(not OLD_MCP.exists(), reason="`make frameworks` installs mcp 1.x")
def test_the_wrapper_replays_on_mcp_1():
    command = [OLD_MCP, "-c", OLD_AGENT]
    live = subprocess.run(command, capture_output=True, text=True, check=True, timeout=LIMIT_S)
    again = cli("replay", "old", "--", *command)
    assert again.stdout == live.stdout
    assert "McpError'> code=-32042" in again.stdout
    assert ("is asked" in live.stderr, "is asked" in again.stderr) == (True, False)
