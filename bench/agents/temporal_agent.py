"""An agent inside a Temporal activity, on the server that TEMPORAL_ADDRESS names."""

import os

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

import bitexact
from bench.agents.capture import Capture
from bench.agents.openai_agent import client_for, converse, local_tools
from bench.agents.temporal_workflow import Loan


async def decide(capture: Capture) -> str:
    async def assess() -> str:
        with bitexact.temporal_run() as run:
            return await converse(client_for(capture, run), local_tools(capture))

    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    queue = capture.run_id
    async with Worker(
        client, task_queue=queue, workflows=[Loan], activities=[activity.defn(assess)]
    ):
        return str(await client.execute_workflow(Loan.run, id=capture.run_id, task_queue=queue))
