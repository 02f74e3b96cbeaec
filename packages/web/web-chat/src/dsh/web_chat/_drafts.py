"""The session behind the page for a new one: a real agent, so commands and pickers work on it.

There is one for each workspace, until it is used. The log of an unused one goes when dsh exits.
"""

import asyncio
import time
from pathlib import Path
from urllib.parse import quote

from dsh.agent import Agent, Agents, workspace_of
from dsh.core import Context, DshError
from dsh.session import Sessions
from dsh.web import Form, Reply, Web

_RETRY_SECONDS = 3
_PATIENCE = 0.5  # a plugin may ask for approval as an agent starts, and the page must show that


class _Open(Form, frozen=True):
    workspace: str


class _Draft:
    def __init__(self, agents: Agents, cwd: str) -> None:
        self.agent: Agent | None = None
        self._made = time.monotonic()
        self.started = asyncio.create_task(agents.create(cwd, setup=self._take))

    def _take(self, agent: Agent) -> None:
        self.agent = agent

    @property
    def spent(self) -> bool:
        if not self.started.done():
            return False
        if self.started.exception():  # each try redraws the page, which must not try again
            return time.monotonic() - self._made > _RETRY_SECONDS
        return (agent := self.started.result()).ctx.closed or is_used(agent)


def is_used(agent: Agent) -> bool:
    return bool(agent.progress.turn or agent.inbox.wakes())


class Drafts:
    def __init__(
        self, ctx: Context, web: Web, agents: Agents, sessions: Sessions, first: Path | None
    ) -> None:
        self._agents = agents
        self._sessions = sessions
        self._first = workspace_of(first)
        self._drafts = ctx.keep("drafts", dict[str, _Draft])
        self._opened = ctx.keep("workspaces", set[str])
        web.action(ctx, "chat.open")(self._open)

    async def of(self, workspace: str | None) -> Agent:
        cwd = workspace or self._first
        # Any page can link here, so a URL alone does not make a folder a workspace.
        if cwd not in (self._first, *self._opened) and not self._sessions.store.list(cwd):
            raise DshError(f"{cwd} is not open. Start a new session, and choose the folder there.")
        if cwd not in self._drafts or self._drafts[cwd].spent:
            self._drafts[cwd] = _Draft(self._agents, cwd)
        draft = self._drafts[cwd]
        if not draft.started.done():
            await asyncio.wait([draft.started], timeout=_PATIENCE)
        return draft.agent if draft.agent and not draft.started.done() else await draft.started

    async def ready(self, agent: Agent) -> None:
        """Wait until the agent, if it is a draft, has been set up."""
        if (draft := self._drafts.get(agent.cwd)) and draft.agent is agent:
            await asyncio.shield(draft.started)

    async def _open(self, form: _Open) -> Reply:
        try:
            cwd = workspace_of(form.workspace.strip())
        except ValueError:
            raise DshError("that is not the path of a folder.") from None
        self._opened.add(cwd)
        return Reply(go="/" if cwd == self._first else f"/?workspace={quote(cwd)}")
