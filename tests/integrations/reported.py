"""What the tests of the adapters that report tool calls have in common."""

import json
import sys
from contextlib import contextmanager
from time import time_ns
from unittest import mock

import bitexact
from bitexact._context import ACTIVE
from bitexact._recording import Recording
from bitexact._sightings import PROXY
from tests.support.deployment import COMMANDS

_CLAIMS_SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("claims", log_level="CRITICAL")


@server.tool()
def lookup(claim: int) -> str:
    if claim < 0:
        raise LookupError("no such claim")
    return f"found {claim}"


server.run()
"""


@contextmanager
def broken_recording(collector):
    """Make every entry fail to be written. Gaps and observed tool calls take another way."""
    collector.expects_own_failures = True
    with mock.patch.object(Recording, "record", side_effect=OSError("broken on purpose")):
        yield


def note_proxied_call(name, **args):
    """Tell the run what an MCP proxy tells it of a call that the proxy has recorded."""
    ACTIVE.get()[0].sightings.saw_tool(PROXY, time_ns(), name, json.dumps(args).encode())


def proxied_server(scratch):
    """How to start a real MCP server with a `lookup` tool, behind a proxy for the active run."""
    script = scratch / "claims_server.py"
    script.write_text(_CLAIMS_SERVER)
    args = ["mcp-proxy", "--", sys.executable, str(script)]
    return {"command": str(COMMANDS / "bitexact"), "args": args, "env": bitexact.mcp.proxy_env()}


def tool_calls(collector):
    return [(event["via"], event["meta"]["tool"]) for event in collector.events("tool_call")]


def checks(collector):
    return [(e["meta"]["check"], e["meta"]["outcome"]) for e in collector.events("policy_check")]


def origin(event):
    return event["prov"], event["reported_by"], event["via"]
