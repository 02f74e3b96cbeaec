"""The sessions that tabs show. Looking at one takes no lock and writes nothing."""

import asyncio
from collections.abc import Iterator

from dsh.agent import Agent, Agents, agent_created, agent_status, workspace_of
from dsh.core import Context, DshError, plugin, service
from dsh.history import title_of
from dsh.session import Projection, Session, Sessions, session_deleted, session_event

from ._visit import Visit
from ._web import Web

_POLL_SECONDS = 1.0


@service("web-logs")
class Logs:
    """Topics: a session's id for its events, and "agents" for who is live and running."""

    def __init__(self, web: Web, sessions: Sessions, agents: Agents) -> None:
        self._web = web
        self._sessions = sessions
        self._agents = agents
        self._readers: dict[str, Session] = {}

    def shown(self, visit: Visit) -> Session:
        """The session of the visit's page. The visit is drawn again when it grows."""
        if visit.session_id is None:
            raise DshError("this page shows no session.")
        visit.watch(visit.session_id)
        return self.read(visit.session_id)

    async def open(self, visit: Visit, *projections: type[Projection]) -> Session:
        """`shown`, for a page: it reads a long log without blocking, and sets the tab's title."""
        if (wanted := visit.session_id) and not self.live(wanted) and wanted not in self._readers:
            visit.watch(wanted)
            reader = await self._sessions.load(wanted)
            if self._readers.setdefault(wanted, reader) is not reader:
                reader.close()
        for projection in projections:
            await self.shown(visit).prepare(projection)
        session = self.shown(visit)
        visit.title = title_of(session) or visit.t("New session")
        return session

    def read(self, session_id: str) -> Session:
        if agent := self.live(session_id):
            return agent.session
        if session_id not in self._readers:
            self._readers[session_id] = self._sessions.open(session_id)
        return self._readers[session_id]

    def live(self, session_id: str | None) -> Agent | None:
        return self._agents.live.get(session_id or "")

    async def agent(self, session_id: str) -> Agent:
        """The session's agent, resumed if need be: for what a person does, not for drawing."""
        if agent := self.live(session_id):
            return agent
        header = self.read(session_id).header
        if header.parent_session:
            raise DshError("this subagent has ended. Ask its parent session to go on with it.")
        workspace_of(header.cwd)
        return await self._agents.resume(session_id)

    def forget(self, session_id: str) -> None:
        if reader := self._readers.pop(session_id, None):
            reader.close()

    def close(self) -> None:
        for session_id in list(self._readers):
            self.forget(session_id)

    async def follow(self) -> None:
        """Show what other processes append, and let go of what nobody looks at."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            for session_id, reader in list(self._readers.items()):
                if not self._web.is_watched(session_id):
                    self.forget(session_id)
                elif reader.catch_up():
                    self._web.changed(session_id)


@plugin
def web_logs(ctx: Context, web: Web, sessions: Sessions, agents: Agents) -> Iterator[Logs]:
    """Opens sessions for the web app's pages, and redraws those pages as the logs grow."""
    logs = Logs(web, sessions, agents)

    def refresh(session_id: str) -> None:
        logs.forget(session_id)
        web.changed(session_id)
        web.changed("agents")

    @ctx.on(session_event)
    def grown(session: Session) -> None:
        web.changed(session.id)

    @ctx.on(agent_status)
    def moved(agent: Agent) -> None:
        refresh(agent.id)

    @ctx.on(agent_created, priority=10_000)
    async def opened(agent: Agent) -> None:
        refresh(agent.id)
        # Added first, so it runs last: the pages are drawn once the agent is gone.
        agent.ctx.defer(lambda: refresh(agent.id), "redraw")

    @ctx.on(session_deleted)
    async def deleted(session_id: str) -> None:
        refresh(session_id)

    ctx.spawn(logs.follow())
    yield logs
    logs.close()
