"""What every loop must do. A loop joins by adding its entry point's name to LOOPS."""

import asyncio

import pytest

from dsh.agent import Stop, agent_pre_step, agent_turn_stopping
from dsh.core import Context, plugin
from dsh.llm import Text, UserMessage
from dsh.reload import Reloader, reload_pending
from dsh.testing import Call, Failure, Hold, Reply, call, eventually
from dsh.tools import Tools, tools_pre_execute

LOOPS = ["loop-react", "loop-eager", "loop-team"]
QUICK_RETRY = {"id": "llm-retry", "config": {"first_wait": 0}}


def use(loop):
    return [{"id": "agent-loop", "name": loop}, QUICK_RETRY]


@pytest.fixture
def trace():
    return []


@pytest.fixture
def probes(trace):
    @plugin
    def probes(ctx: Context, tools: Tools) -> None:
        @tools.register(ctx, read_only=True)
        async def look(name: str, ticks: int = 0) -> str:
            """Look."""
            trace.append(f"look {name}")
            for _ in range(ticks):
                await asyncio.sleep(0)
            return f"saw {name}"

        @tools.register(ctx)
        async def touch(name: str) -> str:
            """Touch."""
            trace.append(f"touch {name}")
            if name == "forever":
                await asyncio.Event().wait()
            return f"touched {name}"

    return probes


@pytest.fixture(params=LOOPS)
async def loop(request, harness, user, probes):
    user.write_patch(use(request.param))
    await harness.start(probes)
    return request.param


async def test_events_come_in_order(loop, harness, model):
    model.script = [call("touch", name="a"), "done"]
    assert (await harness.run("go")).answer == "done"
    kinds = ("turn/start", "step/start", "assistant/message", "tool/call", "tool/result")
    kinds += ("step/end", "turn/end")
    second_step = ["step/start", "assistant/message", "step/end"]
    assert [e["type"] for e in harness.events(*kinds)] == [*kinds[:-1], *second_step, "turn/end"]
    assert model.last.extends(model.requests[0])


async def test_results_keep_call_order_and_writes_are_barriers(loop, harness, model, trace):
    calls = [
        Call("look", {"name": "slow", "ticks": 50}),
        Call("look", {"name": "quick"}),
        Call("touch", {"name": "x"}),
        Call("look", {"name": "after"}),
    ]
    model.script = [Reply(calls=calls), "done"]
    await harness.run("go")
    assert list(model.last.results.values()) == ["saw slow", "saw quick", "touched x", "saw after"]
    assert trace == ["look slow", "look quick", "touch x", "look after"]


async def test_every_call_passes_the_policies(loop, harness, model, trace):
    @harness.ctx.on(tools_pre_execute)
    async def deny(call):
        raise RuntimeError("no")

    model.script = [call("look", name="a"), "done"]
    await harness.run("go")
    assert "denied" in model.last.last_result
    assert trace == []


async def test_a_cut_stream_runs_no_write_and_is_asked_again(loop, harness, model, trace):
    calls = [Call("look", {"name": "a"}), Call("touch", {"name": "x"})]
    model.script = [Reply(calls=calls, cut=-1), Failure(503), call("touch", name="y"), "done"]
    assert (await harness.run("go")).answer == "done"
    assert [it for it in trace if "touch" in it] == ["touch y"]
    assert len(harness.events("tool/result")) == 1


async def test_a_cancel_closes_every_call(loop, harness, model, trace):
    calls = [Call("touch", {"name": "forever"}), Call("touch", {"name": "never"})]
    model.script = [Reply(calls=calls), "done"]
    harness.agent.followup("go")
    await eventually(lambda: trace)
    harness.agent.cancel()
    assert (await harness.agent.idle()).reason.kind == "aborted"
    assert (await harness.run("again")).answer == "done"
    first, second = model.last.results.values()
    assert ("interrupted" in first, "not started" in second) == (True, True)
    assert trace == ["touch forever"]


async def test_steering_joins_the_turn_and_a_followup_gets_its_own(loop, harness, model):
    hold = Hold()
    model.script = [Reply("first", hold=hold), "second", "third"]
    harness.agent.followup("go")
    await hold.reached()
    harness.agent.followup("later")
    harness.agent.steer("now")
    hold.release()
    assert (await harness.agent.idle()).answer == "third"
    assert [request.user_texts[-1] for request in model.requests] == ["go", "now", "later"]
    assert len(harness.events("turn/end")) == 2


async def test_the_extension_points_are_obeyed(loop, harness, model):
    @harness.ctx.on(agent_turn_stopping)
    async def object_always():
        return UserMessage((Text("more"),), "test")

    @harness.ctx.on(agent_pre_step)
    async def stop_at_three(next, messages, agent):
        return Stop("enough") if agent.progress.step == 2 else await next(messages)

    model.script = ["one", "two"]
    reason = (await harness.run("go")).reason
    assert (reason.kind, reason.message) == ("blocked", "enough")
    assert model.last.user_texts[-1] == "more"


async def swap_during_a_turn(harness, user, model, patch):
    pending, hold = [], Hold()
    harness.ctx.on(reload_pending)(lambda blockers: pending.extend(blockers))
    first = Reply(calls=[Call("look", {"name": "a"})], hold=hold)
    model.script = [first, call("look", name="b"), "done"]
    harness.agent.followup("go")
    await hold.reached()
    user.write_patch(patch)
    reloading = asyncio.create_task(harness.get(Reloader).reload())
    await eventually(lambda: pending or reloading.done())
    hold.release()
    assert (await harness.agent.idle()).answer == "done"
    assert list(model.last.results.values()) == ["saw a", "saw b"]
    assert len(harness.events("turn/start")) == 1
    return await reloading


async def test_it_hands_an_open_turn_to_another_loop(loop, harness, user, model):
    other = "loop-eager" if loop == "loop-react" else "loop-react"
    assert (await swap_during_a_turn(harness, user, model, use(other))).succeeded
    early = [e["data"]["arguments"] for e in harness.events("tool/early")]
    assert any('"b"' in it for it in early) == (other == "loop-eager")


@pytest.mark.parametrize("successor", LOOPS[1:])
async def test_it_takes_over_an_open_turn(successor, harness, user, model, probes):
    await harness.start(probes)
    assert "agent-loop" in (await swap_during_a_turn(harness, user, model, use(successor))).rows


async def test_a_broken_loop_rolls_back_and_the_turn_goes_on(loop, harness, user, model):
    broken = user.dsh_home / "broken.py"
    broken.write_text(
        "from dsh.agent import Loop\nfrom dsh.core import plugin\n"
        "@plugin\ndef loop() -> Loop:\n    raise OSError('no loop')\n"
    )
    report = await swap_during_a_turn(harness, user, model, use(str(broken)))
    assert report.outcome == "rolled-back"
    assert f"{broken}:5: OSError: no loop" in report.text


async def test_the_eager_loop_reads_while_the_reply_streams(harness, model, probes, trace):
    await harness.start(probes, patch=use("loop-eager"))
    calls = [
        Call(tool, {"name": name}) for tool, name in [("look", "a"), ("touch", "x"), ("look", "b")]
    ]
    hold = Hold(after=7)
    model.script = [Reply(calls=calls, hold=hold), "done"]
    harness.agent.followup("go")
    await hold.reached()
    await eventually(lambda: trace)
    assert trace == ["look a"]
    hold.release()
    await harness.agent.idle()
    assert trace == ["look a", "touch x", "look b"]
