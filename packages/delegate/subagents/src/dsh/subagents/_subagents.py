"""Starts, continues and stops children. A child is live only while it works."""

import asyncio
import os
from collections.abc import AsyncGenerator, Mapping
from contextlib import asynccontextmanager

from dsh.agent import Agent, Agents, Dropped, Outcome
from dsh.core import Context, DshError, Registry, nearest, service
from dsh.history import AssistantSaid, Reason
from dsh.jobs import Jobs
from dsh.session import Title

from ._records import SubagentFinished, SubagentStarted, children_of, logged_cost, total
from ._run import FROM_PARENT, SOURCE, Run
from ._types import Provider, Task, Worktrees

MAX_UNFINISHED = 256  # children of one parent, running or waiting for their turn


class _Family:
    def __init__(self, max_active: int) -> None:
        self.runs: dict[str, Run] = {}
        self.slots = asyncio.Semaphore(max_active)
        self.opening = asyncio.Lock()


@service("subagents")
class Subagents:
    def __init__(self, agents: Agents, jobs: Jobs, max_depth: int, max_active: int) -> None:
        self.max_depth = max_depth
        self._max_active = max_active
        self._agents = agents
        self._jobs = jobs
        self._providers = Registry[Provider]("subagent provider")
        self._families = dict[str, _Family]()

    def register(self, ctx: Context, name: str, provider: Provider) -> None:
        self._providers.add(ctx, name, provider)

    def providers(self, ctx: Context) -> Mapping[str, Provider]:
        return self._providers.view(ctx)

    def running(self, parent: Agent) -> Mapping[str, Run]:
        family = self._families.get(parent.id)
        return family.runs if family else {}

    async def start(self, parent: Agent, task: Task, *, notify: bool = True) -> Run:
        """Make a child, which works in the background. With `notify`, its end wakes the parent."""
        if parent.session.header.delegation_depth >= self.max_depth:
            raise DshError(f"subagents may be {self.max_depth} deep at most. Do this yourself.")
        if not task.prompt.strip():
            raise DshError("the prompt is empty. Say what the subagent should do.")
        provider = self._provider(parent, task.provider)
        description = " ".join((task.description or task.prompt)[:200].split())[:80]
        started = SubagentStarted(
            os.urandom(8).hex(), parent.id, task.provider, description, task.call_id, task.worktree
        )

        def prepare(agent: Agent) -> None:
            agent.loop = provider.loop
            agent.session.append(Title(description))
            if waiting := tuple(agent.inbox.pending):  # a fork's copy of its parent's inbox
                agent.session.append(Dropped(waiting))

        async with self._opening(parent):
            agent = await self._agents.create(
                await self._folder(parent, started),
                session_id=started.id,
                parent=parent,
                fork=(parent.session, _before_open_reply(parent)) if provider.forks else None,
                setup=prepare,
            )
            return await self._launch(parent, agent, started, task.prompt, notify)

    async def send(self, parent: Agent, child_id: str, message: str, *, notify: bool = True) -> Run:
        """Steer a child that is working, or give more work to one that has finished."""
        started = self.find(parent, child_id)
        if not message.strip():
            raise DshError("the message is empty.")
        async with self._opening(parent):
            if run := self.running(parent).get(started.id):
                if run.listening and (run.agent.phase != "idle" or self.running(run.agent)):
                    run.agent.steer(message, source=FROM_PARENT)
                    return run
                await run.job.ended.wait()
            if started.id in self._agents.live:
                raise DshError(f"the user has subagent {started.id} open. Start another.")
            provider = self._provider(parent, started.provider)
            folder = await self._folder(parent, started)

            def prepare(agent: Agent) -> None:
                agent.loop, agent.cwd = provider.loop, folder

            agent = await self._agents.resume(started.id, parent=parent, setup=prepare)
            return await self._launch(parent, agent, started, message, notify)

    async def interrupt(self, parent: Agent, child_id: str | None = None) -> list[Run]:
        """Stop one child, or all, and wait for that. Their logs stay, so they can go on later."""
        wanted = None if child_id is None else self.find(parent, child_id).id
        runs = [run for run in self.running(parent).values() if wanted in (None, run.id)]
        await asyncio.gather(*(run.job.kill() for run in runs))
        return runs

    async def wait_for_one(self, parent: Agent) -> bool:
        """Wait for the end of the oldest child that is working. False if there is none."""
        if run := next(iter(self.running(parent).values()), None):
            await run.job.ended.wait()
        return run is not None

    async def close(self) -> None:
        runs = [run for family in self._families.values() for run in family.runs.values()]
        await asyncio.gather(*(run.job.kill() for run in runs))

    def report(self, child: Agent, text: str) -> None:
        """Pass a message from a child that is still working to its parent."""
        if not (child.parent and (run := self.running(child.parent).get(child.id))):
            raise DshError("you have no parent to report to. Give your answer as a reply.")
        message = f"Subagent {child.id} ({run.started.description}) reports:\n{text}"
        child.parent.send(message, source=SOURCE, target="next-step", wake=run.notify)

    def find(self, parent: Agent, child_id: str) -> SubagentStarted:
        known = children_of(parent.session)
        if child_id not in known:
            hint = nearest(child_id, known) or " list_agents shows them."
            raise DshError(f"you have no subagent {child_id!r}.{hint}")
        return known[child_id].started

    def recover(self, parent: Agent) -> None:
        """Close what a crash left open, and say so to the model."""
        for child in children_of(parent.session).values():
            if not child.finished:
                parent.session.append(SubagentFinished(child.started.id, Reason("interrupted")))
                more = " subagent_merge takes its changes so far." if child.started.worktree else ""
                parent.inject(
                    f"Subagent {child.started.id} ({child.started.description}) was cut off when "
                    f"the harness stopped. send_message makes it go on.{more}",
                    source=SOURCE,
                )

    def _provider(self, parent: Agent, name: str) -> Provider:
        known = self.providers(parent.ctx)
        if name not in known:
            raise DshError(f"there is no subagent provider {name!r}. Known: {', '.join(known)}.")
        return known[name]

    async def _folder(self, parent: Agent, started: SubagentStarted) -> str:
        if len(self.running(parent)) >= MAX_UNFINISHED:
            raise DshError(f"{MAX_UNFINISHED} subagents are unfinished. Wait for some of them.")
        if started.worktree:
            return await parent.ctx.require(Worktrees).enter(parent, started.id)
        return parent.cwd

    @asynccontextmanager
    async def _opening(self, parent: Agent) -> AsyncGenerator[None]:
        """One child opens at a time, so two messages cannot both wake the same one."""
        if parent.id not in self._families:
            self._families[parent.id] = _Family(self._max_active)
            parent.ctx.defer(lambda: self._families.pop(parent.id), "subagents")
        async with self._families[parent.id].opening:
            yield

    async def _launch(
        self, parent: Agent, agent: Agent, started: SubagentStarted, prompt: str, notify: bool
    ) -> Run:
        family, run = self._families[parent.id], Run(parent, agent, started, notify)
        try:
            run.job = self._jobs.start(
                parent,
                "subagent",
                f"{started.id} {started.description}",
                lambda job: run.work(job, prompt, family.slots),
                notify=False,
                limit=MAX_UNFINISHED + 1,
            )
        except DshError:
            await agent.close()
            raise
        family.runs[run.id] = run
        run.job.task.add_done_callback(lambda _: family.runs.pop(run.id))
        parent.session.append(started)
        try:
            await asyncio.sleep(0)  # a task that is cancelled before it begins would clean nothing
        except asyncio.CancelledError:
            run.stop()
            raise
        return run


def family_cost(agent: Agent) -> float | None:
    """Of the agent and all its subagents, working or finished."""
    subagents = agent.ctx.get(Subagents)
    runs = subagents.running(agent).values() if subagents else ()
    costs = ((family_cost(run.agent), run.cost_before) for run in runs if not run.finished)
    return total(logged_cost(agent.session), *(now and now - before for now, before in costs))


async def settle_family(agent: Agent) -> Outcome:
    """Wait until the agent has dealt with its children's answers; not, as `settle`, for timers."""
    while (outcome := await agent.idle()).reason.kind == "completed":
        subagents = agent.ctx.get(Subagents)
        if not (subagents and await subagents.wait_for_one(agent)):
            break
    return outcome


async def stop_family(agent: Agent) -> None:
    """What a user's "stop" means: end the agent's turn and its children's, and wait for that."""
    subagents = agent.ctx.get(Subagents)
    while agent.phase == "running" or (subagents and subagents.running(agent)):
        agent.cancel()
        if subagents:
            await subagents.interrupt(agent)
        agent.cancel()  # a child that was ending anyway may have woken it
        await agent.idle()


def _before_open_reply(parent: Agent) -> int:
    """Where the parent's last request ended: a fork from there finds it all in the cache."""
    types = parent.session.types
    if not parent.history.open_calls:
        return len(types)
    return next(at for at in reversed(range(len(types))) if types[at] == AssistantSaid.TYPE)
