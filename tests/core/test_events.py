import asyncio

import pytest

from dsh.core import Context, DshError, Next, Row, blame, event, plugin


@event("test/told", "emit")
def told(heard: list, word: str) -> None: ...


@event("test/together", "parallel")
async def together(meeting: asyncio.Barrier) -> None: ...


@event("test/asked", "serial")
async def asked(word: str) -> str | None: ...


@event("test/passed", "waterfall", policy=True)
async def passed(next: Next[str, str], word: str) -> str: ...


async def upper(word):
    return word.upper()


def listening(spec, function, name="it", priority=0):
    @plugin
    def listener(ctx: Context) -> None:
        ctx.on(spec, priority=priority)(function)

    return Row(name, listener)


def saying(name, priority=0):
    return listening(told, lambda heard: heard.append(name), name, priority)


def hear(ctx):
    ctx.emit(told, heard := [], word="hi")
    return heard


async def test_order_is_priority_then_row_and_a_reload_keeps_it(tree, mount):
    rest = [saying("b"), saying("first", 5), saying("last", -5)]
    for _ in range(2):
        await mount(saying("a"), *rest)
        assert hear(tree.ctx) == ["first", "a", "b", "last"]


async def test_a_listener_takes_any_parameters_by_name(tree):
    class Object:
        def method(self, word, heard):
            heard.append(word)

    tree.ctx.on("test/told")(Object().method)
    tree.ctx.on(told)(lambda heard, word="unset", own="!": heard.append(word + own))
    assert hear(tree.ctx) == ["hi", "hi!"]


async def test_a_scope_hears_outer_listeners_but_not_a_siblings(tree):
    one, two = tree.ctx.child("one"), tree.ctx.child("two")
    tree.ctx.on(told)(lambda heard: heard.append("outer"))
    one.on(told)(lambda heard: heard.append("one"))
    assert (sorted(hear(one)), hear(two), hear(tree.ctx)) == (["one", "outer"], *[["outer"]] * 2)


async def test_an_observer_that_raises_fails_only_its_plugin(tree, mount, states):
    async def meet(meeting):
        await meeting.wait()

    async def crash():
        raise SystemExit

    meeters = [listening(together, meet, name) for name in "xy"]
    broken = [listening(told, lambda: 1 / 0, "sync"), listening(together, crash, "async")]
    await mount(*broken, saying("a"), *meeters)
    assert hear(tree.ctx) == ["a"]
    await asyncio.wait_for(tree.ctx.parallel(together, asyncio.Barrier(2)), 30)
    await tree.settled()
    assert [name for name, state in states().items() if state != "active"] == ["sync", "async"]


async def test_serial_stops_at_the_first_answer(tree):
    assert await tree.ctx.serial(asked, "x") is None
    for answer in (None, False, "late"):

        async def listener(answer=answer):
            return answer

        tree.ctx.on(asked)(listener)
    assert await tree.ctx.serial(asked, "x") is False


async def test_a_waterfall_wraps_and_may_answer_alone(tree):
    @tree.ctx.on(passed)
    async def outer(next, word):
        return f"({await next(word + 'a')})"

    @tree.ctx.on(passed)
    async def inner(next, word):
        return "cached" if word == "a" else await next(word + "b")

    assert await tree.ctx.waterfall(passed, upper, "x") == "(XAB)"
    assert await tree.ctx.waterfall(passed, upper, "") == "(cached)"


async def test_a_deciders_error_reaches_the_caller_with_the_right_blame(tree, mount):
    async def relay(next, word):
        return await next(word)

    async def fussy(next, word):
        assert word != "bad"
        return await next(None)

    await mount(listening(passed, relay, "relay"), listening(passed, fussy, "fussy"))
    for word, kind, culprit in ("bad", AssertionError, "fussy"), ("x", AttributeError, None):
        with pytest.raises(kind) as caught:
            await tree.ctx.waterfall(passed, upper, word)
        assert blame(caught.value) == culprit
    assert tree.mounts["relay"].guard


async def test_a_waterfall_listener_that_forgets_to_return_is_named(tree, mount):
    async def forgetful(next, word):
        await next(word)

    await mount(listening(passed, forgetful))
    with pytest.raises(TypeError, match=r"forgetful.*return await next") as caught:
        await tree.ctx.waterfall(passed, upper, "x")
    assert blame(caught.value) == "it"


async def test_mistakes_are_refused_when_they_are_made(tree):
    ctx = tree.ctx
    for mistake, words in [
        (lambda: ctx.on("test/tolb"), "Did you mean 'test/told'"),
        (lambda: ctx.on(asked)(lambda: None), "must be written with `async def`"),
        (lambda: ctx.on(told)(upper), "must be written with `def`"),
        (lambda: ctx.on(told)(lambda wrod: None), "only these parameters: heard, word"),
        (lambda: ctx.emit(asked, "x"), r"ctx.serial\(event, word\)"),
        (lambda: ctx.emit(told, []), r"ctx.emit\(event, heard, word\)"),
        (lambda: event("test/bad", "waterfall")(upper), "takes `next`"),
    ]:
        with pytest.raises(DshError, match=words):
            mistake()
    assert hear(ctx) == []


async def test_a_redefined_event_keeps_its_listeners(tree):
    tree.ctx.on(told)(lambda heard: heard.append("old"))
    tree.ctx.on(event("test/told", "emit")(told.spec))(lambda heard: heard.append("new"))
    assert hear(tree.ctx) == ["old", "new"]
