"""A CrewAI crew of one. It runs in `.venv-crewai`, since CrewAI needs older packages."""

from contextlib import nullcontext

from crewai import LLM, Agent, Crew, Task
from crewai.telemetry.tracing import telemetry_session
from crewai.tools import tool

import bitexact
from bench.agents.capture import Capture
from bench.agents.lending import QUESTION, credit_score, instructions
from bench.agents.tracing import span_processors


def decide(capture: Capture) -> str:
    with bitexact.run(capture.run_id, workflow="lending") as run:
        model = LLM(
            model="openai/gpt-4o",
            base_url=f"{capture.model_url(run)}/v1",
            default_headers=capture.model_headers(run),
        )
        lender = Agent(
            role="Lender",
            goal="Decide the loan",
            backstory=instructions(),
            llm=model,
            tools=[tool(capture.tool(credit_score))],
        )
        task = Task(description=QUESTION, expected_output="A decision", agent=lender)
        # CrewAI keeps its spans off the process's tracer provider, and gives them to a session.
        with (
            span_processors(capture, run) as (processors, resource),
            telemetry_session(run.id, "lending", processors=processors, resource=resource)
            if processors
            else nullcontext(),
        ):
            return str(Crew(agents=[lender], tasks=[task]).kickoff().raw)
