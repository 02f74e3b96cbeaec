"""The workflow. Its history holds only numbers and the names of files in the store."""

import asyncio
from dataclasses import dataclass, replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception

ACTIVITY = "dsh-trial"
UNFIT = "unfit-worker"  # the type of the failure of a worker that leaves the trial to others
# Workers limit the attempts, as Temporal would count those of unfit workers too.
_RETRY = RetryPolicy(maximum_interval=timedelta(seconds=10))
# A trial adds at most 6 events. Temporal warns of a history at 10,240, and ends it at 51,200.
_PAGE = 1500


def page_size(concurrency: int) -> int:
    """A page must drain before the next begins, so it holds several waves."""
    return max(_PAGE, 4 * concurrency)


@dataclass(frozen=True)
class Order:
    batch: str
    submission: int
    count: int
    concurrency: int
    heartbeat_seconds: float
    page: int
    first: int = 0


@dataclass(frozen=True)
class Ticket:
    batch: str
    submission: int
    index: int


@workflow.defn(name="dsh-batch", sandboxed=False)
class BatchWorkflow:
    @workflow.run
    async def run(self, order: Order) -> None:
        end = min(order.first + order.page, order.count)
        indexes = iter(range(order.first, end))

        async def work() -> None:
            for index in indexes:
                try:
                    await workflow.execute_activity(
                        ACTIVITY,
                        Ticket(order.batch, order.submission, index),
                        activity_id=str(index),
                        start_to_close_timeout=timedelta(days=30),  # budgets are the real limit
                        heartbeat_timeout=timedelta(seconds=order.heartbeat_seconds),
                        retry_policy=_RETRY,
                    )
                except ActivityError as error:  # the client finds a failure in the history
                    if is_cancelled_exception(error):
                        raise

        await asyncio.gather(*(work() for _ in range(order.concurrency)))
        if end < order.count:
            workflow.continue_as_new(replace(order, first=end))
