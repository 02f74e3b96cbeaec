"""Injection, lifecycle, isolation, and what the resolver says."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Iterator

import pytest

from dsh.core import ConfigError, Context, DshError, Live, Row, plugin, service


@service("clock")
class Clock:
    pass


@service("alarm")
class Alarm:
    pass


@plugin
def clock() -> Clock:
    return Clock()


@plugin
def other_clock() -> Clock:
    return Clock()


@plugin
def broken_clock() -> Clock:
    raise ValueError("no battery")


@plugin
def alarm(clock: Clock) -> Alarm:
    return Alarm()


@plugin
def sleeper(alarm: Alarm) -> None:
    pass


def test_a_signature_says_what_is_needed_and_provided():
    @plugin
    async def it(ctx: Context, a: Clock, b: "Clock | None", c: Live[Clock]) -> AsyncIterator[Alarm]:
        """Rings.

        More."""
        yield Alarm()

    assert [need.kind for need in it.needs] == ["required", "optional", "live"]
    assert (it.provides, it.description) == ("alarm", "Rings.")


def test_a_signature_that_cannot_be_filled_is_refused():
    def untyped(clock): ...

    def wrong_result() -> int: ...

    with pytest.raises(DshError, match="parameter 'clock' of plugin untyped"):
        plugin(untyped)
    with pytest.raises(DshError, match="not a service"):
        plugin(wrong_result)


async def test_providers_start_first_and_stop_last_whatever_the_row_order(mount):
    log = []

    @plugin
    async def provider() -> AsyncIterator[Clock]:
        log.append("+clock")
        yield Clock()
        await asyncio.sleep(0)
        log.append("-clock")

    @plugin
    def user(clock: Clock) -> Iterator[None]:
        log.append("+user")
        yield
        log.append("-user")

    await mount(user, provider)
    await mount()
    assert log == ["+clock", "+user", "-user", "-clock"]


async def test_each_kind_of_need_follows_its_provider(mount):
    required, optional, live = [], [], []

    @plugin
    def a(clock: Clock) -> None:
        required.append(clock)

    @plugin
    def b(clock: Clock | None) -> None:
        optional.append(clock)

    @plugin
    def c(clock: Live[Clock]) -> None:
        live.append(clock)

    await mount(a, b, c)
    with pytest.raises(DshError, match="no enabled row provides 'clock'"):
        live[0].get()
    await mount(a, b, c, clock)
    await mount(a, b, c, other_clock)
    first, second = required
    assert first is not second
    assert optional == [None, first, second]
    assert [it.get() for it in live] == [second]


async def test_a_change_touches_only_what_differs(tree, mount):
    await mount(clock, alarm)
    before = tree.ctx.require(Alarm)
    assert (await mount(alarm, sleeper, clock)).changed == ("sleeper",)
    assert tree.ctx.require(Alarm) is before


async def test_a_service_is_known_by_name_not_by_class(tree, mount):
    @service("clock")
    class Reloaded: ...

    await mount(clock)
    assert isinstance(tree.ctx.require(Reloaded), Clock)


async def test_the_resolver_follows_a_wait_to_its_cause(tree, mount):
    await mount(sleeper, alarm)
    assert tree.graph.why(tree.mounts["sleeper"]).startswith(
        "sleeper needs the service 'alarm'; alarm needs the service 'clock'; "
        "no enabled row provides 'clock'."
    )
    await mount(sleeper, alarm, broken_clock)
    why = tree.graph.why(tree.mounts["sleeper"])
    assert f"broken_clock failed: {__file__}:" in why
    assert why.endswith("ValueError: no battery")


async def test_a_cycle_is_named_and_holds_up_only_those_who_require_it(tree, mount, states):
    @plugin
    def wound(alarm: Alarm) -> Clock:
        return Clock()

    @plugin
    def bystander(alarm: Alarm | None) -> None: ...

    await mount(sleeper, alarm, wound, bystander)
    assert "cycle: alarm -> wound -> alarm" in tree.graph.why(tree.mounts["sleeper"])
    assert [name for name, state in states().items() if state == "active"] == ["bystander"]


async def test_a_cycle_through_a_plugin_that_had_failed_is_named(tree, mount):
    @plugin
    def wound(alarm: Alarm | None) -> Clock:
        raise ValueError

    await mount(wound)
    await mount(wound, alarm)
    assert "cycle: alarm -> wound -> alarm" in tree.graph.why(tree.mounts["alarm"])


async def test_two_providers_are_refused_before_anything_changes(mount, states):
    await mount(clock)
    with pytest.raises(ConfigError, match="'clock' and 'other_clock' both provide"):
        await mount(clock, other_clock)
    assert states() == {"clock": "active"}


async def test_a_group_has_its_own_instance_of_an_isolated_service(tree, mount):
    seen = {}

    @plugin
    def user(ctx: Context, clock: Clock) -> None:
        seen[ctx.name] = clock

    group = {"clock": "group"}
    await mount(clock, user, Row("own", clock, isolated=group), Row("in", user, isolated=group))
    assert seen["user"] is tree.ctx.require(Clock) is not seen["in"]


async def test_rows_attached_to_a_scope_serve_it_alone_and_end_with_it(tree, mount, specs, states):
    await mount(clock)
    outer, child = tree.ctx.require(Clock), tree.ctx.child("child")
    assert (await tree.attach(child, "mode", specs(other_clock, alarm))).committed
    assert child.require(Clock) is not outer is tree.ctx.require(Clock)
    assert child.get(Alarm)
    assert tree.ctx.get(Alarm) is None
    await child.close()
    assert states() == {"clock": "active"}


def blocks() -> None:
    time.sleep(60)


async def blocks_in_a_task() -> None:
    time.sleep(60)


async def waits() -> None:
    await asyncio.Event().wait()


def exits() -> None:
    sys.exit(3)


async def exits_in_a_task() -> None:
    sys.exit(3)


def gives_nothing() -> Clock: ...


async def never_yields() -> AsyncIterator[Clock]:
    return
    yield


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (blocks, "still running"),
        (blocks_in_a_task, "still running"),
        (waits, "still starting"),
        (exits, "SystemExit"),
        (exits_in_a_task, "SystemExit"),
        (gives_nothing, "promises the service 'clock'"),
        (never_yields, "didn't yield"),
    ],
)
async def test_a_bad_start_fails_that_plugin_with_its_line(tree, mount, states, function, words):
    if "still" in words:
        tree.time_limit = 0.2
    (failure,) = (await mount(plugin(function))).failures
    assert words in failure.message
    assert failure.place.startswith(__file__)
    assert states() == {function.__name__: "failed"}


async def test_a_failed_change_is_undone_with_its_kept_state(tree, mount, states):
    def version(number):
        @plugin
        def counter(ctx: Context) -> Clock:
            ctx.keep("versions", list).append(number)
            assert number == 1
            return Clock()

        return counter

    await mount(version(1), alarm)
    outcome = await mount(version(2), alarm, atomic=True)
    assert (outcome.committed, outcome.unrestored) == (False, ())
    assert states() == {"counter": "active", "alarm": "active"}
    assert tree.mounts["counter"].kept == {"versions": [1, 2, 1]}


async def test_an_atomic_change_may_not_strand_a_user(mount):
    @plugin
    def watcher(clock: Live[Clock]) -> None: ...

    for user in (alarm, watcher):
        await mount(clock, user)
        outcome = await mount(user, atomic=True)
        assert not outcome.committed
        assert [failure.row for failure in outcome.failures] == [user.name]


async def test_a_guard_is_down_until_it_runs_or_is_removed(tree, mount):
    guard = Row("guard", alarm, guard=True)
    for rows, down in ([guard], True), ([guard, clock], False), ([guard], True), ([], False):
        await mount(*rows)
        assert bool(tree.down_guards(tree.scope)) == down
