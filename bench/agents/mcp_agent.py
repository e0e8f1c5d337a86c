"""An agent whose tool lives in an MCP server, in another process."""

import os
import sys
from typing import Any

from mcp import Client, StdioServerParameters

import bitexact.mcp
from bench.agents.capture import BITEXACT, Capture
from bench.agents.openai_agent import client_for, converse


async def decide(capture: Capture) -> str:
    with bitexact.run(capture.run_id, workflow="lending") as run:
        command, env = [sys.executable, "-m", "bench.agents.mcp_server"], dict(os.environ)
        if capture.uses("mcp-proxy"):
            command = [BITEXACT, "mcp-proxy", "--", *command]
            env |= bitexact.mcp.proxy_env()
        elif capture.uses("mcp-proxy --run-id"):
            command = [BITEXACT, "mcp-proxy", "--run-id", run.ref, "--", *command]
        server = StdioServerParameters(command=command[0], args=command[1:], env=env)
        async with Client(server) as client:
            session = bitexact.mcp.wrap_session(client) if capture.uses("wrap_session") else client

            async def call_tool(name: str, arguments: dict[str, Any]) -> str:
                result = await session.call_tool(name, arguments)
                return str(result.content[0].text)

            return await converse(client_for(capture, run), call_tool)
