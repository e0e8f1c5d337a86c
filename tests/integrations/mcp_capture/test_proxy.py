"""`bitexact mcp-proxy` between the real client and the real server."""

import asyncio
import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from mcp import Client, MCPError

import bitexact
from tests.integrations.mcp_capture.rig import (
    SERVER,
    RememberedEvents,
    approve,
    cancel_a_call,
    http_server,
    through_the_proxy,
)
from tests.mcp_proxy.rig import PROXY, arrived, http_proxy, text_of
from tests.support.deployment import bitexact as cli
from tests.support.vectors import ROOT
from tests.support.waiting import LIMIT_S

pytestmark = pytest.mark.slow

MODERN = "2026-07-28"
REVISIONS = [MODERN, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]


def client_at(revision, server, monkeypatch):
    if revision != MODERN:
        monkeypatch.setattr("mcp.client.session.LATEST_HANDSHAKE_VERSION", revision)
    mode = "auto" if revision == MODERN else "legacy"
    return Client(server, mode=mode, elicitation_callback=approve)


async def three_outcomes(client, **options):
    found = await client.call_tool("lookup", {"claim": "881"}, **options)
    assert found.content[0].text == "found 881"
    assert (await client.call_tool("broken", **options)).is_error
    with pytest.raises(MCPError, match="denied"):
        await client.call_tool("denied", **options)
    return found


def check_three_outcomes(events, found, revision, transport):
    assert [event["meta"]["status"] for event in events] == ["ok", "error", "error"]
    wire_form = found.model_dump(mode="json", by_alias=True, exclude_unset=True)
    assert events[0]["fields"] == {"args": {"claim": "881"}, "result": wire_form}
    assert events[1]["fields"]["result"]["isError"] is True
    error = {"type": "MCPError", "code": -32001, "message": "denied", "data": {"policy": 7}}
    assert events[2]["fields"]["error"] == error
    blocks = [event["meta"]["mcp"] for event in events]
    assert {(b["server"], b["protocol_version"], b["transport"]) for b in blocks} == {
        ("claims", revision, transport)
    }
    assert len({block["request_id"] for block in blocks}) == 3


@pytest.mark.parametrize("revision", REVISIONS)
async def test_every_revision_on_stdio(collector, monkeypatch, revision):
    with bitexact.run("r"):
        async with client_at(revision, through_the_proxy(), monkeypatch) as client:
            found = await three_outcomes(client)
    check_three_outcomes(collector.events("tool_call"), found, revision, "stdio")
    assert collector.gaps() == []


@pytest.mark.parametrize("json_response", [False, True])
async def test_every_revision_on_http(collector, monkeypatch, json_response):
    methods = []
    with http_server(methods, json_response=json_response) as url, http_proxy(url) as proxy:
        for count, revision in enumerate(REVISIONS, 1):
            with bitexact.run("r") as run:
                async with client_at(revision, f"{proxy.url}/mcp", monkeypatch) as client:
                    found = await three_outcomes(client, meta=bitexact.mcp.client_meta())
            events = arrived(collector, 3 * count)[-3:]
            check_three_outcomes(events, found, revision, "streamable-http")
            assert {f"{event['run']}/{event['exec']}" for event in events} == {run.ref}
    sessions = [event["meta"]["mcp"].get("session") for event in collector.events("tool_call")]
    assert sessions[:3] == [None] * 3
    assert len(set(sessions)) == len(REVISIONS)
    assert (methods.count("GET"), methods.count("DELETE")) == (4, 4)
    assert collector.gaps() == []


@pytest.fixture(params=["stdio", "http"])
def proxied(request, collector):
    """The way to the server, from inside a run that has granted the proxy."""
    with bitexact.run("r") as run:
        if request.param == "stdio":
            yield through_the_proxy()
        else:
            env = bitexact.mcp.proxy_env()
            with http_server() as url, http_proxy(url, "--run-id", run.ref, env=env) as proxy:
                yield proxy.url


async def test_a_new_era_call_has_an_entry_a_round_and_may_be_cancelled(collector, proxied):
    async with Client(proxied, elicitation_callback=approve) as client:
        await client.call_tool("pay", {"claim": "881"})
        await cancel_a_call(client)
        asked, paid, cancelled = await asyncio.to_thread(arrived, collector, 3)
    assert (asked["meta"]["status"], asked["meta"]["input_required"]) == ("ok", True)
    assert "ok" in asked["fields"]["result"]["inputRequests"]
    assert (paid["meta"]["continued"], text_of(paid)) == (True, "paid 881")
    assert paid["fields"]["input_responses"]["ok"]["content"] == {"approved": True}
    assert cancelled["meta"]["unanswered"] == "cancelled"
    assert collector.gaps() == []


async def test_an_old_era_call_may_ask_back_and_be_cancelled(collector, proxied):
    async with Client(proxied, mode="legacy", elicitation_callback=approve) as client:
        for _ in range(3):  # Both sides count their requests, so their ids cross.
            await asyncio.gather(*(client.call_tool("asks_back") for _ in range(3)))
        await cancel_a_call(client)
        *answered, cancelled = await asyncio.to_thread(arrived, collector, 10)
    assert {text_of(event) for event in answered} == {"accept"}
    assert cancelled["meta"]["unanswered"] == "cancelled"
    assert collector.gaps() == []


async def test_a_server_that_dies_leaves_one_entry_before_the_client_knows(collector):
    with bitexact.run("r"):
        async with Client(through_the_proxy()) as client:
            with pytest.raises(MCPError):
                await bitexact.mcp.wrap_session(client).call_tool("dies")
            assert collector.only("tool_call")["meta"]["unanswered"] == "server_left"
    assert collector.gaps() == []


async def test_an_answer_on_a_resumed_stream_is_its_call_s(collector):
    methods = []
    resumable = http_server(methods, event_store=RememberedEvents(), retry_interval=10)
    with bitexact.run("r") as run, resumable as url, http_proxy(url, "--run-id", run.ref) as proxy:
        async with Client(proxy.url, mode="legacy") as client:
            assert (await client.call_tool("resumes")).content[0].text == "resumed"
    assert methods.count("GET") == 2
    assert text_of(collector.only("tool_call")) == "resumed"


OLD_CLIENT = """
    import asyncio, json, sys, bitexact
    from mcp import ClientSession, McpError, StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    (command, *arguments), proxy_url, server_url = json.loads(sys.argv[1])

    async def calls(transport, wrap, **options):
        async with transport as (read, write, *_), ClientSession(read, write) as session:
            await session.initialize()
            await wrap(session).call_tool("lookup", {"claim": "881"}, **options)
            try:
                await wrap(session).call_tool("denied", **options)
            except McpError:
                pass

    with bitexact.run("r"):
        env, meta = bitexact.mcp.proxy_env(), bitexact.mcp.client_meta()
        stdio = stdio_client(StdioServerParameters(command=command, args=arguments, env=env))
        asyncio.run(calls(stdio, bitexact.mcp.wrap_session))
        asyncio.run(calls(streamable_http_client(proxy_url), lambda s: s, meta=meta))
        asyncio.run(calls(streamable_http_client(server_url), bitexact.mcp.wrap_session))
    assert bitexact.flush(30) == 0
"""


def test_the_client_of_mcp_1(collector):
    with http_server() as url, http_proxy(f"{url}/") as proxy:  # The server redirects from there.
        ways = json.dumps([[*PROXY, "--", *SERVER], proxy.url, url])
        python = ROOT / ".venv-crewai" / "bin" / "python"
        subprocess.run(
            [python, "-c", textwrap.dedent(OLD_CLIENT), ways], check=True, timeout=LIMIT_S
        )
    by_path = {}
    for event in arrived(collector, 6):
        by_path.setdefault(event["meta"].get("mcp", {}).get("transport"), []).append(event)
    assert by_path.keys() == {"stdio", "streamable-http", None}
    for found, denied in by_path.values():
        assert found["fields"] == by_path["stdio"][0]["fields"]
        assert denied["fields"]["error"]["data"] == {"policy": 7}
    assert by_path["stdio"][0]["meta"]["mcp"]["protocol_version"] == "2025-11-25"


def test_the_page_s_examples_reach_a_store_and_verify(tmp_path):
    page = (ROOT / "docs" / "integrations" / "mcp.md").read_text()
    examples = [block[6:] for block in page.split("```")[1::2] if block.startswith("python")]
    (tmp_path / "server.py").write_text(Path(SERVER[1]).read_text())
    prelude = "import asyncio, sys, bitexact\nfrom mcp import Client\n"
    body = textwrap.indent("".join(examples), "    ")
    program = f"{prelude}async def main():\n{body}\nasyncio.run(main())"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=LIMIT_S)

    runs = [run["run_id"] for run in json.loads(cli("list", "--json").stdout)["runs"]]
    assert len(runs) == len(examples) == 2
    for name in runs:
        assert cli("verify", name, "--require-sealed").stdout.startswith("verified")
        assert cli("show", name).stdout.count("tool_call") == 1
