"""Features in seeded random orders. Whatever the order, the log verifies and replays."""

import json
import random
from contextlib import suppress

import pytest

from dsh.agent import settle
from dsh.commands import Commands
from dsh.core import DshError
from dsh.course import todos_of
from dsh.questions import Answer, question_asked
from dsh.rewind import Rewind
from dsh.session_cli._verify import verify
from dsh.testing import Failure, Hold, Reply, call

MODELS = ("deepseek/deepseek-flash", "anthropic/claude-sonnet-5-6", "openai/gpt-6-sol")
SMALL = {"context_window": 24_000}
PATCH = [
    {"id": "llm-deepseek", "config": {"models": {"deepseek-flash": SMALL}}},
    {
        "id": "llm-anthropic",
        "config": {"providers": {"anthropic": {"models": {"claude-sonnet-5-6": SMALL}}}},
    },
    {
        "id": "llm-openai",
        "config": {"providers": {"openai": {"api": "responses", "models": {"gpt-6-sol": SMALL}}}},
    },
]


class Person:
    def __init__(self, harness, rng):
        self.harness, self.rng = harness, rng
        harness.ctx.on(question_asked)(self.answer)

    async def answer(self, questions):
        return [Answer(it.id, (self.rng.choice(it.options[:2]).label,)) for it in questions]

    async def switch_to(self, agent):
        await self.harness.resume(agent.id)

    def put_back(self, message):
        pass

    async def crash(self):
        """As after kill -9: the log ends somewhere in its last events."""
        path = self.harness.agent.session.journal.path
        await self.harness.agent.close()
        lines = path.read_bytes().splitlines(keepends=True)
        start = max(at for at, line in enumerate(lines) if b'"turn/start"' in line)
        cut = self.rng.randrange(start + 1, len(lines))
        path.write_bytes(b"".join(lines[:cut]) + lines[cut][:9])
        await self.harness.resume()

    async def act(self):
        rng, harness = self.rng, self.harness
        turns = [it.turn for it in harness.get(Rewind).points(harness.agent)] or [1]
        line = rng.choice(
            [
                *["work"] * 6,
                *("crash", "crash", "resume", "/compact", "/fork", "/rewind undo", "/tidy now"),
                *("/plan", "/goal win", "/goal check test -e f3", "/goal resume", "/goal clear"),
                f"/fork {rng.randint(1, harness.agent.progress.steps or 1)}",
                f"/rewind {rng.choice(turns)} {rng.choice(['both', 'conversation', 'files'])}",
                f"/rewind {rng.choice(turns)}",
                f"/model {rng.choice(MODELS)}",
                f"/model {rng.choice(MODELS)}",
                f"/preset {rng.choice(['standard', 'minimal', 'code', 'creator'])}",
            ]
        )
        if line == "resume":
            await harness.resume()
        elif line.startswith("/"):
            with suppress(DshError):
                await harness.get(Commands).run(line, harness.agent, self)
        else:
            harness.agent.followup(f"task {rng.random()}")
        assert (await settle(harness.agent)).reason.kind != "error"
        if line == "crash":
            await self.crash()


def scripted(rng):
    def answer(request):
        last = request.user_texts[-1] if request.user_texts else ""
        if "replaced by your summary" in last:
            return "A summary."
        if any(it.endswith("child's task") for it in request.user_texts):
            return "The child is done."
        n = rng.randrange(10**6)
        calls = [
            call("read", file_path="big", offset=n % 50 + 1),
            call("read", file_path="sub/small"),
            call("bash", command=f"echo {n} > f{n % 4}; seq {n % 1500}"),
            call("todo_write", todos=[{"content": f"item {n}", "status": "pending"}]),
            call("skill", name="tidy"),
            call("exit_plan_mode", plan=f"plan {n}"),
            call("schedule_create", prompt="tick", every_seconds=60),
            call("update_goal", action="complete"),
            call("create_goal", objective="mine", max_goal_rounds=2),
            call(rng.choice(["subagent", "subagent_fork"]), description="d", prompt="child's task"),
            call(
                "run_code",
                code=f"await tools.todo_write(todos=[dict(content='c{n}', status='pending')])",
            ),
        ]
        if n % 20 == 0:
            return Failure(500, headers={"retry-after": "0"})
        if n % 3 == 0:
            return Reply(f"done {n}", reasoning="hm")
        return Reply(calls=rng.sample(calls, rng.randint(1, 2)), reasoning=f"thought {n}")

    return answer


@pytest.mark.parametrize("seed", [2, 6, 13])
async def test_any_order_verifies_and_replays(harness, model, user, seed):
    user.write("big", "some words here\n" * 900)
    user.write("sub/small", "x")
    user.write("sub/AGENTS.md", "Deeper rule.")
    user.write("AGENTS.md", "Standing rule.")
    user.write(".dsh/skills/tidy.md", "---\ndescription: Tidy.\n---\nTidy up $ARGUMENTS.")
    model.script, model.aside_script = scripted(random.Random(seed)), None
    model.context_window = SMALL["context_window"]
    patch = [*PATCH, {"id": "goal", "config": {"max_rounds": 2}}]
    await harness.start(patch=patch, flags={"--permission": "danger-full-access"})
    person = Person(harness, random.Random(seed))
    await harness.run("the task")
    await settle(harness.agent)
    for _ in range(12):
        await person.act()
    model.script = lambda _: "Last."
    await harness.run("last task")
    session = harness.agent.session
    seen = json.dumps(model.last.json)
    assert "Standing rule." in seen
    assert all(it.content in seen for it in todos_of(session))
    assert verify(harness.ctx, session).ok
    await harness.replay(session.journal.path, patch=patch)


async def type_(harness, line):
    await harness.get(Commands).run(line, harness.agent, None)
    await harness.agent.idle()


async def back_before(harness, turn):
    rewind = harness.get(Rewind)
    await rewind.apply(harness.agent, await rewind.preview(harness.agent, turn, "conversation"))


def todo(content):
    return call("todo_write", todos=[{"content": content, "status": "pending"}])


async def test_a_rewind_to_just_after_a_compaction_tells_the_todo_list(harness, model):
    model.script = [todo("old item"), "long " * 3000, "ok", "Summary.", todo("new item"), "a", "b"]
    await harness.run("first")
    await harness.run("second")
    await type_(harness, "/compact")
    await harness.run("third")
    await back_before(harness, 3)
    await harness.run("again")
    assert b"old item" in model.last.body
    assert b"new item" not in model.last.body


async def test_a_rewind_takes_back_the_plan_and_the_goal_of_its_turns(harness, model):
    await harness.start()

    @harness.ctx.on(question_asked)
    async def approve():
        return [Answer("plan", ("Approve",))]

    blocked = call("update_goal", action="blocked", blocked_reason="no")
    model.script = [blocked, "stuck", call("exit_plan_mode", plan="THE PLAN"), "done", "afresh"]
    await type_(harness, "/goal THE GOAL")
    await type_(harness, "/plan a task")
    await back_before(harness, 1)
    assert (await harness.run("something else")).succeeded
    assert b"THE PLAN" not in model.last.body
    assert b"THE GOAL" not in model.last.body


async def test_a_forked_subagent_keeps_its_own_task_through_a_compaction(harness, model, user):
    user.write("big", "some words here\n" * 400)
    reads, child = iter(range(1, 15)), []

    def answer(request):
        if "replaced by your summary" in request.user_texts[-1]:
            return "A summary."
        if not any('name="subagent"' in it for it in request.user_texts):
            fork = call("subagent_fork", description="d", prompt="OWN TASK")
            return "ok" if request.results else fork
        child.append(request)
        return next((call("read", file_path="big", offset=n) for n in reads), "done")

    model.script = answer
    await harness.start(patch=PATCH)
    await harness.run("delegate")
    await settle(harness.agent)
    assert any("A summary." in it for it in child[-1].user_texts)
    assert "OWN TASK" in child[-1].user_texts


async def test_the_model_cannot_swap_the_users_goal_for_one_without_its_check(harness, model):
    blocked = call("update_goal", action="blocked", blocked_reason="hard")
    model.script = [blocked, call("create_goal", objective="easy"), "I give up."]
    await harness.start(flags={"--goal": "hard", "--goal-check": "false"})
    assert (await harness.run("go")).reason.kind == "blocked"
    assert "there is a goal already" in model.last.last_result


async def test_a_reply_that_alone_overflows_is_given_less_room(harness, model):
    model.script = [Failure(400, "too long", code="context_length_exceeded"), "fits"]
    assert (await harness.run("go")).answer == "fits"
    first, second = (it.json["max_tokens"] for it in model.requests)
    assert second == first // 4


async def test_what_came_from_a_clock_or_in_mid_turn_replays(harness, model):
    model.script = [call("schedule_create", prompt="tick", after_seconds=0.05), "set", "tock"]
    await harness.run("first")
    await settle(harness.agent)
    hold = Hold()
    model.script = [Reply(calls=[call("write", file_path="a", content="1")], hold=hold), "denied"]
    harness.agent.followup("second")
    await hold.reached()
    await harness.get(Commands).run("/plan", harness.agent, None)
    hold.release()
    await harness.agent.idle()
    model.script = [Reply("never", hold=Hold())]
    await type_(harness, "/budget time 0.2s")
    assert (await harness.run("third")).reason.kind == "blocked"
    await harness.replay(harness.agent.session.journal.path)


def test_a_killed_run_goes_on_with_its_goal_and_verifies_and_replays(cli, model, user):
    user.write("big", "some words here\n" * 400)
    user.write_patch(PATCH)
    hold, fix = Hold(after=2), call("write", file_path="done", content="x")
    reads = [call("read", file_path="big", offset=n) for n in range(1, 13)]
    steps = iter([todo("the item"), *reads, "Early.", Reply(list("abc"), hold=hold), fix, "Done."])
    model.script = lambda it: "Summary." if "your summary" in it.user_texts[-1] else next(steps)
    running = cli.start("headless", "--goal", "THE GOAL", "--goal-check", "cat done")
    hold.wait()
    running.kill()
    running.wait()
    assert cli.headless("--continue", "--model", MODELS[1]).stdout == "Done.\n"
    assert all(it in model.last.body for it in (b"Summary.", b"the item", b"cat done"))
    (user.workspace / "done").unlink()
    for check in ("verify", "replay"):
        result = cli.run("session", check)
        assert result.code == 0, result.stdout
    assert not (user.workspace / "done").exists()
