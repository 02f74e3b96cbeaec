"""Hot reload: saving a plugin, patch or profile changes the running tree, as a transaction."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from dsh.agent import Agent, agent_loop_error, agent_turn_stopping
from dsh.commands import Commands, Invocation
from dsh.core import Context, Host, blame, flag, plugin
from dsh.llm import ModelError
from dsh.reload import Reloaded, Reloader

if TYPE_CHECKING:
    from ._engine import Engine


@attrs.frozen
class Config:
    watch: bool = flag(
        "--watch/--no-watch", default=False, help="Reload plugins and patches when they are saved."
    )


class _LazyReloader:
    """A run that never reloads does not load the machinery."""

    def __init__(self, host: Host) -> None:
        self._host = host

    @cached_property
    def engine(self) -> "Engine":
        from ._engine import Engine

        return Engine(self._host)

    @property
    def used(self) -> bool:
        return "engine" in vars(self)

    @property
    def history(self) -> Sequence[Reloaded]:
        return self.engine.history

    async def reload(self, paths: Collection[Path] | None = None) -> Reloaded:
        return await self.engine.reload(paths)


@plugin
def hmr(ctx: Context, host: Host, commands: Commands | None, config: Config) -> Reloader:
    """Reloads plugins and configuration as a transaction that rolls back on failure."""
    reloader = ctx.keep("reloader", lambda: _LazyReloader(host))

    async def watch() -> None:
        await host.tree.settled()
        from ._watcher import watch_files

        await watch_files(reloader.engine)

    async def reload(invocation: Invocation) -> str | None:
        """Apply changed plugins and patches now. `force` stops waiting for running steps."""
        if invocation.argument == "force":
            host.gate.force()
            return None
        report = await reloader.reload()
        return report.text if report.outcome == "unchanged" else None

    async def plugins(_: Invocation) -> str:
        """List the mounted plugins, and say why any of them does not run."""
        mounts = host.tree.mounts.values()
        active = [f"`{mount.id}`" for mount in mounts if mount.state == "active"]
        idle = [f"- {host.tree.graph.why(mount)}" for mount in mounts if mount.state != "active"]
        return "\n\n".join([f"{len(active)} active: {', '.join(active)}", "\n".join(idle)]).strip()

    @ctx.on(agent_loop_error, priority=-100)
    async def take_back_loop(agent: Agent, error: Exception) -> bool | None:
        if not reloader.used or isinstance(error, ModelError) or blame(error):
            return None
        return await reloader.engine.take_back_loop(agent, error) or None

    @ctx.on(agent_turn_stopping)
    async def end_trial(agent: Agent) -> None:
        if reloader.used and not agent.parent:
            reloader.engine.end_trial()

    if config.watch and not host.inert:
        ctx.spawn(watch())
    if commands:
        commands.register(ctx, usage="[force]")(reload)
        commands.register(ctx)(plugins)
    return reloader
