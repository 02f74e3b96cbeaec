"""Runs reloads one at a time, and tells everyone how each ended."""

import asyncio
import contextvars
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from dsh.agent import Agents
from dsh.core import DshError, Host, explain
from dsh.reload import Reloaded, reload_done

from ._plan import Planner
from ._saves import CONFIG, Saves
from ._transaction import Transaction, report
from ._units import Edits, Units

_KEPT_REPORTS = 100


class Engine:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.history: list[Reloaded] = []
        self.units = Units(host)
        self.units.discover()
        self.saves = Saves(host, self.units)
        self._planner = Planner(host, self.units)
        self._declined: set[str] = set()  # not to be asked about again until they are saved
        self._lock = asyncio.Lock()

    async def reload(self, paths: Collection[Path] | None = None) -> Reloaded:
        """Apply what was saved among `paths`; with None, all that differs from what runs."""

        async def alone() -> Reloaded:
            async with self._lock:
                try:
                    return self._publish(await self._reload(paths))
                except Exception as error:
                    return self._publish(report("broken", f"The reload broke: {explain(error)}"))

        # The kernel owns the task, so it runs to its end even if it restarts its own caller.
        task: Any = contextvars.Context().run(self.host.tree.ctx.spawn, alone())
        return await asyncio.shield(task)

    async def _reload(self, paths: Collection[Path] | None) -> Reloaded:
        saved = await self.saves.find(paths)
        for name in self.saves.site.outdated() if CONFIG in saved else ():
            text = f"{name} has new libraries, or a new folder. To use those: /restart."
            self._publish(report("needs-restart", text))
        fixed = [unit for unit in saved if self.units.needs_restart(unit)]
        if fixed:
            for unit in fixed:
                self.units.accept(saved.pop(unit))
            text = f"{', '.join(fixed)} changed. The kernel and contracts need a restart: /restart."
            if not saved:
                return report("needs-restart", text)
            self._publish(report("needs-restart", text))
        if not saved:
            return report("unchanged", "Nothing has changed.")
        # An edit that was rejected may work with this one. If not, it must not block this one.
        earlier = {unit: it for unit, it in self.saves.rejected.items() if unit not in saved}
        again = {unit: it for unit, it in earlier.items() if unit not in self._declined}
        result = await self._attempt(saved | again, earlier.keys() - again)
        if again and result.outcome in ("rolled-back", "declined"):
            result = await self._attempt(saved, earlier)
        self._declined -= saved.keys()
        if result.outcome == "declined":
            self._declined |= saved.keys()
        if not result.succeeded:
            self.saves.rejected |= saved
        return result

    async def _attempt(self, saved: dict[str, Edits], held_back: Collection[str]) -> Reloaded:
        transaction = Transaction(self.host, self.units, self._planner, saved, held_back)
        result = await transaction.run()
        self.units.discover()
        rejected = self.saves.rejected
        if not result.succeeded:
            # A new file has no edit to hold back, but its row can be.
            for unit in transaction.culprits if CONFIG in saved else ():
                rejected.setdefault(unit, {})
            return result
        for unit in saved:
            rejected.pop(unit, None)
        if state := saved.get(CONFIG):
            self.saves.mounted(state)
            if held_back:
                rejected[CONFIG] = {}  # rows were left out, so the next save looks at them again
        return result

    def _publish(self, result: Reloaded) -> Reloaded:
        if result.outcome != "unchanged":
            self.history = [*self.history[1 - _KEPT_REPORTS :], result]
            ctx = self.host.tree.ctx
            agents = ctx.get(Agents)
            for agent in list(agents.live.values()) if agents else ():
                with suppress(DshError):  # a log that cannot be written says so at its next step
                    agent.session.append(result)
            ctx.emit(reload_done, result)
        return result
