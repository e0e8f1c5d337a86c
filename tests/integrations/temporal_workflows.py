"""A workflow in the same module as BitExact's imports, which Temporal's sandbox imports again."""

from datetime import timedelta

from temporalio import activity, workflow
from temporalio.common import RetryPolicy

import bitexact
from bitexact import temporal_run


@bitexact.record_tool
def score(attempt):
    if attempt == 1:
        raise ConnectionError("the bureau is down")
    return 712


@activity.defn
async def decide() -> int:
    async with temporal_run(workflow="lending", principal="svc:loans", input={"amount": 5}):
        return score(activity.info().attempt)


@activity.defn
def notify() -> str:
    with temporal_run(workflow_instance="application-7") as run:
        score(2)
        return run.id


@workflow.defn
class Loan:
    @workflow.run
    async def run(self) -> list:
        options = {
            "start_to_close_timeout": timedelta(seconds=60),
            "retry_policy": RetryPolicy(timedelta(milliseconds=1), maximum_attempts=2),
        }
        return [
            await workflow.execute_activity(decide, **options),
            await workflow.execute_activity(notify, activity_id="the same id", **options),
            await workflow.execute_activity(notify, activity_id="the same id", **options),
            await workflow.execute_local_activity(notify, **options),
        ]
