"""A Claude Agent SDK agent. The model calls come from the CLI that the SDK starts."""

from typing import Any

from claude_agent_sdk import (
    ClaudeAgentOptions,
    ClaudeSDKClient,
    PermissionResultAllow,
    create_sdk_mcp_server,
    tool,
)

import bitexact
from bench.agents.capture import Capture
from bench.agents.lending import QUESTION, SCHEMA, credit_score, instructions, note_verdict
from bitexact import claude_agent


async def decide(capture: Capture) -> str:
    async def look_up(arguments: dict[str, Any]) -> dict[str, Any]:
        return {"content": [{"type": "text", "text": capture.tool(credit_score)(**arguments)}]}

    bureau = create_sdk_mcp_server(
        "bureau", tools=[tool("credit_score", credit_score.__doc__, SCHEMA)(look_up)]
    )
    with bitexact.run(capture.run_id, workflow="lending") as run:
        headers = [f"{name}: {value}" for name, value in capture.model_headers(run).items()]
        is_gate_recorded = capture.uses("wrap_can_use_tool")
        options = ClaudeAgentOptions(
            system_prompt=instructions(),
            tools=[],
            mcp_servers={"bureau": bureau},
            setting_sources=[],
            permission_mode="default",
            can_use_tool=claude_agent.wrap_can_use_tool(_allow) if is_gate_recorded else _allow,
            hooks=claude_agent.hooks() if capture.uses("hooks") else None,
            env={
                "ANTHROPIC_BASE_URL": capture.model_url(run),
                "ANTHROPIC_CUSTOM_HEADERS": "\n".join(headers),
                "ENABLE_TOOL_SEARCH": "false",  # One tool needs no search.
            },
        )
        async with ClaudeSDKClient(options=options) as client:
            await client.query(QUESTION)
            messages = [message async for message in client.receive_response()]
        return str(messages[-1].result)


async def _allow(name: str, arguments: dict[str, Any], context: object) -> Any:
    note_verdict("pass")
    return PermissionResultAllow()
