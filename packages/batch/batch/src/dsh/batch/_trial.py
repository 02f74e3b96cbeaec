"""One trial, from its copy to its result: the agent's turn, then the diff, then the check.

Where it stands is read from its log and its files, so it can stop at any point and go on later.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from dsh.agent import Agent, Agents, Input, Outcome, Stop, agent_pre_step, settle
from dsh.budget import Budgets, Limits
from dsh.core import Context, DshError, Next
from dsh.sandbox import Policies
from dsh.session import Record, Session
from dsh.spill import Capture
from dsh.subagents import Spent, stop_family
from dsh.subprocess import Command, Finished, Subprocess
from dsh.workplace import Workplace, working_in

from ._copy import Copy
from ._folders import remove_tree
from ._logs import LOG
from ._page import trajectory_page
from ._values import Result, Status, Trial

DEFAULT_LIMITS = Limits(max_steps=250, max_time=3600)  # nobody watches, so none is not an option
DIFF = "diff.patch"
_CHECK_BYTES = 1 << 20
_GO_ON = "The session was interrupted, and the workspace is as you left it. Go on with the task."


class Checkpoints(Protocol):
    """For a runner whose trials move between machines."""

    @property
    def restored(self) -> Path | None:
        """A folder with the changes that `save` was given elsewhere. The logs are back in place."""
        ...

    def due(self) -> bool: ...

    async def save(self, changes: Path, commit: str | None) -> None:
        """Keep that folder together with the trial's own. The agent waits meanwhile."""
        ...

    def failed(self, error: Exception) -> None:
        """A checkpoint was not made. The trial goes on."""
        ...


class Attempt(Record, frozen=True):
    """A process takes up the trial."""

    TYPE = "batch/attempt"
    seconds: float  # that earlier ones worked


class Worked(Record, frozen=True):
    """The agent is done for good."""

    TYPE = "batch/worked"
    status: Status
    answer: str
    error: str | None
    seconds: float


def failure(trial: Trial, why: str) -> Result:
    passed = False if trial.task.check else None
    return Result(trial.task.id, trial.variant, trial.repeat, "error", passed=passed, error=why)


def caches_of(agent: Agent, others: Iterable[Workplace] = ()) -> list[Path]:
    """The sandbox keeps one for each workspace, and a trial's are never used again."""
    policies = agent.ctx.get(Policies)
    places = (it for it in {agent.workplace, *others} if it.permission == "workspace-write")
    found = (policies.of(it).env.get("XDG_CACHE_HOME") for it in places if policies)
    return [Path(it) for it in found if it]


def _seconds(session: Session) -> float:
    """What all attempts worked, up to the last event."""
    attempts = list(session.read(Attempt))
    if not attempts:
        return 0
    last = next(session.raw(len(session) - 1))
    return attempts[-1].data.seconds + (last.time - attempts[-1].time) / 1000


class Run:
    def __init__(
        self,
        ctx: Context,
        session_id: str,
        trial: Trial,
        copy: Copy,
        out: Path,
        commit: str | None,
        checkpoints: Checkpoints | None,
    ) -> None:
        self._ctx = ctx
        self._id = session_id
        self._trial = trial
        self._copy = copy
        self._out = out
        self._commit = commit
        self._checkpoints = checkpoints
        self._restored = checkpoints.restored if checkpoints else None
        self._used: set[Workplace] = set()

    def prepare(self) -> None:
        """A log is of use only with the files that it speaks of."""
        if not (self._copy.exists and (self._out / LOG).exists()):
            if not self._restored:
                remove_tree(self._out)
            self._copy.make()
        elif self._copy.kept.exists():  # a check was cut off, and must not meet what it left
            self._copy.reset()
            self._restored = self._copy.kept
        self._out.mkdir(parents=True, exist_ok=True)

    async def finish(self, check_seconds: float) -> Result:
        agent, result = await self._open(), None
        try:
            if self._restored:
                await self._copy.restore(partial(self._confined, agent), self._restored)
            worked = agent.session.latest(Worked) or await self._work(agent)
            async with agent.maintenance():  # a job that ends now must not wake it
                try:
                    result = await self._judge(agent, worked, check_seconds)
                finally:
                    agent.cancel()
            await agent.session.sync()
            page = trajectory_page(agent.session, self._trial, result, self._out)
            (self._out / "trajectory.html").write_bytes(page.encode(errors="replace"))
            return result
        finally:
            # Found while the session is open, and removed once its processes have ended.
            caches = caches_of(agent, self._used) if result or self._checkpoints else []
            await agent.close()
            for cache in caches:
                await asyncio.to_thread(remove_tree, cache)

    async def _open(self) -> Agent:
        def enter(agent: Agent) -> None:
            agent.cwd = str(self._copy.work)
            agent.session.append(Attempt(_seconds(agent.session)))

        agents = self._ctx.require(Agents)
        if (self._out / LOG).exists():
            return await agents.resume(self._id, setup=enter)
        return await agents.create(self._copy.work, session_id=self._id, setup=enter)

    async def _work(self, agent: Agent) -> Worked:
        budgets = self._limit(agent)
        if self._checkpoints:

            @self._ctx.within(agent.ctx).on(agent_pre_step, priority=-1000)
            async def save(next: Next[Input, Input | Stop], messages: Input) -> Input | Stop:
                if agent.progress.step and self._checkpoints and self._checkpoints.due():
                    await self._checkpoint(agent)
                return await next(messages)

        # Even a turn that had completed goes on: subagents that it waited for may have been lost.
        if agent.progress.steps:
            if not (agent.outcome.succeeded and not (self._out / "subagents").exists()):
                agent.steer(_GO_ON, source="batch")
        else:
            agent.withdraw()
            agent.followup(self._trial.task.task)
        try:
            outcome = await settle(agent)
        except asyncio.CancelledError:
            await stop_family(agent)
            await self._checkpoint(agent)
            raise
        await stop_family(agent)
        status, error = _verdict(outcome, budgets.refusal(agent))
        budgets.set(agent, Limits())
        worked = Worked(status, outcome.answer, error, _seconds(agent.session))
        return agent.session.append(worked).data

    def _limit(self, agent: Agent) -> Budgets:
        """The budget is for the trial, not for each attempt."""
        budgets = agent.ctx.require(Budgets)
        limits = given.limits if (given := budgets.account(agent)) else DEFAULT_LIMITS
        attempt, spent = agent.session.latest(Attempt), Spent.since(agent.session, 0)
        if limits.max_time and attempt and attempt.seconds:
            limits = replace(
                limits, max_time=max(round(limits.max_time - attempt.seconds, 3), 1e-3)
            )
        budgets.set(agent, limits)
        if account := budgets.account(agent):
            account.steps, account.tokens = spent.steps, spent.usage.total_tokens
            account.cost = spent.cost or 0
        return budgets

    async def _checkpoint(self, agent: Agent) -> None:
        if self._checkpoints:
            remove_tree(changes := self._copy.folder / "saved")
            try:
                changes.mkdir()
                await self._copy.save(partial(self._confined, agent), changes)
                await self._checkpoints.save(changes, self._commit)
            except Exception as error:
                self._checkpoints.failed(error)

    async def _judge(self, agent: Agent, worked: Worked, check_seconds: float) -> Result:
        trial, spent = self._trial, Spent.since(agent.session, 0)
        status, error, diff = worked.status, worked.error, self._out / DIFF
        try:
            if not diff.exists():  # else a check may have run since, and left files
                await self._copy.diff(partial(self._confined, agent), diff)
        except DshError as problem:
            status, error = "error", f"the diff could not be made: {problem}"
        return Result(
            trial.task.id,
            trial.variant,
            trial.repeat,
            status,
            worked.answer,
            await self._check(agent, check_seconds) if trial.task.check else None,
            spent.steps,
            spent.usage.total_tokens,
            spent.cost,
            round(worked.seconds, 3),
            error,
            spent.usage,
            self._commit,
            f"tasks/{trial.key}/{LOG}",
            f"tasks/{trial.key}/{DIFF}" if diff.exists() else None,
        )

    async def _check(self, agent: Agent, seconds: float) -> bool:
        if not self._checkpoints:  # with those, each attempt has a new copy
            with suppress(DshError):  # an unreadable file must not cost the verdict
                await self._copy.keep(partial(self._confined, agent))
        output, code = Capture(None, agent.id, _CHECK_BYTES), None
        command = Command(["bash", "-c", self._trial.task.check], merge_stderr=True)
        with working_in(self._place(agent, self._copy.work)):
            process = await agent.ctx.require(Subprocess).spawn(command)
        async with process:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while data := await process.stdout.read(1 << 16):
                        output.write(data)
                    code = (await process.wait()).code
        ending = f"stopped after {seconds:g} s" if code is None else f"exit code {code}"
        printed = (await output.take()).rstrip("\n")
        (self._out / "check.txt").write_bytes(f"{printed}\n[{ending}]\n".lstrip("\n").encode())
        return code == 0

    async def _confined(self, agent: Agent, command: Command, stdin: bytes) -> Finished:
        with working_in(self._place(agent, self._copy.folder)):
            return await agent.ctx.require(Subprocess).run(command, stdin)

    def _place(self, agent: Agent, folder: Path) -> Workplace:
        free = agent.workplace.permission == "danger-full-access"
        place = Workplace(
            agent.id, str(folder), "danger-full-access" if free else "workspace-write"
        )
        self._used.add(place)
        return place


def _verdict(outcome: Outcome, exhausted: str | None) -> tuple[Status, str | None]:
    reason = outcome.reason
    if reason.kind == "completed":
        return ("completed", None) if outcome.succeeded else ("error", "it ended with no answer.")
    if reason.kind == "blocked":
        return "budget" if exhausted else "blocked", reason.message
    return "error", reason.message or f"the turn ended as {reason.kind}."
