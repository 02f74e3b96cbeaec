"""Loads new code and configuration beside the running tree, and works out what would change."""

from collections.abc import Collection
from typing import NamedTuple

from dsh.core import Composition, Failure, Host, Mount, Row, Spec

from ._units import Units


class Plan(NamedTuple):
    changes: dict[str, Spec | None]
    specs: list[Spec] | None = None  # all configured rows, if more than their code changes

    @property
    def failures(self) -> list[Failure]:
        return [spec.failure for spec in self.changes.values() if spec and spec.failure]


class Planner:
    def __init__(self, host: Host, units: Units) -> None:
        self._host = host
        self._units = units
        self._by_unit: dict[str | None, list[Row]] = {}
        self.adopt(host.rows(host.composition))

    def adopt(self, rows: list[Row]) -> None:
        self.rows = rows
        self._by_unit = {}
        for row in rows:
            self._by_unit.setdefault(self._units.of_row(row), []).append(row)

    def rows_of(self, composition: Composition, held_back: Collection[str]) -> list[Row]:
        """Its rows; but those of units whose edits are held back stay as they are mounted."""
        rows = self._host.rows(composition)
        if not held_back:
            return rows
        kept = {row.id: row for unit in held_back for row in self._by_unit.get(unit, ())}
        mounted = {row.id: row for row in self.rows}
        chosen = (
            it if it.id in kept or self._units.of_row(it) not in held_back else mounted.get(it.id)
            for it in rows
        )
        listed = [it for it in chosen if it]
        known = {row.id for row in composition.rows}
        return listed + [row for row in kept.values() if row.id not in known]

    def plan(self, reloaded: Collection[str], rows: list[Row] | None) -> Plan:
        """`reloaded` are the units with new code, and `rows` the new rows if there are any."""
        tree = self._host.tree
        changes = {mount.id: self._again(mount) for mount in self._branch_mounts(reloaded)}
        if rows is None:
            touched = [row for unit in reloaded for row in self._by_unit.get(unit, ())]
            specs = self._host.prepare(touched)
            # The usual save: one plugin for each row, as before. Its cost is that of the change.
            ids = [row.id for row in touched]
            if ids == [spec.row.id for spec in specs] and all(it in tree.mounts for it in ids):
                return Plan({**changes, **{spec.row.id: spec for spec in specs}})
        specs = self._host.prepare(self.rows if rows is None else rows)
        return Plan({**changes, **tree.difference(specs)}, specs)

    def inverse(self, plan: Plan) -> Plan:
        """What would undo `plan`, which has not been applied yet."""
        tree = self._host.tree
        changes = {it: tree.mounts[it].spec if it in tree.mounts else None for it in plan.changes}
        return Plan(changes, plan.specs and [tree.mounts[it].spec for it in tree.configured])

    def _branch_mounts(self, reloaded: Collection[str]) -> list[Mount]:
        tree = self._host.tree
        if len(tree.mounts) == len(tree.configured):
            return []
        attached = (mount for mount in tree.mounts.values() if mount.id not in tree.configured)
        return [mount for mount in attached if self._units.of_row(mount.spec.row) in reloaded]

    def _again(self, mount: Mount) -> Spec:
        row, old = mount.spec.row, mount.spec.plugin
        specs = self._host.prepare([row])
        for spec in specs:
            if len(specs) == 1 or (spec.plugin and old and spec.plugin.name == old.name):
                return spec._replace(row=row)
        return Spec(row, None, None, Failure(row.id, "its plugin is no longer in the file."))
