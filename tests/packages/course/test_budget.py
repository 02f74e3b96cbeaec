import json
from itertools import count

import pytest

from dsh.agent import Agents
from dsh.budget import Budgets, Limits
from dsh.commands import Commands
from dsh.core import ConfigError, DshError
from dsh.testing import Call, Hold, Raw, Reply, call

PRICED = [
    {"id": "llm-deepseek", "config": {"models": {"deepseek-flash": {"input_price": 1000}}}},
]


def busy(**reply):
    numbers = count()
    return lambda _: Reply(calls=[call("skill", name=f"s{next(numbers)}")], **reply)


@pytest.mark.parametrize(
    ("limits", "requests", "named"),
    [
        (Limits(max_steps=3), 3, "max-steps 3"),
        (Limits(max_tokens=2000), 2, "max-tokens 2,000"),
        (Limits(max_cost=3.5), 4, "max-cost 3.5"),
    ],
)
async def test_a_limit_stops_the_turn(harness, model, limits, requests, named):
    model.script, model.strict = busy(prompt_tokens=1000), False
    await harness.start(patch=PRICED)
    harness.get(Budgets).set(harness.agent, limits)
    reason = (await harness.run("Go.")).reason
    assert (reason.kind, len(model.requests)) == ("blocked", requests)
    assert named in reason.message


async def test_subagents_draw_on_the_budget_and_other_sessions_do_not(harness, model):
    model.script = busy()
    await harness.start()
    parent = harness.agent
    harness.get(Budgets).set(parent, Limits(max_steps=5))
    children = [await harness.get(Agents).create(parent=parent) for _ in range(3)]
    for child in children:
        child.followup("Go.")
    assert {(await it.idle()).reason.kind for it in children} == {"blocked"}
    assert (await parent.run("Go.")).reason.kind == "blocked"
    assert len(model.requests) == 5
    model.script = ["Free."]
    assert (await (await harness.new_agent()).run("Go.")).succeeded


async def test_time_cuts_a_step_short(harness, model):
    hold = Hold(after=2)
    model.script = [Reply("slow", hold=hold), "Done."]
    await harness.start()
    harness.agent.followup("Go.")
    await hold.reached()
    await harness.get(Commands).run("/budget time 0.01s", harness.agent, None)
    assert "max-time 0.01" in (await harness.agent.idle()).reason.message
    assert await harness.get(Commands).run("/budget off", harness.agent, None) == "Budget: none."
    assert (await harness.run("Go on.")).succeeded


async def test_a_cost_limit_needs_a_price(harness):
    await harness.start(flags={"--model": "ollama/any"})
    with pytest.raises(ConfigError, match="ollama/any has no known price"):
        harness.get(Budgets).set(harness.agent, Limits(max_cost=1))


@pytest.mark.parametrize("words", ["steps", "steps 0", "cost nan", "time soon", "miles 3"])
async def test_bad_limits_are_refused(harness, words):
    await harness.start()
    with pytest.raises(DshError):
        await harness.get(Commands).run(f"/budget {words}", harness.agent, None)


def test_a_stopped_run_resumes(cli, model):
    model.script = busy()
    stopped = cli.headless("--max-steps", "2", "Go.")
    assert (stopped.code, stopped.stdout, len(model.requests)) == (1, "", 2)
    assert "max-steps 2 was reached" in stopped.stderr
    model.script = ["Done."]
    assert cli.headless("--continue", "--max-steps", "2", "Go on.").stdout == "Done.\n"
    assert model.last.extends(model.requests[1])
    assert cli.headless("--max-time", "soon", "Go.").code == 2


@pytest.mark.parametrize(
    "cycle",
    [
        [call("get_goal")],
        [call("no_such_tool")],
        [Call("get_goal", "{broken")],
        [call("get_goal"), call("job_list")],
        [call("job_output", job_id="bash-9")],
        [call("bash", command="seq 15000")],
    ],
    ids=["same", "unknown", "malformed", "cycle", "no job", "spilled"],
)
async def test_repeats_get_reminders_and_then_a_stop(harness, model, cycle):
    model.script = cycle * 30
    reason = (await harness.run("Go.")).reason
    assert reason.kind == "blocked"
    assert "12 times" in reason.message
    assert len(model.requests) <= 12 * len(cycle)
    assert any("repeated this call" in text for text in model.last.user_texts)
    model.script = [cycle[0], "Done."]
    assert (await harness.run("Try again.")).succeeded


async def test_polling_a_job_and_repeating_between_changes_are_not_loops(harness, model):
    start = call("bash", command="sleep 600", run_in_background=True)
    polls = [call("job_output", job_id="bash-1")] * 30
    work = [it for n in range(15) for it in (call("skill", name=f"s{n}"), call("get_goal"))]
    model.script = [start, *polls, *work, "Done."]
    assert (await harness.run("Go.")).succeeded
    assert not any("repeated" in text for text in model.last.user_texts)


async def test_a_server_that_reports_no_usage_is_limited_all_the_same(harness, model):
    fragment = {"id": "c", "function": {"name": "get_goal", "arguments": "{}"}}
    chunk = json.dumps({"choices": [{"delta": {"tool_calls": [fragment]}}]})
    model.script = lambda _: Raw(f"data: {chunk}\n\ndata: [DONE]\n\n".encode())
    await harness.start(flags={"--max-tokens": 100})
    assert "max-tokens" in (await harness.run("Go.")).reason.message
    assert len(model.requests) == 1


def test_time_ends_a_run_that_waits_for_a_subagent(cli, model):
    parent = iter([call("subagent", prompt="Child task"), "Waiting."])
    model.script = lambda it: Reply(hold=Hold()) if "Child task" in it.user_texts else next(parent)
    result = cli.headless("--max-time", "1s", "Go.")
    assert (result.code, result.stdout) == (1, "")
    assert "max-time 1 was reached" in result.stderr
