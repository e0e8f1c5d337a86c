"""An agent that asks Auditant, at AUDITANT_ENDPOINT, before each tool call."""

import os
from typing import Any

import auditant

# Auditant would import this on a thread of its own, where OpenAI's client can meet it half-loaded.
import httpx  # noqa: F401

import bitexact
from bench.agents.capture import Capture
from bench.agents.openai_agent import client_for, converse, local_tools
from bitexact.auditant import wrap


async def decide(capture: Capture) -> str:
    engine = auditant.init(
        os.environ["AUDITANT_API_KEY"], capture.run_id, instrument=False, heartbeat=False
    )
    if capture.uses("auditant.wrap"):
        engine = wrap(engine)

    async def call_tool_if_allowed(name: str, arguments: dict[str, Any]) -> str:
        verdict = await engine.adecide({"action": name, "input": arguments})
        if verdict["effect"] != "allow":
            return "The policy forbids this."
        return await local_tools(capture)(name, arguments)

    try:
        with bitexact.run(capture.run_id, workflow="lending") as run:
            return await converse(client_for(capture, run), call_tool_if_allowed)
    finally:
        engine.shutdown()
