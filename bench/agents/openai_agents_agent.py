"""An OpenAI Agents SDK agent, whose tool is held until a person approves it."""

from agents import Agent, Runner, function_tool, set_default_openai_client, set_trace_processors

import bitexact
from bench.agents.capture import Capture
from bench.agents.lending import QUESTION, credit_score, instructions, note_verdict
from bench.agents.openai_agent import client_for
from bitexact import openai_agents


async def decide(capture: Capture) -> str:
    set_trace_processors([])  # The default one uploads every trace to OpenAI.
    if capture.uses("processor"):
        openai_agents.processor()
    with bitexact.run(capture.run_id, workflow="lending") as run:
        set_default_openai_client(client_for(capture, run), use_for_tracing=False)
        tool = function_tool(capture.tool(credit_score), needs_approval=True)
        agent = Agent(name="lender", model="gpt-4o", instructions=instructions(), tools=[tool])
        result = await Runner.run(agent, QUESTION)
        state = result.to_state()
        for item in result.interruptions:
            note_verdict("held")
            if capture.uses("approve"):
                openai_agents.approve(state, item, actor="ops:7", reason="consent on file")
            else:
                state.approve(item)
            note_verdict("approve")
        return str((await Runner.run(agent, state)).final_output)
