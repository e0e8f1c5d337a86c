"""A tool loop on the plain OpenAI client. The MCP, Temporal and Auditant agents borrow it."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from openai import AsyncOpenAI
from openai.types.chat import ChatCompletionFunctionToolParam

import bitexact
from bench.agents.capture import Capture
from bench.agents.lending import QUESTION, SCHEMA, credit_score, instructions

CallTool = Callable[[str, dict[str, Any]], Awaitable[str]]

_TOOL: ChatCompletionFunctionToolParam = {
    "type": "function",
    "function": {"name": "credit_score", "parameters": SCHEMA},
}


async def decide(capture: Capture) -> str:
    with bitexact.run(capture.run_id, workflow="lending") as run:
        return await converse(client_for(capture, run), local_tools(capture))


def client_for(capture: Capture, run: bitexact.Run) -> AsyncOpenAI:
    client = AsyncOpenAI(
        base_url=f"{capture.model_url(run)}/v1", default_headers=capture.model_headers(run)
    )
    return bitexact.wrap_openai(client) if capture.uses("wrap_openai") else client


def local_tools(capture: Capture) -> CallTool:
    tools = {"credit_score": capture.tool(credit_score)}

    async def call_tool(name: str, arguments: dict[str, Any]) -> str:
        return str(tools[name](**arguments))

    return call_tool


async def converse(client: AsyncOpenAI, call_tool: CallTool) -> str:
    messages: list[Any] = [
        {"role": "system", "content": instructions()},
        {"role": "user", "content": QUESTION},
    ]
    while True:
        reply = await client.chat.completions.create(
            model="gpt-4o", messages=messages, tools=[_TOOL]
        )
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content or ""
        messages.append(message)
        for call in message.tool_calls:
            assert call.type == "function"
            result = await call_tool(call.function.name, json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
