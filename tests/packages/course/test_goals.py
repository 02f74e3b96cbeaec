import time

import pytest

from dsh.agent import settle
from dsh.commands import Commands
from dsh.course import goal_of
from dsh.history import HistoryEdited, Splice
from dsh.testing import Hold, Reply, call, eventually

COMPLETE = call("update_goal", action="complete")


async def command(harness, line):
    return await harness.get(Commands).run(line, harness.agent, None)


def test_a_goal_needs_no_task_and_its_check_must_pass(cli, model):
    fix = call("write", file_path="done.txt", content="x")
    model.script = ["All done.", COMPLETE, fix, "Really done."]
    result = cli.headless("--goal", "Make done.txt", "--goal-check", "cat done.txt")
    assert (result.code, result.stdout) == (0, "Really done.\n")
    assert model.requests[0].user_texts[-1] == "Make done.txt"
    assert "No such file" in model.requests[1].user_texts[-1]
    assert "the goal is not complete" in model.requests[2].last_result


def test_the_round_limit_stops_with_a_reason(cli, model):
    model.script = ["Nearly."] * 3
    result = cli.headless("--goal", "Finish", "--goal-rounds", "2", "Start here.")
    assert (result.code, result.stdout, len(model.requests)) == (1, "", 3)
    assert "limit of 2 rounds" in result.stderr
    assert cli.headless("--goal-check", "true", "Go.").code == 2


def test_a_goal_goes_on_after_a_stop(cli, model):
    model.script = ["Nearly.", "Nearly.", COMPLETE, "Done."]
    assert cli.headless("--goal", "Finish", "--max-steps", "1").code == 1
    assert cli.headless("--continue").stdout == "Done.\n"


async def test_the_model_keeps_a_goal_of_its_own(harness, model):
    model.script = [call("create_goal", objective="Port it"), "Pausing.", COMPLETE, "Done."]
    assert (await harness.run("Go.")).answer == "Done."
    assert "still open (round 1 of 256)" in model.requests[2].user_texts[-1]
    assert "complete: Port it" in (await harness.call("get_goal")).text
    stale = await harness.call("update_goal", action="resume", revision=1)
    assert "has changed since" in stale.text


async def test_the_model_cannot_talk_its_way_out_of_the_users_goal(harness, model):
    await harness.start(flags={"--goal": "Fix it"})
    for action in ("edit", "pause"):
        assert "only they can" in (await harness.call("update_goal", action=action)).text
    assert (await harness.call("create_goal", objective="Nothing")).is_error
    model.script = [
        call("update_goal", action="blocked", blocked_reason="No key."),
        "Stuck.",
        "Hi.",
    ]
    assert (await harness.run("Go.")).reason.message == "the goal is blocked: No key."
    assert (await harness.run("Hello?")).succeeded


async def test_idle_rounds_end_long_before_the_limit(harness, model):
    await harness.start(flags={"--goal": "Fix it"})
    model.script = lambda _: "I will."
    assert "did nothing for 10 rounds" in (await harness.run("Go.")).reason.message


async def test_the_command_sets_pauses_and_clears(harness, model):
    hold = Hold()
    model.script = [Reply("Working.", hold=hold), COMPLETE, "Done."]
    await harness.start()
    assert "active: Ship it" in await command(harness, "/goal Ship it")
    await hold.reached()
    await command(harness, "/goal check true")
    await command(harness, "/goal pause")
    hold.release()
    assert (await harness.agent.idle()).answer == "Working."
    agent = await harness.resume()
    agent.session.append(HistoryEdited("compaction", (Splice(0, agent.history.seqs[-1]),)))
    await command(harness, "/goal resume")
    assert (await agent.idle()).answer == "Done."
    assert "Ship it\nThis command must pass: true" in "".join(model.last.user_texts)
    assert await command(harness, "/goal clear") == "There is no goal."


async def test_waiting_for_a_subagent_costs_no_rounds(harness, model):
    hold = Hold()
    parent = iter([call("subagent", prompt="Child task"), "Waiting.", COMPLETE, "Done."])
    model.script = lambda it: (
        Reply("Child's answer", hold=hold) if "Child task" in it.user_texts else next(parent)
    )
    await harness.start(flags={"--goal": "Delegate"})
    assert (await harness.run("Go.")).answer == "Waiting."
    hold.release()
    assert (await settle(harness.agent)).answer == "Done."
    assert goal_of(harness.agent.session).rounds == 0


def test_headless_waits_for_a_schedule_that_fires_once(cli, model):
    once = call("schedule_create", prompt="Look at the build", after_seconds=0.2)
    again = call("schedule_create", prompt="Tick", every_seconds=3600)
    model.script = [Reply(calls=[once, again]), "Later.", "It is green."]
    assert cli.headless("Go.").stdout == "It is green.\n"
    assert "Look at the build" in model.last.user_texts[-1]


async def test_missed_schedules_fire_once_on_resume(harness, model, monkeypatch):
    model.script = ["Ok.", "Ticked."]
    await harness.run("Hi.")
    await harness.call("schedule_create", prompt="Tick", every_seconds=600)
    await harness.call("schedule_create", prompt="Never", after_seconds=600)
    assert not (await harness.call("schedule_delete", id="schedule-2")).is_error
    later = time.time() + 6000
    monkeypatch.setattr(time, "time", lambda: later)
    agent = await harness.resume()
    await eventually(lambda: agent.outcome.answer == "Ticked.")
    listing = (await harness.call("schedule_list")).text
    assert "every 600 s: Tick" in listing
    assert "Never" not in listing
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    "when",
    [{}, {"after_seconds": -1}, {"every_seconds": 1}, {"at": "noon"}, {"at": "2001-01-01T00:00Z"}],
)
async def test_a_bad_time_is_explained(harness, when):
    result = await harness.call("schedule_create", prompt="x", **when)
    assert result.is_error
    assert "Traceback" not in result.text
    assert not harness.events("schedule/change")


def test_a_mode_without_the_goal_tools_needs_a_check(cli, model):
    refused = cli.headless("--preset", "minimal", "--goal", "Make done.txt")
    assert refused.code == 2
    assert "a goal needs a check" in refused.stderr
    model.script = ["Done.", call("bash", command="touch done.txt"), "Done now."]
    flags = ("--preset", "minimal", "--goal", "Make done.txt", "--goal-check", "test -e done.txt")
    assert cli.headless(*flags).stdout == "Done now.\n"
    assert b"update_goal" not in model.last.body
