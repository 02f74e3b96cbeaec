"""Gives each session its servers: follows the files, asks for trust, and reports."""

import asyncio
import re
import time

from dsh.agent import Agent, Input, Stop
from dsh.approval.consent import Consent
from dsh.commands import Command, Invocation
from dsh.core import Context, DshError, Home, Registry, Trust, nearest
from dsh.llm import Json

from ._outfit import Outfit
from ._prompts import commands_of, expand_prompts
from ._site import Entry, Site, connections

_FRESH_SECONDS = 1.0


class _Session:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.entries: dict[str, Entry] = {}
        self.looked = 0.0
        self.told: set[str] = set()


class Hub:
    def __init__(
        self, ctx: Context, home: Home, given: Registry[Json], wait: float, max_tools: int
    ) -> None:
        self._ctx = ctx
        self._home = home
        self._given = given
        self._wait = wait
        self._max_tools = max_tools
        self._sites: dict[str, Site] = {}
        self._sessions: dict[Agent, _Session] = {}
        self._outfits: dict[Agent, Outfit] = {}

    def follow(self, agent: Agent, fresh: bool = True) -> _Session:
        """Start whatever needs no question. Subagents use the servers of their root."""
        root = agent.root
        session = self._sessions.get(root) or self._join(root)
        if fresh or time.monotonic() - session.looked > _FRESH_SECONDS:
            files = dict(session.site.files)
            self._look(root, session)
            if files != session.site.files:  # or an idle session would keep a removed server alive
                for other, its in self._sessions.items():
                    self._look(other, its)
        return session

    async def before_step(self, agent: Agent, messages: Input) -> Input | Stop:
        opening = not (agent.progress.step or agent.parent)
        session = self.follow(agent, fresh=opening)
        if opening:
            await self._ask(agent, session)
        servers = list(connections(session.entries))
        for it in servers:
            await it.settle(self._wait)
        self._warn(agent.root, session)
        if agent not in self._outfits:
            ctx = self._ctx.within(agent.ctx)
            self._outfits[agent] = Outfit(ctx, agent, self._max_tools)
            ctx.defer(lambda: self._outfits.pop(agent))
        await self._outfits[agent].update(servers)
        return await expand_prompts(agent, messages, servers)

    def prompts(self, agent: Agent) -> dict[str, Command]:
        return commands_of(connections(self.follow(agent, fresh=False).entries))

    async def command(self, invocation: Invocation) -> str:
        agent = invocation.agent
        session = self.follow(agent)
        verb, _, name = invocation.argument.strip().partition(" ")
        if verb not in ("", "restart"):
            raise DshError("type /mcp, or /mcp restart with or without a server's name.")
        if name and name not in session.entries:
            raise DshError(f"there is no MCP server {name!r}.{nearest(name, session.entries)}")
        if verb:
            for it in connections(session.entries):
                if name in ("", it.name):
                    session.site.stop(it.definition)
            session.site.consent.refused.clear()
        await self._ask(agent, self.follow(agent))
        await asyncio.gather(*(it.settle(self._wait) for it in connections(session.entries)))
        lines = [f"- {_literal(name)}: {_state(it)}" for name, it in session.entries.items()]
        return (
            "\n".join(lines) or f"No MCP server is set up. Add one to {self._home.path}/mcp.json."
        )

    def _look(self, root: Agent, session: _Session) -> None:
        given = {name: ("given", it) for name, it in self._given.view(root.ctx).items()}
        session.entries = session.site.entries(root.id, given)
        session.looked = time.monotonic()

    def _join(self, root: Agent) -> _Session:
        folder = root.cwd
        if folder not in self._sites:
            consent = Consent(self._ctx.require(Trust), "MCP server")
            ctx = self._ctx.child("mcp", self._ctx.scope)
            self._sites[folder] = Site(ctx, self._home, folder, consent)
        site = self._sites[folder]

        async def leave() -> None:
            del self._sessions[root]
            site.wanted.pop(root.id, None)
            site.prune()
            if not site.wanted and self._sites.get(folder) is site:
                await self._sites.pop(folder).ctx.close()

        self._ctx.within(root.ctx).defer(leave, "MCP session")
        self._sessions[root] = _Session(site)
        return self._sessions[root]

    async def _ask(self, agent: Agent, session: _Session) -> None:
        """Approving a file may bring up the scripts that it names."""
        while True:
            waiting = [it.unapproved for it in session.entries.values() if it.unapproved]
            if all([await session.site.consent.ask(agent, it) for it in waiting]):
                return
            self.follow(agent)

    def _warn(self, root: Agent, session: _Session) -> None:
        for name, entry in session.entries.items():
            it = entry.connection
            slow = it and it.state == "connecting" and "it is slow to start, and joins when ready."
            problem = entry.problem or slow or (it.problem if it else "")
            # What a server prints may differ at each attempt.
            if problem and (key := name + problem.partition(" It printed")[0]) not in session.told:
                session.told.add(key)
                subject = f"MCP server {name}" if entry.source else "MCP"
                root.notify(f"{subject}: {problem}", warning=True)


def _state(entry: Entry) -> str:
    source = f" From {_literal(entry.source)}." if entry.source not in ("", "given") else ""
    if not (it := entry.connection):
        return (
            f"not started: {_literal(entry.problem)}" if entry.problem else "disabled."
        ) + source
    if it.state != "connected" or not (link := it.link):
        return f"{it.state}{f': {_literal(it.problem)}' if it.problem else '.'}{source}"
    more = ", resources" if link.has_resources else ""
    return f"connected. Tools: {len(link.tools)}, prompts: {len(link.prompts)}{more}.{source}"


def _literal(text: str) -> str:
    """As Markdown that shows just this text."""
    return re.sub(r"([\\`*_\[\]<>&~|])", r"\\\1", " ".join(text.split()))
