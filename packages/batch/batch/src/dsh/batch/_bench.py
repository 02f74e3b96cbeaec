"""Runs trials as agents in this process, with one Host for each variant."""

import asyncio
import resource
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from dsh.agent import Agents
from dsh.budget import Budgets
from dsh.core import (
    ConfigError,
    Context,
    DshError,
    Failure,
    Host,
    Plugin,
    Row,
    explain,
    flags_of,
    plugin_failed,
)
from dsh.llm import Models
from dsh.sandbox import sandbox_gap
from dsh.session import SessionStore, session_deleted
from dsh.subprocess import Subprocess

from ._copy import Copy
from ._folders import remove_tree
from ._logs import TrialLogs
from ._sources import Sources
from ._throttle import Throttle
from ._trial import Checkpoints, Run, caches_of, failure
from ._values import Plan, Result, Trial, Variant, digest

# These keep data for each workspace or session in the home, for a person who comes back to it.
_UNUSED_ROWS = ("rewind", "session-index", "tool-session-query", "hmr")


class Bench:
    """Use it with `async with`, which raises ConfigError if a variant cannot run."""

    def __init__(
        self,
        plan: Plan,
        folder: Path,
        sources: Sources,
        notify: Callable[[str], object],
        trust: bool = False,
    ) -> None:
        """The copies go in `folder`. `trust` is --trust."""
        self.throttle = Throttle(notify)
        self._plan = plan
        self._copies = folder / "copies"
        self._sources = sources
        self._notify = notify
        self._trust = trust
        self._logs = TrialLogs()
        self._hosts: dict[str, Host] = {}

    async def __aenter__(self) -> Self:
        if not shutil.which("git"):
            raise ConfigError("a batch needs git for its diffs. Install it.")
        with suppress(ValueError, OSError):  # each trial holds a log, a socket and pipes
            _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 16), most))
        try:
            for variant in self._plan.variants:
                await self._start(variant)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._hosts:
            await self._hosts.popitem()[1].tree.close()

    async def run(self, trial: Trial, out: Path, checkpoints: Checkpoints | None = None) -> Result:
        """Begin the trial, or go on from its log in `out`. Only a cancel leaves it unfinished.

        Its copy stays until `clear`, which is for when the result is safe.
        """
        ctx = self._hosts[trial.variant].tree.ctx
        session_id = digest(f"{self._plan.id}/{trial.key}".encode())
        try:
            async with self._sources.frozen(trial.task) as source:
                copy = Copy(self._copies / trial.short_key, source.folder)
                run = Run(ctx, session_id, trial, copy, out, source.commit, checkpoints)
                await asyncio.to_thread(run.prepare)
                with self._logs.of(session_id, out) as family:
                    result = await run.finish(self._plan.check_seconds)
            for name in family:  # the home keeps nothing of them
                await ctx.parallel(session_deleted, name)
        except Exception as error:
            return failure(trial, explain(error))
        return result

    async def clear(self, trial: Trial) -> None:
        await asyncio.to_thread(remove_tree, self._copies / trial.short_key)

    async def _start(self, variant: Variant) -> None:
        def batch_logs() -> SessionStore:
            """Keeps each task's log in its folder of the batch."""
            return self._logs

        def batch_throttle(ctx: Context) -> None:
            """Slows the whole batch at a rate limit."""
            self.throttle.govern(ctx)

        rows = [
            Row("session-persistence-jsonl", Plugin(batch_logs, guard=False)),
            Row("batch-throttle", Plugin(batch_throttle, guard=False)),
            *(Row(it, it, disabled=True) for it in _UNUSED_ROWS),
        ]
        host = Host("base", [Path(it) for it in variant.patches], extra_rows=rows)
        self._hosts[variant.name] = host
        host.flags = dict(self._plan.flags)
        host.trust.everything = self._trust

        @host.tree.ctx.on(plugin_failed)
        def report(failure: Failure) -> None:
            self._notify(f"in the variant {variant.name!r}, plugin {failure}")

        problems = await host.start()
        try:
            self._check_rows(host, variant)
            await self._rehearse(host)
        except DshError as error:
            where = f"the variant {variant.name!r} cannot run: " if variant.patches else ""
            raise ConfigError(f"{where}{error}") from None
        for problem in problems:
            self._notify(problem)

    def _check_rows(self, host: Host, variant: Variant) -> None:
        """A variant that ran without its own plugin would be measured as something it is not."""
        layers = {f"--patch {it}" for it in variant.patches}
        taken: set[str] = set()
        for mount in host.tree.mounts.values():
            spec = mount.spec
            if mount.state != "active" and layers.intersection(spec.row.layers):
                raise ConfigError(host.tree.graph.why(mount))
            if mount.state == "active" and spec.plugin:
                taken.update(it.names[0] for it in flags_of(spec.plugin.config))
        for flag in sorted(self._plan.flags.keys() - taken):
            raise ConfigError(f"no running plugin takes {flag}. Enable its row, or leave it out.")

    async def _rehearse(self, host: Host) -> None:
        """Make an agent and ask nothing, to find now what would fail every task."""
        ctx = host.tree.ctx
        (folder := self._copies / "rehearsal").mkdir(parents=True, exist_ok=True)
        host.trust.expose(str(self._copies))  # once, not for each copy
        (folder / "log.jsonl").unlink(missing_ok=True)
        with self._logs.of("rehearsal", folder):
            agent = await ctx.require(Agents).create(folder, session_id="rehearsal")
            try:
                ctx.require(Models).check(agent.ctx, agent.model)
                ctx.require(Budgets)
                if not (world := agent.ctx.require(Subprocess).world).local:
                    raise ConfigError(f"the tasks' copies are here, not on {world.name}.")
                if gap := sandbox_gap(agent.ctx, world, agent.workplace):
                    raise ConfigError(
                        f"nobody can approve commands in a batch, and {gap}. On a machine that "
                        "may be damaged, add --permission danger-full-access."
                    )
            finally:
                for cache in caches_of(agent):
                    remove_tree(cache)
                await agent.close()
