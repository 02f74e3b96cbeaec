"""The side of `dsh worker`. It has the keys, and reads only the store that it was started with."""

import asyncio
import os
import sys
import tempfile
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path

from msgspec.structs import replace
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from dsh.batch import Bench, Sources, Task, Trial, cache_folder, is_url, lock_folder, remove_tree
from dsh.core import DshError, explain, printable

from ._attempt import MOST_ATTEMPTS, Attempt
from ._store import Store
from ._submission import Submission
from ._workflow import ACTIVITY, UNFIT, BatchWorkflow, Ticket

_PAUSE_SECONDS = 1.0  # between looks at the rate limits that other workers have met


def _note(text: str) -> None:
    print(f"dsh: {printable(text)}", file=sys.stderr, flush=True)


class _StoredSources(Sources):
    def __init__(self, folder: Path, store: Store) -> None:
        super().__init__(folder, lambda real: False)
        self._store = store

    async def fetch(self, task: Task, target: Path) -> str:
        if not task.workspace or is_url(task.workspace):
            return await super().fetch(task, target)
        await asyncio.to_thread(self._store.unpack, f"{self.name(task)}.tar", target.parent)
        return (target.parent / "commit").read_text()


class _Job:
    """A submission on this worker: its Hosts, and the trials that run on them."""

    def __init__(self, submission: Submission, folder: Path, trust: bool) -> None:
        self.submission = submission
        self.folder = folder
        self.users = 0
        self.running: dict[int, asyncio.Task[object]] = {}
        self._trust = trust
        self._bench: Bench | None = None
        self._starting = asyncio.Lock()
        self._stack = AsyncExitStack()

    async def bench(self) -> Bench:
        async with self._starting:
            if self._bench is None:
                plan = await asyncio.to_thread(self.submission.plan, self.folder / "variants")
                sources = _StoredSources(self.folder / "sources", self.submission.sources)
                bench = Bench(plan, self.folder, sources, _note, self._trust)
                self._bench = await self._stack.enter_async_context(bench)
                self._stack.callback(asyncio.create_task(self._share_pauses(bench)).cancel)
            return self._bench

    async def close(self) -> None:
        await self._stack.aclose()
        await asyncio.to_thread(remove_tree, self.folder)

    async def _share_pauses(self, bench: Bench) -> None:
        store = self.submission.batch

        def exchange(own: dict[str, float]) -> dict[str, float]:
            shared: dict[str, float] = {}
            with suppress(DshError):  # there is none until a limit is met
                shared = store.read("pauses.json", dict[str, float])
            if news := {name: it for name, it in own.items() if it > shared.get(name, 0)}:
                with suppress(DshError):  # a broken store shows when a result is written
                    store.write("pauses.json", shared | news)
            return shared

        while True:
            if self.users:
                shared = await asyncio.to_thread(exchange, bench.throttle.pauses)
                for provider, until in shared.items():
                    bench.throttle.pause(provider, until)
            await asyncio.sleep(_PAUSE_SECONDS)


class _Trials:
    def __init__(self, store: Store, folder: Path, interval: float, trust: bool) -> None:
        self._store = store
        self._folder = folder
        self._interval = interval
        self._trust = trust
        self._jobs: dict[tuple[str, int], _Job] = {}

    @activity.defn(name=ACTIVITY)
    async def run(self, ticket: Ticket) -> str:
        """Gives the name of the result in the store."""
        beating = asyncio.create_task(_beat())
        try:
            async with self._job(ticket) as job:
                return await self._attempt(job, ticket.index)
        except ApplicationError:
            raise
        except Exception as error:
            _note(explain(error))
            # The cause may quote a setting or the store's address, so it stays out of the history.
            raise ApplicationError("a worker could not run it.", type=UNFIT) from None
        finally:
            beating.cancel()

    async def close(self) -> None:
        for job in self._jobs.values():
            await job.close()

    @asynccontextmanager
    async def _job(self, ticket: Ticket) -> AsyncGenerator[_Job]:
        idle: list[_Job] = []
        if (key := (ticket.batch, ticket.submission)) not in self._jobs:
            idle = [self._jobs.pop(it) for it, job in list(self._jobs.items()) if not job.users]
            submission = Submission(self._store, *key)
            folder = Path(tempfile.mkdtemp(dir=self._folder))
            self._jobs[key] = _Job(submission, folder, self._trust)
        job, own = self._jobs[key], asyncio.current_task()
        job.users += 1
        try:
            for other in idle:
                await other.close()
            while earlier := job.running.get(ticket.index):  # given up on, though it is still here
                earlier.cancel()
                await asyncio.wait([earlier])
            if own:
                job.running[ticket.index] = own
            yield job
        finally:
            job.users -= 1
            if job.running.get(ticket.index) is own:
                del job.running[ticket.index]

    async def _attempt(self, job: _Job, index: int) -> str:
        bench = await job.bench()
        trial: Trial = await asyncio.to_thread(job.submission.trial, index)
        label = f"{trial.task.id} ({trial.variant}, repeat {trial.repeat})"
        folder = Path(tempfile.mkdtemp(dir=job.folder))
        order = (job.submission.number, activity.info().attempt)
        attempt = Attempt(job.submission.files_of(trial), order, folder, self._interval, _note)
        try:
            if not await asyncio.to_thread(attempt.admit):
                why = f"{MOST_ATTEMPTS} attempts were lost. The workers' output says why."
                raise ApplicationError(why, non_retryable=True)
            if finished := await asyncio.to_thread(attempt.take_over):
                return finished
            if attempt.commit and is_url(trial.task.workspace):  # its branch may have moved
                trial = replace(trial, task=replace(trial.task, revision=attempt.commit))
            _note(f"{label}: {'goes on from a checkpoint' if attempt.restored else 'begins'}")
            result = await bench.run(trial, attempt.out, attempt)
            name = await asyncio.to_thread(attempt.finish, result)
            _note(f"{label}: {result.status}")
            return name
        except asyncio.CancelledError:
            _note(f"{label}: stopped here")
            raise
        finally:
            await bench.clear(trial)
            await asyncio.to_thread(remove_tree, folder)


async def _beat() -> None:
    """A heartbeat's answer is also how the worker hears that it should stop."""
    timeout = activity.info().heartbeat_timeout
    while True:
        activity.heartbeat()
        await asyncio.sleep(min(timeout.total_seconds() / 4, 2) if timeout else 2)


def _own_folder() -> Path:
    """It also clears away the folders of workers that were killed."""
    top = cache_folder("workers")
    for old in top.glob("[!.]*"):
        with suppress(FileNotFoundError):
            if (lock := lock_folder(old)) is not None:
                remove_tree(old)
                os.close(lock)
    draft = Path(tempfile.mkdtemp(dir=top, prefix="."))
    lock_folder(draft)  # until the process ends
    return draft.rename(top / draft.name[1:])


async def serve(
    client: Client, store: Store, queue: str, concurrency: int, interval: float, trust: bool
) -> None:
    trials = _Trials(store, folder := _own_folder(), interval, trust)
    worker = Worker(
        client,
        task_queue=queue,
        workflows=[BatchWorkflow],
        activities=[trials.run],
        max_concurrent_activities=concurrency,
        # Each open poll of a frozen worker swallows a task until that times out.
        workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
        max_heartbeat_throttle_interval=timedelta(seconds=1),
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
    )
    running = asyncio.create_task(worker.run())
    _note(f"serving the queue {queue!r}, {concurrency} tasks at a time.")
    try:
        await asyncio.shield(running)
    except asyncio.CancelledError:
        await worker.shutdown()  # which cancels each trial, and waits for its last checkpoint
        raise
    except RuntimeError as error:
        raise DshError(f"the worker failed: {error.__cause__ or error}") from None
    finally:
        await trials.close()
        remove_tree(folder)
