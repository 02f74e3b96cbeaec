import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, contextmanager

import pytest

from dsh.core import Context, DshError, Registry, plugin, plugin_failed, service
from dsh.testing import eventually


@pytest.fixture
def failures(tree):
    heard = []
    tree.ctx.on(plugin_failed)(lambda failure: heard.append(failure))
    return heard


async def test_effects_unwind_in_reverse_one_at_a_time(tree):
    log, ctx = [], tree.ctx.child("c")

    @contextmanager
    def plain():
        yield
        log.append("plain")

    @asynccontextmanager
    async def slow():
        yield
        await asyncio.sleep(0.01)
        log.append("slow")

    async def task():
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            log.append("task")

    ctx.enter(plain())
    await ctx.enter_async(slow())
    ctx.defer(lambda: log.append("called off"))()
    ctx.spawn(task())
    ctx.child("inner").defer(lambda: log.append("inner"))
    await asyncio.sleep(0)
    await ctx.close()
    assert log == ["inner", "task", "slow", "plain"]
    assert "scope c" not in tree.ctx.effects


async def test_two_callers_of_close_take_turns(tree):
    log, ctx = [], tree.ctx.child("c")

    async def slow():
        await asyncio.sleep(0.01)
        await ctx.close()
        log.append("writer")

    async def closes_when_stopped():
        try:
            await asyncio.Event().wait()
        finally:
            await ctx.close()

    async def close():
        await ctx.close()
        log.append("returned")

    ctx.defer(lambda: log.append("file"))
    ctx.defer(slow)
    ctx.spawn(closes_when_stopped())
    await asyncio.sleep(0)
    await asyncio.gather(close(), close())
    assert log == ["writer", "file", "returned", "returned"]


async def raises():
    raise OSError("stuck")


async def hangs():
    await asyncio.Event().wait()


async def resists():
    try:
        await hangs()
    except asyncio.CancelledError:
        await hangs()


@pytest.mark.parametrize(
    ("cleanup", "words"), [(raises, "stuck"), (hangs, "did not end"), (resists, "did not end")]
)
async def test_a_bad_clean_up_is_reported_and_the_rest_run(tree, mount, failures, cleanup, words):
    log = []

    @plugin
    def it(ctx: Context) -> None:
        ctx.defer(lambda: log.append("ran"))
        ctx.defer(cleanup)

    await mount(it)
    tree.time_limit = 0.2
    await mount()
    assert log == ["ran"]
    assert words in (await eventually(lambda: failures))[0].message


async def test_a_clean_up_may_await_a_task_that_it_cancelled(mount, states):
    log = []

    async def stop_a_task():
        task = asyncio.create_task(hangs())
        task.cancel()
        await task

    @plugin
    def it(ctx: Context) -> None:
        ctx.defer(lambda: log.append("ran"))
        ctx.defer(stop_a_task)
        ctx.defer(stop_a_task)

    await mount(it)
    await asyncio.create_task(mount())
    assert (log, states()) == (["ran"], {})


async def test_a_failed_start_leaves_no_effect(tree, mount):
    registry = Registry("thing")

    @plugin
    def it(ctx: Context) -> None:
        registry.add(ctx, "a", 1)
        raise ValueError

    await mount(it)
    assert registry.view(tree.ctx) == {}


async def test_a_task_that_raises_stops_its_plugin_and_dependents(tree, mount, states, failures):
    @service("s")
    class Service: ...

    @plugin
    def owner(ctx: Context) -> Service:
        ctx.spawn(raises())
        return Service()

    @plugin
    def user(service: Service) -> None: ...

    await mount(owner, user)
    await tree.settled()
    assert states() == {"owner": "failed", "user": "pending"}
    assert [(it.row, it.message) for it in failures] == [("owner", "OSError: stuck")]


async def test_a_task_group_that_breaks_fails_its_plugin(mount, states, failures):
    go = asyncio.Event()

    async def later():
        await go.wait()
        await raises()

    @plugin
    async def it() -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as group:
            group.create_task(later())
            yield

    await mount(it)
    go.set()
    await eventually(lambda: states() == {"it": "failed"})
    assert failures[0].message == "OSError: stuck"


async def test_a_closed_context_takes_nothing(tree):
    ctx, registry = tree.ctx.child("c", tree.scope), Registry("thing")
    await ctx.close()
    for register in (
        lambda: registry.add(ctx, "a", 1),
        lambda: ctx.spawn(hangs()),
        lambda: ctx.on(plugin_failed)(lambda: None),
    ):
        with pytest.raises(DshError, match="has stopped"):
            register()
    assert (registry.view(tree.ctx), plugin_failed.listeners(tree.scope)) == ({}, ())


async def test_an_inner_scope_hides_and_adds_for_itself(tree):
    registry, one, two = Registry("thing"), tree.ctx.child("one"), tree.ctx.child("two")
    registry.add(tree.ctx, "a", "outer")
    registry.add(one, "a", "inner")
    registry.add(one, "b", "own")
    assert registry.view(one) == {"a": "inner", "b": "own"}
    assert registry.view(two) == {"a": "outer"}
    with pytest.raises(DshError, match="'a' is already registered by kernel"):
        registry.add(tree.ctx, "a", "again")


@pytest.mark.parametrize("closing", [0, 1])
async def test_within_ends_with_either_side(tree, closing):
    registry, sides = Registry("thing"), [tree.ctx.child("plugin"), tree.ctx.child("session")]
    registry.add(sides[0].within(sides[1]), "a", 1)
    assert [registry.view(side) for side in sides] == [{}, {"a": 1}]
    await sides[closing].close()
    assert registry.view(sides[1]) == {}
    assert sides[1 - closing].effects == ["link"]
