"""LangChain's agent, which is a LangGraph graph."""

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

import bitexact
from bench.agents.capture import Capture
from bench.agents.lending import QUESTION, credit_score, instructions
from bitexact.adapters import record_tools


def decide(capture: Capture) -> str:
    with bitexact.run(capture.run_id, workflow="lending") as run:
        model = ChatOpenAI(
            model="gpt-4o",
            base_url=f"{capture.model_url(run)}/v1",
            default_headers=capture.model_headers(run),
        )
        tools = [tool(capture.tool(credit_score))]
        if capture.uses("record_tools"):
            tools = record_tools(tools)
        callbacks = [bitexact.langchain_handler()] if capture.uses("langchain_handler") else []
        agent = create_agent(model, tools, system_prompt=instructions())
        state = agent.invoke({"messages": [("user", QUESTION)]}, config={"callbacks": callbacks})
        return str(state["messages"][-1].content)
