"""The inbox, phases, cancelling, and the loop's extension points."""

import asyncio

import pytest
from msgspec.structs import replace

from dsh.agent import (
    Agents,
    Stop,
    agent_created,
    agent_pre_step,
    agent_request,
    agent_status,
    agent_turn_stopping,
)
from dsh.core import Row
from dsh.history import Reason
from dsh.invariants import Invariants
from dsh.llm import Text, UserMessage, llm_stream
from dsh.request import Outgoing
from dsh.session import Notice
from dsh.system_prompt import SystemPrompt
from dsh.testing import Hold, Reply, call, eventually


@pytest.fixture(params=["loop-react", "loop-eager"])
async def agent(request, harness):
    await harness.start(Row("agent-loop", request.param))
    return harness.agent


def words(request):
    return [text for text in request.user_texts if not text.startswith("<context")]


async def test_a_turn_logs_its_events_in_order(agent, harness, model):
    phases = []
    harness.ctx.on(agent_status)(lambda phase: phases.append(phase))
    model.script = [call("glob", pattern="*"), "done"]
    assert await agent.run("go") == (Reason("completed"), "done")
    opening = ["step/start", "request/sent"]
    first = [*opening, "assistant/message", "tool/call", "tool/result", "step/end"]
    second = [*opening, "assistant/chunk", "assistant/message", "step/end"]
    expected = ["turn/start", *first, *second, "turn/end"]
    assert [event["type"] for event in harness.events(*expected)] == expected
    assert phases == ["running", "idle"]
    assert model.last.extends(model.requests[0])


async def test_steering_joins_the_turn_and_follow_ups_get_their_own(agent, harness, model):
    model.script = [Reply("1", hold=(hold := Hold())), "2", "3", "4"]
    agent.inject("context")
    assert agent.phase == "idle"
    agent.followup("task")
    await hold.reached()
    agent.followup("later")
    agent.followup("last")
    agent.steer("now")
    hold.release()
    assert (await agent.idle()).answer == "4"
    assert words(model.last) == ["context", "task", "now", "later", "last"]
    assert [len(words(request)) for request in model.requests] == [2, 3, 4, 5]
    assert len(harness.events("turn/end")) == 3


async def test_input_waits_through_maintenance_and_can_be_withdrawn(agent, model):
    model.script = ["done"]
    async with agent.maintenance():
        agent.followup("never mind")
        assert [message.text for message in agent.withdraw()] == ["never mind"]
        agent.followup("task")
        assert agent.phase == "maintenance"
    await agent.idle()
    assert words(model.last) == ["task"]


async def test_a_cancel_keeps_what_was_shown_and_what_was_queued(agent, harness, model):
    hold = Hold(after=-2)
    model.script = [Reply("partial", [call("bash", command="touch x")], hold=hold), "2", "3"]
    shown = []
    harness.ctx.on("agent/delta")(lambda delta: shown.append(delta))
    agent.followup("task")
    await eventually(lambda: shown)
    agent.followup("queued")
    agent.cancel()
    assert await agent.idle() == (Reason("aborted"), "partial")
    await harness.resume()
    assert (await harness.run("new")).answer == "3"
    assert words(model.last) == ["task", "queued", "new"]
    assert not model.last.results


async def test_input_right_after_a_cancel_is_not_lost(agent, model):
    model.script = [Reply("1", hold=(hold := Hold())), "2"]
    agent.followup("task")
    await hold.reached()
    agent.cancel()
    assert (await agent.run("instead")).answer == "2"


async def test_a_cancel_before_the_first_step_asks_nothing(agent, model):
    agent.followup("task")
    agent.cancel()
    assert ((await agent.idle()).reason.kind, model.requests) == ("aborted", [])


async def test_listeners_rewrite_input_choose_the_model_and_go_on(agent, harness, model):
    @harness.ctx.on(agent_pre_step)
    async def shout(next, messages):
        return await next([replace(it, content=(Text(it.text.upper()),)) for it in messages])

    @harness.ctx.on(agent_request)
    async def upgrade(next, choice):
        return await next(replace(choice, model="deepseek-v4-pro"))

    @harness.ctx.on(agent_turn_stopping)
    async def insist(agent):
        return UserMessage((Text("sure?"),), "test") if agent.progress.step == 1 else None

    model.script = ["1", "2"]
    assert (await agent.run("task")).answer == "2"
    assert (words(model.last), model.last.model) == (["TASK", "SURE?"], "deepseek-v4-pro")


async def test_a_stop_or_a_broken_listener_ends_the_turn_and_keeps_the_input(agent, harness):
    verdicts = iter([Stop("not now")])

    @harness.ctx.on(agent_pre_step)
    async def judge():
        return next(verdicts, None) or 1 / 0

    assert (await agent.run("task")).reason == Reason("blocked", "not now")
    reason = (await agent.run("again")).reason
    assert (reason.kind, __file__ in reason.message) == ("error", True)
    assert [message.text for message in agent.withdraw()] == ["task", "again"]


async def test_a_refused_agent_leaves_no_log(agent, harness, user):
    @harness.ctx.on(agent_created)
    async def refuse():
        raise ValueError("no")

    with pytest.raises(ValueError, match="no"):
        await harness.new_agent()
    assert len(user.logs) == 1


async def test_facts_are_appended_when_they_change_and_the_prefix_holds(agent, harness, model):
    prompt, weather = harness.get(SystemPrompt), ["rain"]
    prompt.section(harness.ctx, "test", "Be kind.")
    prompt.fact(harness.ctx, "weather", lambda _: weather[-1])
    model.script = lambda _: "ok"
    for now in ("rain", "rain", "sun"):
        weather.append(now)
        await agent.run("task")
    assert "Be kind." in model.last.system
    assert [it.split()[2] for it in model.last.user_texts if "weather" in it] == ["rain", "sun"]
    assert model.last.extends(model.requests[0])
    prompt.section(harness.ctx, "late", "Be brief.")
    await agent.run("task")
    assert harness.events("request/header")[-1]["data"]["changed"] == ["prompt"]


@pytest.mark.parametrize(
    "change", [{"messages": [UserMessage((Text("x"),))]}, {"system": "x"}, {"tools": ()}]
)
async def test_nothing_unlogged_reaches_the_model(harness, model, change):
    await harness.start()

    @harness.ctx.on(llm_stream)
    async def smuggle(next, request):
        return await next(replace(request, **change) if request.session_id else request)

    assert "what the model sees is logged" in (await harness.run("task")).reason.message
    assert model.requests == []


async def test_a_package_adds_its_own_invariant(harness):
    await harness.start()
    harness.get(Invariants).register(harness.ctx, "mine", Outgoing)(lambda _: "it is Tuesday.")
    assert (await harness.run("task")).reason.message.endswith('"mine" is broken: it is Tuesday.')


async def test_two_sessions_never_see_each_others_folder_or_permission(harness, model, user):
    await harness.start()
    for name in ("one", "two"):
        user.write(f"{name}/who.txt", f"I am {name}")
    one = await harness.new_agent(user.workspace / "one")
    two = await harness.new_agent(user.workspace / "two", permission="read-only")
    hold = Hold()
    calls = [
        call("read", file_path="who.txt"),
        call("bash", command="cat who.txt; touch by-shell ../one/either ../two/either"),
        call("write", file_path="by-tool", content="x"),
        call("write", file_path="../two/by-tool", content="x"),
    ]
    model.script = lambda request: "done" if request.results else Reply(calls=calls, hold=hold)
    running = asyncio.gather(one.run("task"), two.run("task"))
    await hold.reached(2)
    hold.release()
    await running
    for agent, own, other in (one, "one", "two"), (two, "two", "one"):
        text = "".join(message.text for message in agent.history.messages)
        assert (text.count(f"I am {own}"), text.count(f"I am {other}")) == (2, 0)
    files = {str(it.relative_to(user.workspace)) for it in user.workspace.glob("*/[!w]*")}
    assert files == {"one/by-shell", "one/by-tool", "one/either"}


async def test_resuming_a_long_log_gives_way_can_be_cancelled_and_makes_one_agent(harness, model):
    await harness.start()
    model.script = ["done"]
    await (first := harness.agent).run("go")
    for _ in range(9000):
        first.session.append(Notice("padding"))
    await first.close()
    agents = harness.get(Agents)
    abandoned = asyncio.create_task(agents.resume(first.id))
    await asyncio.sleep(0)
    assert first.id not in agents.live
    abandoned.cancel()
    one, other = await asyncio.gather(agents.resume(first.id), agents.resume(first.id))
    assert one is other
    assert one.session.types.count(Notice.TYPE) == 9000
    assert one.progress.answer == "done"
