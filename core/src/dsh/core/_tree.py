"""The running plugins. Every change is a diff, and an atomic one is wholly applied or undone.

Invariant, between changes: a plugin is active only while all that it was given is active.
"""

import asyncio
import contextvars
from collections.abc import Callable, Collection, Coroutine, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple, TypeVar

from ._context import Context
from ._errors import DshError
from ._events import event
from ._mount import Failure, Mount, Spec
from ._plugin import Plugin
from ._resolver import Graph
from ._rows import Row
from ._scope import Scope
from ._services import Live, service, service_name

T = TypeVar("T")
Changes = Mapping[str, Spec | None]  # by row id; None removes
_LAST = 1_000_000  # positions from here on come after every configured row


class Outcome(NamedTuple):
    changed: tuple[str, ...] = ()
    failures: tuple[Failure, ...] = ()
    committed: bool = True
    unrestored: tuple[Failure, ...] = ()  # what a rollback could not bring back


@event("plugin/failed", "emit")
def plugin_failed(failure: Failure) -> None:
    """A running plugin raised, and is being stopped; or a clean-up went wrong."""


@event("plugin/closing", "parallel")
async def plugins_closing() -> None:
    """All plugins are about to stop. End the work that would notice them going one by one."""


@event("plugin/changed", "emit")
def plugins_changed() -> None:
    """Plugins have started or stopped."""


class _Branch:
    """Rows that a plugin mounted at run time."""

    def __init__(self, owner: Mount, scope: Scope) -> None:
        self.owner = owner
        self.scope = scope
        self.ids: list[str] = []
        self.cut = False
        self.kept: dict[str, dict[str, Any]] = {}  # by row, from before its owner restarted


@service("tree")
class Tree:
    def __init__(self, time_limit: float = 10.0) -> None:
        self.time_limit = time_limit
        self.graph = Graph()
        self.mounts: dict[str, Mount] = {}
        self.scope = Scope("root")
        self._own = Mount(self, Spec(Row("kernel", "kernel"), None), self.scope, -1)
        self.ctx = Context(self._own, self.scope)
        self._configured: dict[str, None] = {}
        self._branches: dict[str, _Branch] = {}
        self._branch_of: dict[str, _Branch] = {}
        self._down_guards: dict[Mount, None] = {}
        self._clock = count(1)
        self._lock = asyncio.Lock()
        self._jobs: set[asyncio.Task[Any]] = set()
        self.provide(self)

    def provide(self, value: object) -> None:
        """Offer a service that is there before any plugin, and never stops."""

        def builtin() -> None: ...

        plugin = Plugin(builtin, guard=False)
        plugin.provides = service_name(value)
        mount = Mount(self, Spec(Row("kernel", plugin), plugin), self.scope, -1)
        mount.state, mount.value = "active", value
        self.graph.add(mount)

    def down_guards(self, scope: Scope) -> list[Mount]:
        """The guards over `scope` that are configured but not active."""
        return [mount for mount in self._down_guards if mount.scope in scope.chain()]

    @property
    def configured(self) -> Collection[str]:
        """The ids of the rows that came from `apply`, not from a branch."""
        return self._configured.keys()

    def difference(self, specs: Sequence[Spec]) -> Changes:
        """What it takes to make `specs` the configured rows."""
        return self._difference(self._configured, specs)

    async def apply(
        self,
        specs: Sequence[Spec],
        *,
        atomic: bool = False,
        also: Changes | None = None,
        undo: Callable[[], object] | None = None,
    ) -> Outcome:
        """Make `specs` the configured rows. `also` and `undo` are as in `update`."""

        async def work() -> Outcome:
            outcome = await self._change({**self.difference(specs), **(also or {})}, atomic, undo)
            if outcome.committed:
                self._configured = dict.fromkeys(spec.row.id for spec in specs)
                self._arrange(self._configured, 0)
            return outcome

        return await self._exclusive(work)

    async def update(self, changes: Changes, undo: Callable[[], object] | None = None) -> Outcome:
        """Replace some mounted rows, atomically. A rollback calls `undo` before old code starts."""
        return await self._exclusive(lambda: self._change(changes, True, undo))

    async def attach(
        self, ctx: Context, name: str, specs: Sequence[Spec], scope: Scope | None = None
    ) -> Outcome:
        """Make `specs` the rows of branch `name`, atomically, for as long as `ctx` is open.

        They are mounted in `scope` (by default that of `ctx`) as `name/id`. Call this from a
        task, tool or listener: a plugin's start-up is itself part of a change.
        """
        owner = self.mounts.get(ctx.name, self._own)
        if owner.state == "loading" and asyncio.current_task() is owner.task:
            raise DshError("rows cannot be attached during start-up. Use ctx.spawn.")
        specs = [spec._replace(row=spec.row._replace(id=f"{name}/{spec.row.id}")) for spec in specs]

        async def work() -> Outcome:
            if not (branch := self._branches.get(name)):
                branch = _Branch(owner, scope or ctx.scope)
                branch.kept = owner.kept.pop(f"branch {name}", {})
                ctx.defer(lambda: self._cut(name), f"branch {name}")
                self._branches[name] = branch
            ids = [spec.row.id for spec in specs]
            self._branch_of.update(dict.fromkeys(ids, branch))
            outcome = await self._change(self._difference(branch.ids, specs), True, None)
            known = {*ids, *branch.ids}
            branch.ids = ids if outcome.committed else branch.ids
            for gone in known.difference(branch.ids):
                del self._branch_of[gone]
            self._arrange(branch.ids, _LAST)
            return outcome

        return await self._exclusive(work)

    async def close(self) -> None:
        told = asyncio.create_task(self.ctx.parallel(plugins_closing))
        await asyncio.wait([told], timeout=self.time_limit)
        await self._exclusive(lambda: self._change(dict.fromkeys(self.mounts), False, None))
        await self.ctx.close()
        await self.settled()

    async def settled(self) -> None:
        """Wait until no change is under way."""
        while self._jobs:
            await asyncio.wait(self._jobs)

    def report(self, failure: Failure) -> None:
        # Later, so that a listener that itself fails cannot recurse.
        asyncio.get_running_loop().call_soon(lambda: self.ctx.emit(plugin_failed, failure))

    def retire(self, mount: Mount) -> None:
        """Stop a plugin that failed while running, and what depends on it."""
        self._note_guard(mount)
        ctx = mount.ctx

        async def work() -> None:
            if mount.ctx is ctx and (failure := mount.failure):
                self.ctx.emit(plugin_failed, failure)
                affected = self.graph.affected([mount])
                await self._stop(affected)
                del affected[mount]
                await self._start(affected)
                self.ctx.emit(plugins_changed)

        self._submit(work)

    def _difference(self, present: Iterable[str], specs: Sequence[Spec]) -> Changes:
        changes: dict[str, Spec | None] = dict.fromkeys(present)
        for spec in specs:
            mount = self.mounts.get(spec.row.id)
            if mount and mount.spec.same_as(spec):
                del changes[spec.row.id]
            else:
                changes[spec.row.id] = spec
        return changes

    def _submit(self, work: Callable[[], Coroutine[Any, Any, T]]) -> "asyncio.Task[T]":
        """Changes run one at a time, to their end, and see no caller's context variables."""

        async def locked() -> T:
            async with self._lock:
                return await work()

        task = asyncio.create_task(locked(), name="change", context=contextvars.Context())
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)
        return task

    async def _exclusive(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        return await asyncio.shield(self._submit(work))

    async def _cut(self, name: str) -> None:
        branch = self._branches.pop(name)
        branch.cut = True
        if branch.owner.state == "unloading":
            kept = {it: self.mounts[it].kept for it in branch.ids if it in self.mounts}
            branch.owner.kept[f"branch {name}"] = kept

        async def work() -> None:
            ids = [it for it in branch.ids if self._branch_of.get(it) is branch]
            await self._change(dict.fromkeys(ids), False, None)
            for row_id in ids:
                del self._branch_of[row_id]

        inside_a_change = bool(self._jobs)  # even one that has yet to begin may wait for us
        job = self._submit(work)
        if not inside_a_change:
            await asyncio.shield(job)

    def _arrange(self, ids: Iterable[str], first: int) -> None:
        for position, row_id in enumerate(ids, first):
            self.mounts[row_id].position = position
        self.scope.changed()

    async def _change(
        self, changes: Changes, atomic: bool, undo: Callable[[], object] | None
    ) -> Outcome:
        if not changes:
            return Outcome()
        arriving = [spec for spec in changes.values() if spec]
        if atomic and (broken := tuple(spec.failure for spec in arriving if spec.failure)):
            (undo or _nothing)()
            return Outcome(tuple(changes), broken, committed=False)
        self.graph.check_unique(((it, self._scope_of(it.row.id)) for it in arriving), set(changes))
        old = {row_id: self.mounts.get(row_id) for row_id in changes}
        old_specs = {row_id: mount and mount.spec for row_id, mount in old.items()}
        expected = self._live_users(mount for mount in old.values() if mount)

        before = await self._swap(changes, old)
        await asyncio.sleep(0)  # a task that fails at once counts as a failed start
        failures = self._problems(before, changes, expected) if atomic else self._failed(before)
        outcome = Outcome(tuple(changes), failures, committed=not (atomic and failures))
        if not outcome.committed:
            await self._swap(old_specs, old, undo)
            outcome = outcome._replace(unrestored=self._problems(before, {}, []))
        self.ctx.emit(plugins_changed)
        return outcome

    async def _swap(
        self,
        changes: Changes,
        known: Mapping[str, Mount | None],
        between: Callable[[], object] | None = None,
    ) -> dict[Mount, bool]:
        """Put `changes` in place. Returns each mount that was touched, and if it was active."""
        leaving = [self.mounts[row_id] for row_id in changes if row_id in self.mounts]
        touched = {mount: mount.state == "active" for mount in self.graph.affected(leaving)}
        await self._stop(touched)
        (between or _nothing)()
        for mount in leaving:
            self.graph.remove(mount)
            self._down_guards.pop(mount, None)
            del self.mounts[mount.id]
            mount.state = "disposed"
        arrived = [self._place(spec, known.get(it)) for it, spec in changes.items() if spec]
        staying = [mount for mount in touched if mount.state != "disposed"]
        for mount in (affected := self.graph.affected([*arrived, *staying])):
            touched.setdefault(mount, mount.state == "active")
        await self._stop(affected)
        await self._start(affected)
        return touched

    def _place(self, spec: Spec, mount: Mount | None) -> Mount:
        scope = self._scope_of(spec.row.id)
        mount = mount or Mount(self, spec, scope, _LAST + next(self._clock))
        mount.spec, mount.scope, mount.state, mount.failure = spec, scope, "pending", None
        if branch := self._branch_of.get(mount.id):
            mount.kept = branch.kept.pop(mount.id, mount.kept)
        # Broken code cannot say that it is a guard, so a guard stays one until it runs again.
        mount.guard = spec.row.guard or (spec.plugin.guard if spec.plugin else mount.guard)
        self.mounts[mount.id] = mount
        self.graph.add(mount)
        return mount

    def _scope_of(self, row_id: str) -> Scope:
        branch = self._branch_of.get(row_id)
        return branch.scope if branch else self.scope

    async def _stop(self, mounts: Iterable[Mount]) -> None:
        for mount in sorted(mounts, key=lambda mount: -mount.started):
            await mount.stop()
            for provider in mount.providers:
                provider.dependents.pop(mount, None)
            mount.providers = []
            self._note_guard(mount)

    async def _start(self, mounts: Collection[Mount]) -> None:
        for mount in mounts:  # all of them, so that one in a cycle keeps no old failure
            mount.failure = mount.spec.failure
            mount.state = "failed" if mount.failure else "pending"
        for mount in self.graph.start_order(mounts):
            if (plugin := mount.spec.plugin) and not mount.failure:
                await self._start_one(mount, plugin)
            self._note_guard(mount)

    async def _start_one(self, mount: Mount, plugin: Plugin) -> None:
        ctx = Context(mount, mount.scope)
        arguments: dict[str, Any] = {}
        providers: list[Mount] = []
        if branch := self._branch_of.get(mount.id):
            if branch.cut:
                return
            providers.append(branch.owner)
        for need in plugin.needs:
            provider = self.graph.provider_for(mount, need)
            if need.kind == "live":
                arguments[need.parameter] = Live(ctx, need.cls)
            elif provider and provider.state == "active":
                arguments[need.parameter] = provider.value
                providers.append(provider)
            elif need.kind == "optional":
                arguments[need.parameter] = None
            else:
                return
        if plugin.context_parameter:
            arguments[plugin.context_parameter] = ctx
        if plugin.config:
            arguments["config"] = mount.spec.config
        mount.started = next(self._clock)
        await mount.start(plugin, ctx, arguments)
        if mount.state == "active":
            mount.providers = providers
            for provider in providers:
                provider.dependents[mount] = None

    def _note_guard(self, mount: Mount) -> None:
        if mount.guard and (mount.state != "active" or mount.failure):
            self._down_guards[mount] = None
        else:
            self._down_guards.pop(mount, None)

    def _live_users(self, roots: Iterable[Mount]) -> list[tuple[Mount, str]]:
        providers = (mount for mount in self.graph.affected(roots) if mount.state == "active")
        users = (pair for mount in providers for pair in self.graph.users_of(mount, live=True))
        return [(user, need.service) for user, need in users]

    def _failed(self, mounts: Iterable[Mount]) -> tuple[Failure, ...]:
        return tuple(m.failure for m in mounts if m.failure and m.state != "disposed")

    def _problems(
        self, before: Mapping[Mount, bool], changes: Changes, expected: list[tuple[Mount, str]]
    ) -> tuple[Failure, ...]:
        """What forbids a commit: a failure, or something that worked and now waits."""
        if failed := self._failed(m for m, active in before.items() if active or m.id in changes):
            return failed
        waiting = [
            Failure(mount.id, f"it would be left waiting: {self.graph.why(mount)}", mount.place)
            for mount, active in before.items()
            if active and mount.state == "pending" and not self._is_cut(mount)
        ]
        deprived = [
            Failure(user.id, f"it needs {name!r}, but {user.missing(name, user.scope)}", user.place)
            for user, name in expected
            if user.state == "active" and user.find(name, user.scope) is None
        ]
        return (*waiting, *deprived)

    def _is_cut(self, mount: Mount) -> bool:
        branch = self._branch_of.get(mount.id)
        return branch is not None and branch.cut


def _nothing() -> None: ...
