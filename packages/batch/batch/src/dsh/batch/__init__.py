"""Contract for runners of batches, and the work on one task that they all share.

A trial is one task, under one variant, in one repeat. A runner decides where and when trials run;
a `Bench` runs them.
"""

from typing import Protocol

from dsh.core import service

from ._batch import Batch
from ._bench import Bench
from ._folders import cache_folder, lock_folder, remove_tree
from ._page import page, text
from ._sources import Sources, is_url
from ._tasks import read_tasks
from ._trial import Checkpoints, failure
from ._values import FORMAT, Plan, Result, Status, Task, Trial, Variant
from ._variants import variant_files, variant_of

__all__ = [
    "FORMAT",
    "Batch",
    "Bench",
    "Checkpoints",
    "Plan",
    "Result",
    "Runner",
    "Sources",
    "Status",
    "Task",
    "Trial",
    "Variant",
    "cache_folder",
    "failure",
    "is_url",
    "lock_folder",
    "page",
    "read_tasks",
    "remove_tree",
    "text",
    "variant_files",
    "variant_of",
]


@service("batch-runner")
class Runner(Protocol):
    """`--engine NAME` mounts the plugin `runner-NAME`."""

    async def run(self, batch: Batch, concurrency: int) -> None:
        """Record a result for each pending trial, with its files in `batch.folder_of(trial)`.

        A cancel stops the trials so that the next call continues them.
        """
        ...

    async def serve(self, concurrency: int) -> None:
        """Run trials for other machines, until cancelled."""
        ...
