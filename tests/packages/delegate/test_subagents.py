"""The seam and its tools, with the providers that run in process."""

import asyncio
import re

import pytest

from dsh.agent import Agents, settle
from dsh.approval import ONCE, ApprovalRequest, Approvals, Decision, approval_request
from dsh.commands import Commands
from dsh.core import Row
from dsh.jobs import Jobs
from dsh.screen import logged_status, status_of
from dsh.subagents import Subagents, Task, children_of
from dsh.testing import Failure, Hold, Reply, call, eventually, wait_until
from dsh.tools import ToolCall, Tools
from dsh.workplace import PermissionSet


def is_child(request):
    return any("You are a subagent" in text for text in request.user_texts)


def family(parent, child):
    """A script from a list for the parent, and a function or one answer for its children."""
    answers = iter(parent)

    def respond(request):
        answer = child if is_child(request) else next(answers)
        return answer(request) if callable(answer) else answer

    return respond


def limits(**config):
    return Row("subagents", "subagents", config)


def test_headless_waits_for_a_child_and_links_its_log(cli, model, user):
    hold = Hold()

    def wait(request):
        hold.release()
        return "Waiting."

    model.script = family(
        [call("subagent", description="count", prompt="Count."), wait, *["It is 42."] * 2],
        Reply("42", hold=hold, delay=0.05),
    )
    result = cli.headless("Delegate.")
    assert (result.code, result.stdout) == (0, "It is 42.\n")
    assert re.fullmatch(r"Subagent \w+ \(count\) finished.\n42", model.last.user_texts[-1])
    root, own = sorted(user.logs, key=lambda log: "parentSession" in log.read_text())
    assert user.events("subagent/started", log=root)[0]["data"]["id"] == own.stem
    assert f'"parentSession":"{root.stem}"' in own.read_text().splitlines()[0]


async def test_a_fresh_child_sees_only_its_prompt_and_can_report(harness, model):
    def child(request):
        return "Done." if request.results else call("report", output="halfway")

    model.script = family([call("subagent", prompt="Job", run_in_background=False), "Ok."], child)
    await harness.run("A secret of the parent's.")
    first = next(filter(is_child, model.requests))
    assert b"secret" not in first.body
    assert "subagent" not in first.tools
    assert "report" not in model.last.tools
    assert model.last.last_result.endswith("finished.\nDone.")
    assert model.last.user_texts[-1].endswith("reports:\nhalfway")


async def test_a_fork_extends_its_parents_last_request(harness, model):
    fork = call("subagent_fork", prompt="Go on.", run_in_background=False)

    def child(request):
        return request.last_result or call("subagent", prompt="Deeper.")

    model.script = family(["Noted.", fork, "Ok."], child)
    await harness.run("Remember this.")
    harness.agent.followup("Fork.")
    harness.agent.send("For the parent alone.", wake=False)
    await settle(harness.agent)
    assert model.requests[2].extends(model.requests[1])
    assert b"parent alone" not in model.requests[3].body
    assert "1 deep at most" in model.last.last_result
    (finished,) = harness.events("subagent/finished")
    assert finished["data"]["steps"] == 2
    assert finished["data"]["usage"]["cacheReadTokens"] > 0


async def test_siblings_run_together_up_to_the_limit(harness, model):
    hold = Hold()
    model.script = lambda _: Reply("Done.", hold=hold)
    await harness.start(limits(max_active=3))
    subagents = harness.get(Subagents)
    runs = [await subagents.start(harness.agent, Task(f"n{n}"), notify=False) for n in range(12)]
    await hold.reached(3)
    assert [run.agent.phase for run in runs].count("running") == 3
    assert len(harness.get(Jobs).running(harness.agent)) == 12
    hold.release()
    assert [(await run.wait()).answer for run in runs] == ["Done."] * 12
    assert list(harness.get(Agents).live) == [harness.agent.id]


async def test_a_child_that_is_stopped_while_it_waits_keeps_its_task(harness, model):
    hold = Hold()
    model.script = lambda request: Reply("|".join(request.user_texts[-2:]), hold=hold)
    await harness.start(limits(max_active=1))
    subagents, parent = harness.get(Subagents), harness.agent
    _, second = [await subagents.start(parent, Task(it), notify=False) for it in "ab"]
    stopped = await harness.call("interrupt_agent", agent_id=second.id)
    assert "was stopped" in stopped.text
    hold.release()
    again = await subagents.send(parent, second.id, "c", notify=False)
    assert (await again.wait()).answer == "b|c"


async def test_a_message_steers_a_running_child(harness, model):
    hold = Hold()
    model.script = [Reply("First.", hold=hold), "Second."]
    await harness.start()
    run = await harness.get(Subagents).start(harness.agent, Task("Go."), notify=False)
    await hold.reached()
    await harness.call("send_message", agent_id=run.id, message="Also this.")
    hold.release()
    assert (await run.wait()).answer == "Second."
    assert model.last.user_texts[-1] == "Also this."
    assert (await harness.call("list_agents")).text == f"{run.id} [completed] Go."


async def test_cancelling_the_parent_stops_its_children_and_nothing_wakes_it(harness, model):
    hold = Hold()
    model.script = family([call("subagent", prompt="a"), Reply(hold=hold)], Reply(hold=hold))
    await harness.start()
    harness.agent.followup("Go.")
    await hold.reached(2)
    harness.agent.cancel()
    (finished,) = await eventually(lambda: harness.events("subagent/finished"))
    assert finished["data"]["reason"] == {"kind": "aborted"}
    assert harness.agent.phase == "idle"


async def test_the_user_lists_and_stops_children(harness, model):
    model.script = lambda _: Reply(hold=Hold())
    await harness.call("subagent", prompt="Count.")
    run = harness.get(Commands).run
    assert "[running] Count." in await run("/agents", harness.agent, None)
    assert await run("/agents stop", harness.agent, None) == "Stopped 1."
    assert "[aborted] Count." in await run("/agents", harness.agent, None)


async def test_a_child_that_the_user_has_opened_is_not_taken_over(harness, model):
    model.script = ["Done."]
    child = (await harness.call("subagent", prompt="a", run_in_background=False)).meta["subagent"]
    await harness.get(Agents).resume(child)
    assert "open" in (await harness.call("send_message", agent_id=child, message="b")).text


async def test_closing_the_parent_closes_its_children(harness, model, user):
    hold = Hold()
    model.script = lambda _: Reply(hold=hold)
    await harness.start()
    await harness.call("subagent", prompt="a")
    await hold.reached()
    agents = harness.get(Agents)
    await harness.agent.close()
    assert not agents.live


def test_a_child_that_a_crash_cut_off_can_go_on(cli, model, user):
    hold = Hold()
    model.script = family([call("subagent", prompt="Count."), "Waiting."], Reply(hold=hold))
    process = cli.start("headless", "Go.")
    hold.wait()
    logs = list((user.dsh_home / "history").rglob("*.jsonl"))
    wait_until(lambda: any("Waiting." in it.read_text() for it in logs))  # no request is under way
    process.kill()

    def go_on(request):
        found = re.search(r"Subagent (\w+) \(Count.\) was cut off", "".join(request.user_texts))
        return call("send_message", agent_id=found[1], message="Go on.")

    def answer(request):
        return request.user_texts[-1].rpartition("\n")[2]

    model.script = family([go_on, answer, answer], lambda it: " ".join(it.user_texts[-2:]))
    assert cli.headless("--continue", "Again.").stdout == "Count. Go on.\n"


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Failure(401, "bad key"), "bad key"),
        (call("report", output="again"), "it took its 3 steps"),
    ],
)
async def test_a_failed_child_says_why(harness, model, answer, words):
    model.script = lambda _: answer
    await harness.start(limits(max_steps=3))
    result = await harness.call("subagent", prompt="a", run_in_background=False)
    assert result.is_error
    assert words in result.text


async def test_the_parents_budget_covers_its_children(harness, model):
    model.script = lambda _: call("report", output="again")
    await harness.start(flags={"--max-steps": 2})
    result = await harness.call("subagent", prompt="a", run_in_background=False)
    assert "max-steps 2" in result.text
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("subagent", {"prompt": " "}, "prompt is empty"),
        ("subagent", {"prompt": "a", "provider": "x"}, "Known: spawn, fork"),
        ("send_message", {"agent_id": "x", "message": "a"}, "no subagent 'x'"),
        ("interrupt_agent", {"agent_id": ""}, "no subagent ''"),
    ],
)
async def test_bad_calls(harness, tool, arguments, words):
    result = await harness.call(tool, **arguments)
    assert result.is_error
    assert words in result.text


async def test_a_child_follows_its_parents_permission_and_asks_the_user(harness, model):
    await harness.start(flags={"--permission": "danger-full-access"})

    @harness.get(Tools).register(harness.ctx)
    async def probe(call: ToolCall) -> str:
        """Narrow the parent, and ask."""
        harness.agent.session.append(PermissionSet("read-only"))
        request = ApprovalRequest(agent=call.agent, tool="probe", reason="Why not?")
        decision = await harness.get(Approvals).ask(request)
        return f"{call.agent.workplace.permission} {decision.allowed}"

    @harness.agent.ctx.on(approval_request)
    async def user_of_the_parent() -> Decision:
        return Decision(ONCE)

    model.script = [call("probe"), lambda request: request.last_result]
    result = await harness.call("subagent", prompt="a", run_in_background=False)
    assert result.text.endswith("read-only True")


async def test_a_reload_passes_while_the_parent_waits_for_its_child(harness, model):
    first, second = Hold(), Hold()

    def child(request):
        if request.results:
            return Reply("Done.", hold=second)
        return Reply(calls=[call("report", output="x")], hold=first)

    model.script = family([call("subagent", prompt="a", run_in_background=False), "Ok."], child)
    await harness.start()
    harness.agent.followup("Go.")
    await first.reached()

    async def swap_the_loop():
        async with harness.host.gate.closed(lambda *_: first.release()):
            (spec,) = harness.host.prepare([Row("agent-loop", "loop-eager")])
            return await harness.host.tree.update({"agent-loop": spec})

    assert (await asyncio.wait_for(swap_the_loop(), 60)).committed
    assert [it.status for it in children_of(harness.agent.session).values()] == ["running"]
    second.release()
    assert (await harness.agent.idle()).answer == "Ok."


async def test_the_status_counts_what_children_cost(harness, model):
    await harness.start()
    prices = {harness.agent.model.model: {"input_price": 1, "output_price": 1}}
    await harness.start(patch=[{"id": "llm-deepseek", "config": {"models": prices}}])
    parent, subagents = harness.agent, harness.get(Subagents)
    model.script = ["Hello.", call("list_agents"), Reply("Done.", hold=(hold := Hold()))]
    await parent.run("Hello.")
    own = status_of(parent).cost
    run = await subagents.start(parent, Task("Go.", provider="fork"), notify=False)
    await hold.reached()
    meanwhile = status_of(parent).cost
    hold.release()
    whole = own + (await run.wait()).cost
    assert own < meanwhile < whole == pytest.approx(status_of(parent).cost)
    assert logged_status(harness.ctx, parent.session).cost == pytest.approx(whole)
