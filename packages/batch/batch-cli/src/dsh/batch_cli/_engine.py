"""Mounts the runner that --engine names, and stops its work at a signal."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from dsh.batch import Runner
from dsh.core import ConfigError, DshError, Host, Row, describe, flags_of, nearest

_PREFIX = "runner-"


class Engine:
    def __init__(self, name: str, options: Mapping[str, Any], trust: bool) -> None:
        """Raises ConfigError unless it is installed, and takes those options."""
        self._host = host = Host("base")
        known = [
            it[len(_PREFIX) :] for it in host.installed["dsh.plugins"] if it.startswith(_PREFIX)
        ]
        if name == "temporal" and name not in known:
            raise ConfigError(
                "the Temporal engine is not installed. Get it with: dsh plugin add dsh-temporal"
            )
        if name not in known:
            raise ConfigError(
                f"there is no engine {name!r}.{nearest(name, known)} Engines: {', '.join(known)}."
            )
        host.flags, host.trust.everything = dict(options), trust
        row = Row("runner", f"{_PREFIX}{name}")
        configured = (it for it in host.composition.rows if it.name == row.name)  # though disabled
        self._specs = host.prepare([next(configured, row)])
        if failure := self._specs[0].failure:
            raise ConfigError(f"the engine {name} cannot be loaded: {failure}")
        plugins = [spec.plugin for spec in self._specs if spec.plugin]
        taken = {it.names[0] for plugin in plugins for it in flags_of(plugin.config)}
        for flag in sorted(options.keys() - taken):
            raise ConfigError(f"the engine {name} takes no {flag}. Add --engine temporal.")

    def drive(
        self, work: Callable[[Runner], Awaitable[None]], stopping: Callable[[], object]
    ) -> int:
        """Gives 0 once the work has ended, or the exit status for the signal that stopped it."""
        # Not asyncio.run: it would wait for threads that plugins left blocked.
        return asyncio.new_event_loop().run_until_complete(self._live(work, stopping))

    async def _live(
        self, work: Callable[[Runner], Awaitable[None]], stopping: Callable[[], object]
    ) -> int:
        task = asyncio.create_task(self._serve(work))
        received: list[int] = []

        def on_signal(number: int) -> None:
            if received:
                os._exit(received[0])
            received.append(130 if number == signal.SIGINT else 1)
            task.cancel()
            stopping()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
        await asyncio.wait([task])
        await self._host.tree.close()
        return received[0] if task.cancelled() else task.result() or 0

    async def _serve(self, work: Callable[[Runner], Awaitable[None]]) -> None:
        for problem in await self._host.start(self._specs):
            raise ConfigError(problem)
        try:
            await work(self._host.tree.ctx.require(Runner))
        except (ExceptionGroup, OSError) as error:
            raise DshError(describe(error)) from None  # pyright: ignore[reportUnknownArgumentType]
