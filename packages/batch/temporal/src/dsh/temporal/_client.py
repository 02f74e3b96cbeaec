"""The side of `dsh batch`: it submits the pending trials, and reads their ends from the history."""

import asyncio
import tempfile
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import msgspec
from temporalio.api.enums.v1 import EventType, TaskQueueType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from dsh.batch import Batch, Result, Sources, Trial, cache_folder, failure, is_url, remove_tree
from dsh.core import DshError, write_whole

from ._attempt import RESULT
from ._connect import reported
from ._store import Store
from ._submission import Submission
from ._workflow import UNFIT, BatchWorkflow, Order, page_size

_LOOK_SECONDS = 5


class Submitter:
    def __init__(self, client: Client, store: Store, queue: str, batch: Batch, trust: bool) -> None:
        self._client = client
        self._store = store
        self._queue = queue
        self._batch = batch
        self._trust = trust
        self._open = batch.folder / ".submission"  # the number of one that may still be running

    async def run(self, concurrency: int, heartbeat_seconds: float) -> None:
        with reported():
            try:
                await self._look_for_workers()
                if submission := self._unfinished():
                    await self._follow(submission)
                if any(self._batch.pending()):
                    await self._follow(await self._submit(concurrency, heartbeat_seconds))
            except asyncio.CancelledError:
                if submission := self._unfinished():
                    with suppress(RPCError):  # it stays open, so the next command follows it
                        handle = self._client.get_workflow_handle(self._id(submission))
                        await handle.terminate(reason="Ctrl-C", rpc_timeout=timedelta(seconds=10))
                        self._open.unlink()
                raise
        if any(self._batch.pending()):
            raise DshError("the workflow was stopped from elsewhere. The same command goes on.")

    def _unfinished(self) -> Submission | None:
        if not self._open.exists():
            return None
        return Submission(self._store, self._batch.plan.id, int(self._open.read_text()))

    def _id(self, submission: Submission) -> str:
        return f"dsh-batch-{self._batch.plan.id}-{submission.number}"

    async def _look_for_workers(self) -> None:
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=self._queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        if not (await self._client.workflow_service.describe_task_queue(request)).pollers:
            self._batch.notify(
                f"no worker serves the queue {self._queue!r} yet. Start one with `dsh worker`."
            )

    async def _submit(self, concurrency: int, heartbeat_seconds: float) -> Submission:
        batch = self._batch
        submission = await asyncio.to_thread(Submission.next, self._store, batch.plan.id)
        folder = cache_folder(f"{batch.plan.id}-uploads")
        try:
            async with batch.sources(folder, self._trust) as sources:
                batch.begin()
                await self._upload(sources, submission.sources)
        finally:
            remove_tree(folder)
        count = await asyncio.to_thread(submission.write, batch.plan, batch.pending())
        write_whole(self._open, b"%d" % submission.number)
        page = page_size(concurrency)
        order = Order(batch.plan.id, submission.number, count, concurrency, heartbeat_seconds, page)
        await self._client.start_workflow(
            BatchWorkflow.run, order, id=self._id(submission), task_queue=self._queue
        )
        return submission

    async def _upload(self, sources: Sources, store: Store) -> None:
        """Workers fetch git URLs themselves, with their own logins."""
        stored = set(await asyncio.to_thread(store.names))
        for trial in self._batch.pending():
            name = f"{Sources.name(task := trial.task)}.tar"
            if task.workspace and not is_url(task.workspace) and name not in stored:
                try:
                    async with sources.frozen(task) as source:
                        paths = {it.name: it for it in source.folder.parent.iterdir()}
                        await asyncio.to_thread(store.pack, name, paths)
                except (DshError, OSError) as error:
                    self._batch.record(failure(trial, str(error)))
                else:
                    stored.add(name)

    async def _follow(self, submission: Submission) -> None:
        """To its end, page by page. What Temporal has forgotten is submitted again."""
        watching = asyncio.create_task(self._report_unfit_workers(submission))
        try:
            described = await self._client.get_workflow_handle(self._id(submission)).describe()
            run_id = described.raw_description.workflow_execution_info.first_run_id
            run_id = run_id or described.run_id
            while run_id:
                handle = self._client.get_workflow_handle(self._id(submission), run_id=run_id)
                scheduled: dict[int, int] = {}
                async for event in handle.fetch_history_events(wait_new_event=True):
                    await self._take(submission, event, scheduled)
                    moved = event.workflow_execution_continued_as_new_event_attributes
                    run_id = moved.new_execution_run_id
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            with suppress(RPCError):  # only an early page may be gone
                await self._client.get_workflow_handle(self._id(submission)).terminate()
        finally:
            watching.cancel()
        self._open.unlink()

    async def _report_unfit_workers(self, submission: Submission) -> None:
        """Retries are not in the history, and without a fit worker they never end."""
        handle, told = self._client.get_workflow_handle(self._id(submission)), False
        while not told:
            await asyncio.sleep(_LOOK_SECONDS)
            with suppress(RPCError):
                pending = (await handle.describe()).raw_description.pending_activities
                told = any(it.last_failure.application_failure_info.type == UNFIT for it in pending)
        self._batch.notify(
            "a worker cannot run this batch, and its output says why. The tasks wait for one "
            "that can."
        )

    async def _take(
        self, submission: Submission, event: HistoryEvent, scheduled: dict[int, int]
    ) -> None:
        match event.event_type:
            case EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
                index = event.activity_task_scheduled_event_attributes.activity_id
                scheduled[event.event_id] = int(index)
                return
            case EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
                ended = event.activity_task_completed_event_attributes
                (name,), why = await self._client.data_converter.decode(ended.result.payloads), ""
            case EventType.EVENT_TYPE_ACTIVITY_TASK_FAILED:
                ended = event.activity_task_failed_event_attributes
                name, why = "", ended.failure.message
            case _:
                return
        trial = await asyncio.to_thread(submission.trial, scheduled.pop(ended.scheduled_event_id))
        if self._batch.has_result(trial):
            return
        if name:
            self._batch.record(await asyncio.to_thread(self._download, submission, trial, name))
        else:
            self._batch.record(failure(trial, why))

    def _download(self, submission: Submission, trial: Trial, name: str) -> Result:
        remove_tree(folder := self._batch.folder_of(trial))
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            submission.files_of(trial).unpack(name, Path(scratch))
            Path(scratch, "out").rename(folder)
            return msgspec.json.decode(Path(scratch, RESULT).read_bytes(), type=Result)
