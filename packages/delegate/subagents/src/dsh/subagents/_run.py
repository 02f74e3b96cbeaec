"""One stretch of a child's work, from a message to the report of its end.

Invariant: however it ends, the child is closed and the parent's log gets one `subagent/finished`.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from dsh.agent import Agent, settle
from dsh.core import DshError, Gate
from dsh.history import Reason
from dsh.jobs import Job
from dsh.workplace import working_in

from ._records import Spent, SubagentFinished, SubagentStarted, logged_cost
from ._types import Worktrees

T = TypeVar("T")
SOURCE = "subagent"  # of the messages that a parent gets from its children
FROM_PARENT = "parent"  # and of those that go the other way


class Run:
    def __init__(self, parent: Agent, agent: Agent, started: SubagentStarted, notify: bool) -> None:
        self.id = agent.id
        self.parent = parent
        self.agent = agent
        self.started = started
        self.notify = notify  # whether the parent gets the report as a message
        self.listening = True  # False once a message would come too late
        self.job: Job
        self.finished: SubagentFinished | None = None
        self.report = ""  # of its end, for the parent's model; a long answer is cut
        self.cost_before = logged_cost(agent.session) or 0
        self._position = len(agent.session)
        self._steps_before = agent.progress.steps

    @property
    def steps(self) -> int:
        return self.agent.progress.steps - self._steps_before

    async def wait(self) -> SubagentFinished:
        """Wait for the end. Reloads pass meanwhile, whenever the child is between steps."""
        async with self.parent.ctx.require(Gate).paused():
            await self.job.ended.wait()
        return self.finished or SubagentFinished(self.id, Reason("error", self.job.detail))

    def stop(self) -> None:
        self.job.task.cancel()

    async def work(self, job: Job, prompt: str, slots: asyncio.Semaphore) -> str:
        reason = Reason("aborted")
        try:
            with working_in(self.agent.workplace):
                reason = await self._drive(prompt, slots)
        except DshError as error:
            reason = Reason("error", str(error))
        finally:
            self.listening = False
            with working_in(self.parent.workplace):
                finished = await _to_the_end(self._finish(job, reason))
        if finished.reason.kind != "completed":
            raise DshError(finished.reason.message or finished.reason.kind)
        return ""

    async def _drive(self, prompt: str, slots: asyncio.Semaphore) -> Reason:
        agent = self.agent
        async with agent.maintenance():  # its input is logged, and waits for a slot
            agent.steer(prompt, source=FROM_PARENT)
            try:
                await slots.acquire()
            except asyncio.CancelledError:
                agent.cancel()
                raise
        try:
            outcome = await settle(agent)
        finally:
            slots.release()
        if outcome.reason.kind == "completed" and not outcome.succeeded:
            return Reason("error", "it ended with no answer.")
        return outcome.reason

    async def _finish(self, job: Job, reason: Reason) -> SubagentFinished:
        await self.agent.shut_down()
        answer = self.agent.progress.answer if self.steps else ""
        spent = Spent.since(self.agent.session, self._position)
        await self.agent.close()
        branch, wake = "", reason.kind != "aborted"
        if self.started.worktree:
            try:
                branch = await self.parent.ctx.require(Worktrees).save(self.parent, self.id)
            except DshError as error:
                reason = Reason("error", f"its changes stay in {self.agent.cwd}: {error}")
        self.finished = SubagentFinished(self.id, reason, answer, branch, *spent)
        job.output.write(_report(self.started, self.finished))
        self.report = await job.output.take()
        job.output.write(self.report)
        self.parent.session.append(self.finished)
        if self.notify and not job.watchers:
            self.parent.send(self.report, source=SOURCE, target="next-step", wake=wake)
        return self.finished


def _report(started: SubagentStarted, finished: SubagentFinished) -> str:
    kind, message = finished.reason.kind, finished.reason.message
    ending = {"completed": "finished.", "aborted": "was stopped."}.get(kind, f"failed: {message}")
    lines = [f"Subagent {started.id} ({started.description}) {ending}"]
    if finished.branch:
        lines.append(f"Its changes are on the branch {finished.branch}; subagent_merge takes them.")
    return "\n".join([*lines, finished.answer]).strip()


async def _to_the_end(work: Coroutine[Any, Any, T]) -> T:
    """A stop that comes now has nothing left to stop."""
    task = asyncio.create_task(work)
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()
