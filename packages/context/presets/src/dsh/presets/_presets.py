"""A work mode is a scope, with its rows mounted once. An agent's scope lies in its mode's."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dsh.agent import Agent, Agents, agent_created
from dsh.core import ConfigError, Context, Host, Row, Scope, nearest, service
from dsh.session import Record

STANDARD = "standard"


class Preset(NamedTuple):
    id: str
    description: str


class PresetSelected(Record, frozen=True):
    TYPE = "agent-preset/selected"
    preset: str


@service("presets")
class Presets:
    def __init__(self, ctx: Context, host: Host, agents: Agents) -> None:
        self._ctx = ctx
        self._host = host
        self._agents = agents
        self._scopes = ctx.keep("scopes", dict[str, Scope])  # agents stay in them over a reload
        self._mounted: dict[str, bytes] = {STANDARD: b""}  # the file that each was mounted from
        self._mounting = asyncio.Lock()

    def list(self) -> list[Preset]:
        """Every work mode, `standard` first. A broken one says so in its description."""
        from ._files import files, read

        found = {STANDARD: "Every standard tool."}
        for name, path in files(self._host.home).items():
            try:
                found[name] = read(path).description
            except ConfigError as error:
                found[name] = f"Broken: {error}"
        return [Preset(*pair) for pair in found.items()]

    def file(self, name: str) -> Path | None:
        """The file that defines a work mode, if one does."""
        from ._files import files

        return files(self._host.home).get(name)

    def check(self, path: Path, text: bytes) -> None:
        """Raise ConfigError unless `text`, saved at `path`, would be a work mode. Runs no code."""
        from ._files import read

        self._host.check(read(path, text).rows)

    def of(self, agent: Agent) -> str:
        """The id of the agent's work mode. A subagent has its parent's."""
        selected = agent.root.session.latest(PresetSelected)
        return selected.preset if selected else STANDARD

    async def select(self, agent: Agent, name: str) -> None:
        """Put the agent and its subagents in a work mode, from their next step.

        Raises ConfigError, and changes nothing, if there is no such mode or its rows do not start.
        """
        if agent.parent:
            raise ConfigError("a subagent has its parent's work mode. Change that one.")
        if name == STANDARD == self.of(agent):
            return
        scope = await self._mount(name)
        for member in [it for it in self._agents.live.values() if it.root is agent]:
            known = agent_created.listeners(member.ctx.scope)
            member.ctx.scope.move_into(scope)
            self.record(member, name)
            # The mode's rows have not heard of this agent yet.
            greeted: set[str] = member.ctx.scope.tables.setdefault("presets entered", set())
            if name not in greeted:
                greeted.add(name)
                for listener in agent_created.listeners(scope):
                    if listener not in known:
                        await listener({"agent": member, "resumed": bool(member.progress.turn)})

    def record(self, agent: Agent, name: str) -> None:
        if (agent.session.latest(PresetSelected) or PresetSelected(STANDARD)).preset != name:
            agent.session.append(PresetSelected(name))

    async def restore(self, agent: Agent) -> None:
        """Mount the agent's mode again if a reload of this plugin took its rows down."""
        if (name := self.of(agent)) not in self._mounted:
            await self._mount(name)

    async def _mount(self, name: str) -> Scope:
        if name == STANDARD:
            return self._ctx.scope
        from ._files import files, read

        known = files(self._host.home)
        if name not in known:
            names = [STANDARD, *known]
            raise ConfigError(
                f"there is no preset {name!r}.{nearest(name, names)} Presets: {', '.join(names)}. "
                f"Your own go in {self._host.home.path / 'presets'}."
            )
        scope = self._scopes.setdefault(name, Scope(f"preset {name}", self._ctx.scope))
        async with self._mounting:
            rows, content = read(known[name]).rows, known[name].read_bytes()
            if self._mounted.get(name) != content:
                await self._attach(name, rows, scope)
                self._mounted[name] = content
        return scope

    async def _attach(self, name: str, rows: Sequence[Row], scope: Scope) -> None:
        host = self._host
        outcome = await host.tree.attach(self._ctx, f"preset-{name}", host.prepare(rows), scope)
        waiting = (
            it for it in host.tree.mounts.values() if it.scope is scope and it.state != "active"
        )
        if problems := [*map(str, outcome.failures)] or [*map(host.tree.graph.why, waiting)]:
            raise ConfigError(f"the preset {name!r} cannot start: {' '.join(problems)}")
