"""A tool loop on the plain Anthropic client, with streamed replies."""

from typing import Any

from anthropic import Anthropic

import bitexact
from bench.agents.capture import Capture
from bench.agents.lending import QUESTION, SCHEMA, credit_score, instructions
from bench.agents.tracing import traced


def decide(capture: Capture) -> str:
    with bitexact.run(capture.run_id, workflow="lending") as run, traced(capture, run):
        client = Anthropic(
            base_url=capture.model_url(run), default_headers=capture.model_headers(run)
        )
        if capture.uses("wrap_anthropic"):
            client = bitexact.wrap_anthropic(client)
        tool = capture.tool(credit_score)
        messages: list[Any] = [{"role": "user", "content": QUESTION}]
        while True:
            with client.messages.stream(
                model="claude-lender",
                max_tokens=1024,
                system=instructions(),
                messages=messages,
                tools=[{"name": "credit_score", "input_schema": SCHEMA}],
            ) as stream:
                reply = stream.get_final_message()
            results = [
                {"type": "tool_result", "tool_use_id": block.id, "content": tool(**block.input)}
                for block in reply.content
                if block.type == "tool_use"
            ]
            if not results:
                return "".join(block.text for block in reply.content if block.type == "text")
            messages.append({"role": "assistant", "content": reply.content})
            messages.append({"role": "user", "content": results})
