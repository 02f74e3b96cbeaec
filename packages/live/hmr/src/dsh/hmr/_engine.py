"""Runs reloads one at a time, and tells everyone how each ended."""

import asyncio
import contextvars
from collections.abc import Collection, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from dsh.agent import Agent, Agents
from dsh.core import DshError, Failure, Host, explain
from dsh.reload import Reloaded, reload_done

from ._plan import Planner
from ._saves import CONFIG, Saves
from ._transaction import Transaction, report
from ._units import Edits, Units

T = TypeVar("T")
_KEPT_REPORTS = 100


class _Commit(NamedTuple):
    transaction: Transaction
    saved: dict[str, Edits]
    configuration: Edits  # as it was before
    rows: tuple[str, ...]


class Engine:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.history: list[Reloaded] = []
        self.units = Units(host)
        self.units.discover()
        self.saves = Saves(host, self.units)
        self._planner = Planner(host, self.units)
        self._not_again: set[str] = set()  # rejected, and not tried with other saves
        self._trial: _Commit | None = None  # the latest commit, if it brought a new loop
        self._lock = asyncio.Lock()

    async def reload(self, paths: Collection[Path] | None = None) -> Reloaded:
        """Apply what was saved among `paths`; with None, all that differs from what runs."""

        async def alone() -> Reloaded:
            async with self._lock:
                try:
                    return self._publish(await self._reload(paths))
                except Exception as error:
                    return self._publish(report("broken", f"The reload broke: {explain(error)}"))

        return await self._to_the_end(alone())

    async def take_back_loop(self, agent: Agent, error: Exception) -> bool:
        """A loop shows only in a step that it is broken. If it is new, undo its reload."""
        tree, trial = self.host.tree, self._trial
        loop = None if agent.loop else tree.graph.provider("loop", agent.ctx.scope, {})
        if not (trial and loop and loop.id in trial.rows):
            return False
        failure, broken = Failure.of(loop.id, error, loop.place), loop.spec

        async def alone() -> bool:
            async with self._lock:
                if self._trial is trial:  # else another session was first
                    result = self._publish(await trial.transaction.take_back(failure))
                    self._trial = None
                    if result.outcome == "rolled-back":
                        self.saves.mounted = trial.configuration
                        unit = self.units.of_row(broken.row) or CONFIG
                        self.saves.rejected |= {unit: {}} | trial.saved
                        self._not_again |= {unit, *trial.saved} - {CONFIG}
                return loop.spec is not broken or loop.state == "disposed"

        return await self._to_the_end(alone())

    def end_trial(self) -> None:
        self._trial = None

    async def _to_the_end(self, work: Coroutine[Any, Any, T]) -> T:
        # The kernel owns the task, so it runs to its end even if it restarts its own caller.
        task: Any = contextvars.Context().run(self.host.tree.ctx.spawn, work)
        return await asyncio.shield(task)

    async def _reload(self, paths: Collection[Path] | None) -> Reloaded:
        refused = set(self.saves.rejected)
        saved = await self.saves.find(paths)
        if paths is None:
            self._not_again.clear()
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
            if refused - self.saves.rejected.keys():  # or the last word on screen is the error
                mended = report("unchanged", "The edit is taken back: what is saved is what runs.")
                self.host.tree.ctx.emit(reload_done, mended)
            return report("unchanged", "Nothing has changed.")
        # An edit that was rejected may work with this one. If not, it must not block this one.
        earlier = {unit: it for unit, it in self.saves.rejected.items() if unit not in saved}
        again = {unit: it for unit, it in earlier.items() if unit not in self._not_again}
        result = await self._attempt(saved | again, earlier.keys() - again)
        if again and result.outcome in ("rolled-back", "declined"):
            result = await self._attempt(saved, earlier)
        self._not_again -= saved.keys()
        if result.outcome == "declined":
            self._not_again |= saved.keys()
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
        loop = self.host.tree.graph.provider("loop", self.host.tree.scope, {})
        commit = _Commit(transaction, saved, self.saves.mounted, result.rows)
        self._trial = commit if loop and loop.id in result.rows else None
        for unit in saved:
            rejected.pop(unit, None)
        if state := saved.get(CONFIG):
            self.saves.mounted = state | self.host.composition.files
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
