"""Background jobs: commands, terminals and subagents share this registry.

A job belongs to an agent and ends with it. The registry needs no provider, so reloading one
leaves jobs running.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Literal

from dsh.agent import Agent, agent_closing
from dsh.core import Context, DshError, event, explain, plugin, service
from dsh.session import Record
from dsh.spill import Capture, Spills

Status = Literal["running", "completed", "failed", "killed"]
MAX_RUNNING = 10  # of one kind, for each agent


class JobRegistered(Record, frozen=True):
    TYPE = "job/registered"
    id: str
    number: int
    label: str


class JobSettled(Record, frozen=True):
    TYPE = "job/settled"
    id: str
    status: Status
    detail: str = ""


class Job:
    def __init__(self, job_id: str, kind: str, label: str, agent: Agent, output: Capture) -> None:
        self.id = job_id
        self.kind = kind
        self.label = label
        self.agent = agent
        self.output = output  # the work writes here, and `job_output` takes what is new
        self.encoding: str | None = None
        self.status: Status = "running"
        self.detail = ""  # how it ended
        self.watchers = 0  # tools that will report its end themselves
        self.task: asyncio.Future[str | None]
        self.ended = asyncio.Event()

    def __str__(self) -> str:
        return f"{self.id} [{self.status}{f': {self.detail}' if self.detail else ''}] {self.label}"

    async def kill(self) -> None:
        self.task.cancel()
        await self.ended.wait()


@event("jobs/changed", "emit")
def jobs_changed(job: Job) -> None:
    """A job has started or ended. Dispatched in its agent's scope."""


@service("jobs")
class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[str, dict[str, Job]] = {}

    def start(
        self,
        agent: Agent,
        kind: str,
        label: str,
        work: Callable[[Job], Awaitable[str | None]],
        *,
        notify: bool = True,
        limit: int = MAX_RUNNING,
    ) -> Job:
        """Run `work` for the workplace that is bound now. Killing the job cancels it.

        It returns a few words on how it ended, or raises to fail. With `notify`, the agent is
        then woken and told, unless the job was killed or a tool was waiting for it.
        """
        if sum(job.kind == kind for job in self.running(agent)) >= limit:
            raise DshError(f"{limit} jobs are running. Wait for one, or end one by job_kill.")
        last = agent.session.latest(JobRegistered)
        number = last.number + 1 if last else 1
        output = Capture(agent.ctx.get(Spills), agent.id)
        job = Job(f"{kind}-{number}", kind, " ".join(label.split())[:200], agent, output)
        agent.session.append(JobRegistered(job.id, number, job.label))
        self._jobs.setdefault(agent.id, {})[job.id] = job
        job.task = asyncio.ensure_future(work(job))
        job.task.add_done_callback(lambda _: _settle(job, notify))
        agent.ctx.emit(jobs_changed, job)
        return job

    def of(self, agent: Agent) -> list[Job]:
        return list(self._jobs.get(agent.id, {}).values())

    def running(self, agent: Agent) -> list[Job]:
        return [job for job in self.of(agent) if job.status == "running"]

    def get(self, agent: Agent, job_id: str) -> Job:
        if job := self._jobs.get(agent.id, {}).get(job_id):
            return job
        known = ", ".join(job.id for job in self.of(agent)) or "none"
        raise DshError(f"there is no job {job_id!r}; jobs end when dsh exits. Yours: {known}.")

    async def settled(self, agent: Agent, *kinds: str) -> None:
        """Wait until the agent is idle with no job, or none of those kinds, still running."""
        while True:
            await agent.idle()
            waited = [job for job in self.running(agent) if not kinds or job.kind in kinds]
            if not waited:
                return
            await waited[0].ended.wait()

    async def end(self, agent_id: str | None = None) -> None:
        """Kill and forget the jobs of one agent, or of all."""
        owners = list(self._jobs) if agent_id is None else [agent_id]
        ending = [job for owner in owners for job in self._jobs.pop(owner, {}).values()]
        await asyncio.gather(*(job.kill() for job in ending))


def _settle(job: Job, notify: bool) -> None:
    if job.task.cancelled():
        job.status = "killed"
    elif error := job.task.exception():
        job.status, job.detail = "failed", explain(error)
    else:
        job.status, job.detail = "completed", job.task.result() or ""
    job.ended.set()
    agent = job.agent
    try:
        agent.session.append(JobSettled(job.id, job.status, job.detail))
        if notify and job.status != "killed" and not job.watchers:
            more = " Read its output with job_output." if job.output.size else ""
            agent.steer(f"A background job has ended: {job}.{more}", source="job")
    except DshError:
        pass  # the log is closed or the disk full, which the agent reports itself
    agent.ctx.emit(jobs_changed, job)


@plugin
async def jobs(ctx: Context) -> AsyncIterator[Jobs]:
    """The registry of background jobs."""
    registry = Jobs()

    @ctx.on(agent_closing)
    async def end_jobs(agent: Agent) -> None:
        await registry.end(agent.id)

    yield registry
    await registry.end()
