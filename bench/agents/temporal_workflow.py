"""The workflow, in a module of its own: Temporal imports it again inside a sandbox."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy


@workflow.defn
class Loan:
    @workflow.run  # type: ignore[untyped-decorator]
    async def run(self) -> str:
        answer = await workflow.execute_activity(
            "assess",
            start_to_close_timeout=timedelta(minutes=2),
            retry_policy=RetryPolicy(maximum_attempts=1),
        )
        return str(answer)
