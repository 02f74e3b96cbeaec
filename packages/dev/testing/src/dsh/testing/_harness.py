"""dsh inside the test's own process."""

import json
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from dsh.agent import Agent, Agents, Outcome
from dsh.core import Context, Failure, Home, Host, Plugin, Row, plugin_failed, plugins_in
from dsh.history import AssistantSaid, ToolReturned
from dsh.llm import AssistantMessage, Call, Content
from dsh.tools import ToolResult, Tools

from ._request import Json
from ._user import Patch, User

T = TypeVar("T")


class Harness:
    """Plugins read the process's environment, so it should be `user.env`, as in the fixture."""

    def __init__(self, user: User) -> None:
        self.user = user
        self.failures: list[Failure] = []  # of plugins that were running
        self._host: Host | None = None
        self._agent: Agent | None = None
        self._calls = count(1)

    @property
    def host(self) -> Host:
        if self._host is None:
            raise AssertionError("call `await harness.start()` first")
        return self._host

    @property
    def ctx(self) -> Context:
        """The root context, on which a test can listen and register."""
        return self.host.tree.ctx

    @property
    def agent(self) -> Agent:
        if self._agent is None:
            raise AssertionError("call `await harness.start()` or `new_agent()` first")
        return self._agent

    async def start(
        self,
        *plugins: Plugin | Row | str,
        patch: Patch = (),
        profile: str = "base",
        flags: Mapping[str, object] = {},
        agent: bool = True,
        check: bool = True,
    ) -> list[str]:
        """Mount the profile and `plugins` (functions, rows or entry point names); make an agent.

        With `check`, a plugin that does not run fails the test. Without, they are listed.
        """
        await self.close()
        patches = [self.user.write_patch(patch, "harness.yml")] if patch else []
        rows = [_row(it) for it in plugins]
        self._host = Host(profile, patches, home=Home(self.user.dsh_home), extra_rows=rows)
        self._host.flags.update(flags)

        @self.ctx.on(plugin_failed)
        def note(failure: Failure) -> None:
            self.failures.append(failure)

        problems = await self._host.start()
        if check and problems:
            raise AssertionError("\n".join(problems))
        if agent:
            await self.new_agent()
        return problems

    async def mount(self, plugin: Plugin | Row | ModuleType) -> None:
        """Mount a plugin, or a module's, for `agent` alone. It may stand in for a provider."""
        plugins = plugins_in(plugin) if isinstance(plugin, ModuleType) else [plugin]
        rows, tree = [_row(it) for it in plugins], self.host.tree
        outcome = await tree.attach(
            self.agent.ctx, f"{self.agent.id}:{rows[0].id}", self.host.prepare(rows)
        )
        mounts = (tree.mounts[it] for it in outcome.changed if it in tree.mounts)
        waiting = [tree.graph.why(mount) for mount in mounts if mount.state != "active"]
        if problems := [*map(str, outcome.failures), *waiting]:
            raise AssertionError("\n".join(problems))

    async def new_agent(self, cwd: Path | None = None, **options: Any) -> Agent:
        """Make `agent` one on a new session. `options` are those of `Agents.create`."""
        self._agent = await self.get(Agents).create(cwd or self.user.workspace, **options)
        return self._agent

    async def resume(self, session_id: str | None = None) -> Agent:
        """Close `agent`, and make it one on that log, or else on its own."""
        session_id = session_id or self.agent.id
        if self._agent:
            await self._agent.close()
        self._agent = await self.get(Agents).resume(session_id)
        return self._agent

    def get(self, service: type[T]) -> T:
        return (self._agent.ctx if self._agent else self.ctx).require(service)

    async def run(self, task: Content) -> Outcome:
        """Run one turn. Starts the harness if need be."""
        if self._host is None:
            await self.start()
        return await self.agent.run(task)

    async def call(self, tool: str, /, **arguments: object) -> ToolResult:
        """Call a tool as the model would: through the pool and the pipeline, and logged."""
        if self._host is None:
            await self.start()
        agent, session = self.agent, self.agent.session
        call = Call(f"direct_{len(session)}_{next(self._calls)}", tool, json.dumps(arguments))
        start = len(session)
        async with self.host.gate.hold(f"a call of {tool}"), self.get(Tools).pool(agent) as pool:
            session.append(AssistantSaid(AssistantMessage((call,))))
            await pool.run([call])
        results = (event.data for event in session.read(ToolReturned, start=start))
        own = next(it for it in results if it.message.call_id == call.id)
        return ToolResult(own.message.content, own.message.is_error, own.meta)

    async def replay(
        self,
        log: str | Path,
        *plugins: Plugin | Row | str,
        patch: Patch = (),
        profile: str | None = None,
        live: Sequence[str] = (),
    ) -> int:
        """Play a recorded session with `plugins` mounted, and fail at the first difference.

        `live` names read-only tools to really run, in the test's workspace. Gives the steps played.
        """
        from dsh.replay import read_log, replay

        played = await replay(
            read_log(Path(log)),
            profile=profile,
            patches=[self.user.write_patch(patch, "replay.yml")] if patch else [],
            rows=[_row(it) for it in plugins],
            live=live,
            workspace=self.user.workspace,
        )
        if played.difference:
            raise AssertionError(str(played.difference))
        return played.steps

    def events(self, *types: str) -> list[Json]:
        """The events of those types, or all, in the agent's log, as plain data."""
        found: Sequence[Json] = [json.loads(line) for line in self.agent.session.lines()]
        return [event for event in found if not types or event["type"] in types]

    async def close(self) -> None:
        host, self._host, self._agent = self._host, None, None
        if host:
            await host.tree.close()


def _row(plugin: Plugin | Row | str) -> Row:
    if isinstance(plugin, Row):
        return plugin
    return Row(plugin if isinstance(plugin, str) else plugin.name, plugin)
