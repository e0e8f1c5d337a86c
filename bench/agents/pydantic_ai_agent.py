"""A Pydantic AI agent on OpenAI's Responses API."""

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

import bitexact
from bench.agents.capture import Capture
from bench.agents.lending import QUESTION, credit_score, instructions
from bench.agents.openai_agent import client_for
from bench.agents.tracing import traced


async def decide(capture: Capture) -> str:
    Agent.instrument_all()
    with bitexact.run(capture.run_id, workflow="lending") as run, traced(capture, run):
        provider = OpenAIProvider(openai_client=client_for(capture, run))
        agent = Agent(
            OpenAIResponsesModel("gpt-4o", provider=provider),
            instructions=instructions(),
            tools=[capture.tool(credit_score)],
        )
        return str((await agent.run(QUESTION)).output)
