"""The live agents. They belong to this registry, so they outlive loops, providers and screens."""

import asyncio
import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from dsh.core import ConfigError, Context, Gate, Scope, Trust, service
from dsh.history import History, Progress, Reason, TurnStart, close_turn
from dsh.session import FORMAT, Header, Session, Sessions
from dsh.workplace import DEFAULT_PERMISSION, Permission, PermissionSet, narrower

from ._agent import Agent
from ._events import agent_created
from ._inbox import Queued

DELEGATOR = "DSH_DELEGATOR"
Setup = Callable[[Agent], object]


def workspace_of(folder: str | Path | None) -> str:
    """The real path of a folder on this machine that an agent can work in."""
    try:
        path = os.path.realpath(os.path.expanduser(folder or "."))
    except FileNotFoundError:
        raise ConfigError("the current folder no longer exists. Change to another.") from None
    if not os.path.isdir(path):
        raise ConfigError(f"the workspace {path} is not a folder. Create it, or name another.")
    return path


def _outside_parent() -> Header | None:
    """The session of another dsh, which started this process as a subagent: `ID:DEPTH`."""
    session_id, _, depth = os.environ.get(DELEGATOR, "").rpartition(":")
    if not (session_id and depth.isdecimal()):
        return None
    return Header(FORMAT, session_id, 0, "", delegation_depth=int(depth))


@service("agents")
class Agents:
    def __init__(
        self, ctx: Context, sessions: Sessions, gate: Gate, permission: Permission | None
    ) -> None:
        self.live: dict[str, Agent] = {}
        self._ctx = ctx
        self._sessions = sessions
        self._gate = gate
        self._permission: Permission | None = permission
        self._loading = asyncio.Lock()
        self._begun = ctx.keep("first session", list[str])

    async def create(
        self,
        cwd: str | Path | None = None,
        *,
        session_id: str | None = None,
        parent: Agent | None = None,
        fork: tuple[Session, int] | None = None,
        permission: Permission | None = None,
        setup: Setup | None = None,
    ) -> Agent:
        """An agent on a new session. `setup` runs before the `agent/created` listeners."""
        session = self._sessions.create(
            workspace_of(cwd or (parent and parent.cwd)),
            session_id=session_id,
            parent=parent.session.header if parent else _outside_parent(),
            fork=fork,
        )
        inherited = parent.workplace.permission if parent else None
        return await self._start(session, parent, permission or inherited, setup, False)

    async def resume(
        self,
        session_id: str,
        *,
        parent: Agent | None = None,
        permission: Permission | None = None,
        setup: Setup | None = None,
    ) -> Agent:
        """The live agent of that session, or a new one on its log."""
        async with self._loading:  # so that a second caller finds the first one's agent
            if session_id in self.live:
                return self.live[session_id]
            session = await self._sessions.load(session_id, Progress, History, write=True)
        return await self._start(session, parent, permission, setup, True)

    async def open(self, cwd: str | Path | None, *, resume: str | None, latest: bool) -> Agent:
        """What an app's --workspace, --resume and --continue ask for."""
        if resume is not None and latest:
            raise ConfigError("give either --continue or --resume, not both.")
        if resume is None and not latest:
            return await self.create(cwd)
        folder = workspace_of(cwd) if cwd or latest else ""

        def enter(agent: Agent) -> None:
            agent.cwd = folder or workspace_of(agent.cwd)

        sessions = self._sessions
        found = sessions.latest(folder, self._is_used) if resume is None else sessions.find(resume)
        return await self.resume(found, setup=enter)

    async def close(self) -> None:
        for agent in list(self.live.values()):
            agent.cancel()
        while self.live:
            await self.live[next(reversed(self.live))].close()

    async def _start(
        self,
        session: Session,
        parent: Agent | None,
        permission: Permission | None,
        setup: Setup | None,
        resumed: bool,
    ) -> Agent:
        # A child shares its parent's work mode, not what was registered for the parent alone.
        around = parent.ctx.scope.parent if parent else self._ctx.scope
        ctx = self._ctx.child(
            session.id, Scope(session.id, around), first=lambda: agent.shut_down()
        )
        agent = self.live[session.id] = Agent(ctx, session, self._gate, parent)
        agent.first = not self._begun
        self._begun[:] = self._begun or [session.id]
        ctx.defer(lambda: self.live.pop(session.id), "registration")
        ctx.defer(lambda: self._close_log(agent, resumed), "log")
        if parent:
            ctx.defer(parent.ctx.defer(agent.close, f"child {agent.id}"), "link")
        try:
            if setup:
                setup(agent)
            ctx.require(Trust).expose(agent.cwd)
            self._recover(agent)
            logged = session.latest(PermissionSet)
            flagged = self._permission
            if flagged and logged and not agent.first:  # such as a fork: it gains no rights
                flagged = narrower(flagged, logged.preset)
            chosen = permission or flagged or (logged and logged.preset)
            if (preset := PermissionSet(chosen or DEFAULT_PERMISSION)) != logged:
                session.append(preset)
            await ctx.serial(agent_created, agent, resumed)
        except BaseException:
            await ctx.close()
            raise
        return agent

    def _is_used(self, session_id: str) -> bool:
        """False of a session that a screen has open, and in which nothing has been said yet."""
        marks = [f'"{kind.TYPE}"'.encode() for kind in (Queued, TurnStart)]
        with closing(self._sessions.store.open(session_id, write=False)) as journal:
            return any(mark in line for line in journal.scan() for mark in marks)

    def _close_log(self, agent: Agent, resumed: bool) -> None:
        # An unused session would only stand in the way of --continue.
        unused = not resumed and not agent.progress.turn and not agent.inbox.wakes()
        agent.session.close()
        if unused:
            agent.discarded = True
            self._sessions.store.delete(agent.id)

    def _recover(self, agent: Agent) -> None:
        session = agent.session
        close_turn(session, Reason("interrupted"))
        for repair in session.journal.repairs:
            agent.notify(repair, warning=True)
        if session.damaged:
            numbers = ", ".join(map(str, sorted(session.damaged)[:10]))
            where = session.journal.path or "the log"
            agent.notify(
                f"Skipped damaged lines of {where}, which stay there: {numbers}.", warning=True
            )
