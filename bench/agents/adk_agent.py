"""A Google ADK agent on Gemini."""

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner

import bitexact
from bench.agents.capture import Capture
from bench.agents.lending import QUESTION, credit_score, instructions
from bench.agents.tracing import traced
from bitexact import adk


async def decide(capture: Capture) -> str:
    with bitexact.run(capture.run_id, workflow="lending") as run, traced(capture, run):
        agent = LlmAgent(
            name="lender",
            model=Gemini(model="gemini-2.5-flash", base_url=capture.model_url(run)),
            generate_content_config={"http_options": {"headers": capture.model_headers(run)}},
            instruction=instructions(),
            tools=[capture.tool(credit_score)],
        )
        plugins = [adk.plugin()] if capture.uses("plugin") else []
        runner = InMemoryRunner(app=App(name="lending", root_agent=agent, plugins=plugins))
        events = await runner.run_debug(QUESTION, quiet=True)
        return str(events[-1].content.parts[0].text)
