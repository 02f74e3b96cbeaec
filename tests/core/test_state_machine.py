"""Mounts, unmounts and fails plugins at random, with and without rollback."""

import asyncio
import inspect
from collections import Counter
from itertools import count
from typing import NamedTuple

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from dsh.core import (
    ConfigError,
    Context,
    Failure,
    Live,
    Registry,
    Row,
    Spec,
    Tree,
    event,
    plugin,
    service,
)

SERVICES = {name: service(name)(type(name, (), {})) for name in "abcd"}
KINDS = {"required": lambda it: it, "optional": lambda it: it | None, "live": lambda it: Live[it]}
FAULTS = ["import", "start", "task", "stop", "exit"]


@event("machine/poked", "emit")
def poked(victim: str) -> None: ...


class Recipe(NamedTuple):
    provides: bool
    needs: dict
    is_async: bool
    fault: str | None


recipes = st.builds(
    Recipe,
    st.sampled_from([True, True, True, False]),
    st.dictionaries(st.sampled_from("abcd"), st.sampled_from(list(KINDS)), max_size=2),
    st.booleans(),
    st.sampled_from([None] * 10 + FAULTS),
)
# Row "A" competes with row "a" for its service.
changes = st.dictionaries(st.sampled_from("abcdA"), st.none() | recipes | recipes, min_size=1)


class Instance:
    """One run of one plugin, which is also the service that it provides."""

    def __init__(self, ctx, given):
        self.ctx, self.given, self.running = ctx, given, True


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.loop = asyncio.new_event_loop()
        self.tree, self.registry = Tree(), Registry("thing")
        self.specs, self.instances = {}, []
        self.effects, self.wrongs, self.serial = Counter(), [], count()

    def run(self, work):
        async def settle():
            try:
                return await work
            finally:
                for _ in range(3):
                    await asyncio.sleep(0)
                    await self.tree.settled()

        return self.loop.run_until_complete(settle())

    def build(self, name, recipe):
        def begin(ctx, **given):
            held = {key: it for key, it in given.items() if not isinstance(it, Live)}
            self.instances.append(instance := Instance(ctx, held))

            def end():
                instance.running = False
                self.effects[name] -= 1
                if not all(it.running for it in held.values() if it):
                    self.wrongs.append(f"{name} outlived a provider")

            async def work():
                assert recipe.fault != "task"
                await asyncio.Event().wait()

            def listener(victim):
                assert victim != name

            self.effects[name] += 1
            ctx.defer(end)
            ctx.defer(lambda: 1 / (recipe.fault != "stop"))
            ctx.spawn(work())
            ctx.on(poked)(listener)
            self.registry.add(ctx, name, instance)
            if recipe.fault in ("start", "exit"):
                raise ValueError if recipe.fault == "start" else SystemExit
            return instance

        names = ", ".join(["ctx", *recipe.needs])
        passed = ", ".join(["ctx", *(f"{it}={it}" for it in recipe.needs)])
        source = f"def it({names}): return begin({passed})"
        if recipe.is_async:
            source = f"async def it({names}): await sleep(0); yield begin({passed}); await sleep(0)"
        exec(source, space := {"begin": begin, "sleep": asyncio.sleep})
        hints = {it: KINDS[kind](SERVICES[it]) for it, kind in recipe.needs.items()}
        result = SERVICES[name.lower()] if recipe.provides else None
        space["it"].__annotations__ = {"ctx": Context, **hints, "return": result}
        if recipe.fault == "import":
            return Spec(Row(name, name), None, None, Failure(name, f"error {next(self.serial)}"))
        return Spec(Row(name, name), plugin(space["it"]))

    def active(self):
        return {name for name, it in self.tree.mounts.items() if it.state == "active"}

    @rule(changes=changes, atomic=st.booleans())
    def change(self, changes, atomic):
        built = {name: recipe and self.build(name, recipe) for name, recipe in changes.items()}
        wanted = {name: it for name, it in (self.specs | built).items() if it}
        before = self.active()
        try:
            outcome = self.run(self.tree.apply(list(wanted.values()), atomic=atomic))
        except ConfigError:
            assert all(wanted[name].plugin.provides for name in "aA")
            assert self.active() == before
            return
        if outcome.committed:
            self.specs = wanted
        if not atomic:
            assert outcome.committed
        elif outcome.committed:
            assert before & set(wanted) <= self.active()
            assert not any(self.tree.mounts[name].failure for name in wanted if name in changes)
        else:
            assert outcome.failures
            assert outcome.unrestored == ()
            assert before <= self.active()

    @precondition(active)
    @rule(data=st.data())
    def fail_a_running_plugin(self, data):
        victim = data.draw(st.sampled_from(sorted(self.active())))

        async def poke():
            self.tree.ctx.emit(poked, victim)

        self.run(poke())
        assert self.tree.mounts[victim].state == "failed"

    @invariant()
    def the_tree_is_wholly_old_or_wholly_new(self):
        assert {name: it.spec for name, it in self.tree.mounts.items()} == self.specs

    @invariant()
    def only_active_plugins_have_effects(self):
        active = self.active()
        assert +self.effects == Counter(active)
        assert set(self.registry.view(self.tree.ctx)) == active
        assert sorted(it.ctx.name for it in poked.listeners(self.tree.scope)) == sorted(active)
        tasks = [task.get_name() for task in asyncio.all_tasks(self.loop)]
        mounts = [self.tree.mounts[name] for name in active]
        own = [it.id for it in mounts if inspect.isasyncgenfunction(it.spec.plugin.function)]
        assert sorted(tasks) == sorted([*own, *(f"{name}: work" for name in active)])
        assert not self.wrongs

    @invariant()
    def active_plugins_hold_the_current_services(self):
        for instance in (it for it in self.instances if it.running):
            mount = self.tree.mounts[instance.ctx.name]
            for need in (it for it in mount.spec.plugin.needs if it.kind != "live"):
                current = self.tree.ctx.get(need.cls)
                assert instance.given[need.parameter] is (None if current is instance else current)
                assert need.kind == "optional" or instance.given[need.parameter].running

    @invariant()
    def whatever_waits_has_a_reason(self):
        for mount in self.tree.mounts.values():
            assert mount.state in ("active", "pending", "failed")
            assert "has not been started" not in self.tree.graph.why(mount)

    def teardown(self):
        self.run(self.tree.close())
        tasks = asyncio.all_tasks(self.loop)
        self.loop.close()
        assert (+self.effects, self.wrongs, tasks, self.tree.mounts) == ({}, [], set(), {})


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=120, stateful_step_count=15, derandomize=True)
