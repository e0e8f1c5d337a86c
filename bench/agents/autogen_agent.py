"""An AutoGen assistant. Its tool is synchronous, so AutoGen hands it to `run_in_executor`."""

from autogen_agentchat.agents import AssistantAgent
from autogen_core.tools import FunctionTool
from autogen_ext.models.openai import OpenAIChatCompletionClient

import bitexact
from bench.agents.capture import Capture
from bench.agents.lending import QUESTION, credit_score, instructions
from bench.agents.tracing import traced


async def decide(capture: Capture) -> str:
    with bitexact.run(capture.run_id, workflow="lending") as run, traced(capture, run):
        model = OpenAIChatCompletionClient(
            model="gpt-4o",
            base_url=f"{capture.model_url(run)}/v1",
            default_headers=capture.model_headers(run),
        )
        tool = FunctionTool(capture.tool(credit_score), description=credit_score.__doc__)
        agent = AssistantAgent(
            "lender", model, tools=[tool], system_message=instructions(), max_tool_iterations=2
        )
        result = await agent.run(task=QUESTION)
        return str(result.messages[-1].content)
