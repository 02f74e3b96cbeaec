"""Schemas, the pipeline, the pool and time limits."""

import asyncio
import sys
from collections import defaultdict
from contextlib import suppress
from typing import Annotated, Literal

import msgspec
import pytest

from dsh.core import Context, Row, plugin
from dsh.llm import ToolSchema
from dsh.testing import Reply, call, eventually
from dsh.tools import (
    ToolCall,
    ToolError,
    ToolResult,
    Tools,
    tools_execute,
    tools_post_execute,
    tools_pre_execute,
)


class Item(msgspec.Struct):
    name: str
    done: bool = False


class Desk:
    """Tools that run until the test lets them end."""

    def __init__(self, harness):
        self.running, self.started, self.ends = set(), [], defaultdict(asyncio.Event)
        self.register = lambda **traits: harness.get(Tools).register(harness.ctx, **traits)

        async def work(key: str, call: ToolCall) -> str:
            self.running.add(key)
            self.started.append(key)
            call.show(f"{key} so far")
            try:
                await self.ends[key].wait()
            finally:
                self.running.remove(key)
            return key

        self.register(name="look", read_only=True)(work)
        self.register(name="change")(work)
        self.register(name="hurried", timeout=0.01)(work)

    async def expect(self, keys):
        await eventually(lambda: self.running == set(keys))
        await asyncio.sleep(0.02)  # room for a wrong call to start
        assert self.running == set(keys)


@pytest.fixture
async def desk(harness):
    await harness.start()
    return Desk(harness)


async def test_a_typed_function_gives_its_schema_and_takes_what_has_one_meaning(desk, harness):
    @desk.register()
    def plan(
        items: Annotated[list[Item], "What to do"],
        limit: int | None = None,
        mode: Literal["a", "b"] = "a",
    ) -> object:
        """Plan the
        work."""
        return [items[0].name, limit, mode]

    schema = harness.get(Tools).all(harness.ctx)["plan"].schema
    item = {"name": {"type": "string"}, "done": {"type": "boolean"}}
    assert schema.description == "Plan the work."
    assert schema.parameters == {
        "type": "object",
        "required": ["items"],
        "properties": {
            "items": {
                "type": "array",
                "description": "What to do",
                "items": {"type": "object", "properties": item, "required": ["name"]},
            },
            "limit": {"type": "integer"},
            "mode": {"type": "string", "enum": ["a", "b"], "default": "a"},
        },
    }
    result = await harness.call("plan", items='[{"name": "x"}]', limit="2", mode=None)
    assert result.text == '["x",2,"a"]'
    for arguments, words in [
        ({}, "missing required field `items`"),
        ({"items": [], "limt": 1}, "Did you mean 'limit'"),
        ({"items": [], "limit": "many"}, "$.limit"),
    ]:
        assert words in (await harness.call("plan", **arguments)).text
    assert "Did you mean 'plan'" in (await harness.call("plann")).text


async def test_a_raw_schema_is_checked_and_a_broken_one_is_left_to_its_tool(desk, harness):
    async def echo(call):
        return call.arguments

    rules = {
        "raw": {"type": "integer", "minimum": 1},
        "bad": {"$ref": "#/gone"},
        "js": {"type": "string", "pattern": r"^\p{L}+$"},
    }
    for name, rule in rules.items():
        schema = ToolSchema(name, "", {"type": "object", "properties": {"n": rule}})
        harness.get(Tools).register_schema(harness.ctx, schema, echo)
    assert (await harness.call("raw", n="2")).text == '{"n":2}'
    assert "less than the minimum" in (await harness.call("raw", n=0)).text
    assert (await harness.call("raw", n=None)).text == "{}"
    for name in ("bad", "js"):
        assert (await harness.call(name, n="a")).text == '{"n":"a"}'


async def test_a_title_that_raises_costs_only_the_title(desk, harness):
    @desk.register(title=lambda arguments: arguments["optional"])
    async def tool(optional: str = "") -> str:
        return "ran"

    assert (await harness.call("tool")).text == "ran"


async def test_the_pool_rolls_up_to_ten_and_results_keep_their_order(desk, harness, model):
    keys = "abcdefghijkl"
    model.script = [Reply(calls=[call("look", key=key) for key in keys]), "done"]
    harness.agent.followup("go")
    await desk.expect("abcdefghij")
    desk.ends["c"].set()
    await desk.expect("abdefghijk")
    assert not harness.events("tool/result")
    for key in reversed(keys):
        desk.ends[key].set()
    await harness.agent.idle()
    assert "".join(model.last.results.values()) == keys


async def test_any_other_call_is_a_barrier(desk, harness, model):
    tools = {"a": "look", "b": "look", "c": "change", "d": "change", "e": "look", "f": "look"}
    model.script = [Reply(calls=[call(tool, key=key) for key, tool in tools.items()]), "done"]
    harness.agent.followup("go")
    for group in ("ab", "c", "d", "ef"):
        await desk.expect(group)
        for key in group:
            desk.ends[key].set()
    assert (await harness.agent.idle()).succeeded


async def test_a_cancel_gives_each_call_one_result(desk, harness, model):
    calls = [call("look", key="slow"), call("look", key="quick"), call("change", key="never")]
    model.script = [Reply(calls=calls), "done"]
    desk.ends["quick"].set()
    harness.agent.followup("go")
    await eventually(lambda: len(desk.started) == 2)
    harness.agent.cancel()
    assert (await harness.agent.idle()).reason.kind == "aborted"
    await harness.run("go on")
    slow, quick, never = model.last.results.values()
    assert ("interrupted" in slow, "slow so far" in slow, quick) == (True, True, "quick")
    assert "not started" in never
    assert (desk.running, desk.started) == (set(), ["slow", "quick"])


@pytest.mark.parametrize("timeout", [None, 0.01])
@pytest.mark.parametrize("alone", [True, False])
async def test_a_cancel_holds_when_a_tool_swallows_it_or_is_timing_out(
    desk, harness, model, timeout, alone
):
    waiting = asyncio.Event()

    @desk.register(timeout=timeout)
    async def stubborn() -> str:
        if timeout:
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
        waiting.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        return "swallowed"

    model.script = [Reply(calls=[call("stubborn"), *[call("change", key="next")] * (not alone)])]
    harness.agent.followup("go")
    await waiting.wait()
    harness.agent.cancel()
    await eventually(lambda: harness.agent.phase == "idle" or desk.started, 10)
    assert (harness.agent.outcome.reason.kind, desk.started) == ("aborted", [])


async def test_a_time_limit_stops_the_call_with_its_output_so_far(desk, harness):
    result = await harness.call("hurried", key="a")
    assert result.is_error
    assert result.text.endswith("time limit of 0.01 s. Output so far:\na so far")
    assert not desk.running


@pytest.mark.parametrize(
    "error", [ValueError("bug"), SystemExit(1), asyncio.CancelledError(), TimeoutError()]
)
async def test_a_crash_becomes_a_result_that_names_its_line(desk, harness, error):
    @desk.register()
    async def crash() -> None:
        raise error

    result = await harness.call("crash")
    assert result.is_error
    assert f"{type(error).__name__}" in result.text
    assert __file__ in result.text


async def test_the_three_stages_wrap_a_call_in_order(desk, harness):
    @harness.ctx.on(tools_pre_execute)
    async def rewrite(next, call):
        return await next(call.replace(arguments={"key": "new"}))

    @harness.ctx.on(tools_execute)
    async def around(next, call):
        return ToolResult.of(f"({(await next(call)).text})")

    @harness.ctx.on(tools_post_execute)
    async def after(next, result):
        return await next(ToolResult.of(f"{result.text}!"))

    desk.ends["new"].set()
    assert (await harness.call("change", key="old")).text == "(new)!"


@pytest.mark.parametrize("verdict", [ToolError("no."), KeyError("bug"), SystemExit(), None])
async def test_a_policy_that_raises_or_gives_nothing_denies_the_call(desk, harness, verdict):
    @harness.ctx.on(tools_pre_execute)
    async def policy():
        if verdict:
            raise verdict

    assert (await harness.call("change", key="a")).is_error
    assert not desk.started


async def test_a_guard_that_is_down_stops_every_tool(harness):
    @plugin
    def guard(ctx: Context) -> None:
        sys.exit(1)

    await harness.start(Row("guard", guard, guard=True), check=False)
    assert "the guard 'guard' is down" in (await harness.call("glob", pattern="*")).text


async def test_a_tool_in_one_agents_scope_is_not_anothers(desk, harness):
    tools, first = harness.get(Tools), harness.agent
    tools.restrict(first.ctx, "only", lambda tool: tool.name == "look")
    assert list(tools.offered(first.ctx)) == ["look"]
    assert "there is no tool" in (await harness.call("change", key="a")).text
    assert "change" in tools.offered((await harness.new_agent()).ctx)
