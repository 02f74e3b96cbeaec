"""One reload: validate beside the old tree, wait for a step boundary, then swap or undo."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

from dsh.approval import Approvals
from dsh.core import Composition, ConfigError, Failure, Host, Outcome, Row, Unapproved
from dsh.reload import Ending, Reloaded, reload_pending

from ._modules import Versions
from ._plan import Plan, Planner
from ._saves import CONFIG
from ._units import Edits, Units


class _Declined(Exception):
    pass


class Transaction:
    def __init__(
        self,
        host: Host,
        units: Units,
        planner: Planner,
        saved: Mapping[str, Edits],
        held_back: Collection[str] = (),
    ) -> None:
        self.culprits: set[str] = set()  # the units of the rows that failed
        self._host = host
        self._units = units
        self._planner = planner
        self._held_back = held_back
        self._reconfigures = CONFIG in saved
        self._edits = {k: v for unit in saved if unit != CONFIG for k, v in saved[unit].items()}
        self._reloaded = units.with_importers(saved.keys() - {CONFIG})
        self._versions = Versions(host.sources, self._reloaded, self._edits)
        self._composition: Composition = host.composition
        self._rows: list[Row] | None = None
        self._before = (host.composition, planner.rows)
        self._way_back = Plan({})

    async def run(self) -> Reloaded:
        try:
            plan = await self._validate()
            summary = _summary(plan, self._host.tree.mounts)
            self._way_back = self._planner.inverse(plan)
            outcome = await self._swap(plan, self._versions.show_new, self._versions.show_old)
        except _Declined as error:
            remedy = "/reload asks again; headless needs --trust."
            return report("declined", f"Not reloaded: {error} is not approved. {remedy}")
        except ConfigError as error:
            self._versions.show_old()
            return report("rolled-back", _rolled_back([error]))
        if outcome.committed:
            self._host.composition = self._composition
            if self._rows is not None:
                self._planner.adopt(self._rows)
            return report("committed" if plan.changes else "unchanged", summary, outcome.changed)
        failed = (plan.changes.get(failure.row) for failure in outcome.failures)
        self.culprits = {self._units.of_row(spec.row) or "" for spec in failed if spec} - {CONFIG}
        if outcome.unrestored:
            lines = [
                "The reload failed:",
                *outcome.failures,
                "So did the rollback. Not running now:",
                *outcome.unrestored,
            ]
            return report("broken", "\n".join(map(str, lines)), outcome.changed)
        return report("rolled-back", _rolled_back(outcome.failures), outcome.changed)

    async def take_back(self, failure: Failure) -> Reloaded:
        """Undo the commit, which must be the latest."""
        versions = self._versions
        outcome = await self._swap(self._way_back, versions.show_old, versions.show_new)
        if not outcome.committed:
            lines = [failure, "The old version could not be brought back:", *outcome.failures]
            return report("broken", "\n".join(map(str, lines)), outcome.changed)
        self._host.composition, rows = self._before
        self._planner.adopt(rows)
        return report("rolled-back", _rolled_back([failure]), outcome.changed)

    async def _validate(self) -> Plan:
        """Afterwards the old modules are in place again: steps may go on for a while yet."""
        trust = self._host.trust
        unchecked = {path: content for path, content in self._edits.items() if content}
        while True:
            for path, content in unchecked.items():
                await self._approve(path, content)
            trust.refused.clear()
            self._versions = Versions(self._host.sources, self._reloaded, self._edits)
            with suppress(Unapproved):
                plan = self._load()
                # A row that was refused before, and still is, is no part of this change.
                if not (trust.refused and plan.failures):
                    return plan
            unchecked = dict(trust.refused)

    def _load(self) -> Plan:
        self._versions.show_new()
        try:
            for unit in self._reloaded:
                self._host.sources.take_on(unit, self._units.roots[unit])
            if self._reconfigures:
                self._host.installed.refresh()
                self._composition = self._host.compose()
                self._rows = self._planner.rows_of(self._composition, self._held_back)
            return self._planner.plan(self._reloaded, self._rows)
        finally:
            self._versions.show_old()

    async def _approve(self, path: Path, content: bytes) -> None:
        try:
            self._host.trust.check(path, content)
        except Unapproved:
            approvals = self._host.tree.ctx.get(Approvals)
            if not (approvals and await approvals.trusts(None, path, content, "reload")):
                raise _Declined(path) from None

    async def _swap(self, plan: Plan, do: Callable[[], None], undo: Callable[[], None]) -> Outcome:
        tree = self._host.tree
        if failures := plan.failures:
            return Outcome(tuple(plan.changes), tuple(failures), committed=False)

        def waiting(blockers: list[str], overdue: bool) -> None:
            tree.ctx.emit(reload_pending, blockers, overdue)

        # With nothing to stop or start, there is no need to wait for steps.
        async with self._host.gate.closed(waiting) if plan.changes else nullcontext():
            do()
            # Branches come and go while a reload waits.
            changes = {k: v for k, v in plan.changes.items() if k in tree.mounts}
            if plan.specs is None:
                return await tree.update(changes, undo)
            attached = {k: v for k, v in changes.items() if k not in tree.configured}
            return await tree.apply(plan.specs, atomic=True, also=attached, undo=undo)


def report(outcome: Ending, text: str, rows: tuple[str, ...] = ()) -> Reloaded:
    return Reloaded(outcome, text, rows, time.time())


def _rolled_back(problems: Iterable[object]) -> str:
    return "\n".join(["Reload rolled back; the old version goes on.", *map(str, problems)])


def _summary(plan: Plan, mounted: Collection[str]) -> str:
    groups: dict[str, list[str]] = {}
    for row_id, spec in plan.changes.items():
        verb = "Removed" if spec is None else "Reloaded" if row_id in mounted else "Added"
        groups.setdefault(verb, []).append(row_id)
    sentences = (f"{verb} {', '.join(ids)}." for verb, ids in groups.items())
    return " ".join(sentences) or "Nothing has changed."
