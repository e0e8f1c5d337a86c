"""A LlamaIndex function agent, which streams its model calls."""

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.tools import FunctionTool
from llama_index.llms.openai import OpenAI

import bitexact
from bench.agents.capture import Capture
from bench.agents.lending import QUESTION, credit_score, instructions
from bitexact import llamaindex


async def decide(capture: Capture) -> str:
    if capture.uses("instrument"):
        llamaindex.instrument()
    with bitexact.run(capture.run_id, workflow="lending") as run:
        model = OpenAI(
            model="gpt-4o",
            api_base=f"{capture.model_url(run)}/v1",
            default_headers=capture.model_headers(run),
            # A stream carries no token counts unless they are asked for.
            additional_kwargs={"stream_options": {"include_usage": True}},
        )
        tool = FunctionTool.from_defaults(capture.tool(credit_score))
        agent = FunctionAgent(llm=model, tools=[tool], system_prompt=instructions())
        return str(await agent.run(QUESTION))
