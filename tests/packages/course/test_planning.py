import pytest

from dsh.agent import Agents
from dsh.commands import Commands
from dsh.course import is_planning, todos_of
from dsh.history import HistoryEdited, Splice
from dsh.questions import Answer, question_asked
from dsh.testing import call

WRITE = call("write", file_path="new.txt", content="x")


def forget_everything(agent):
    agent.session.append(HistoryEdited("compaction", (Splice(0, agent.history.seqs[-1]),)))


async def test_the_todo_list_is_logged_and_retold_only_when_lost(harness, model):
    todos = [{"content": "read it", "status": "completed"}, {"content": "fix", "status": "pending"}]
    model.script = [call("todo_write", todos=todos), "Ok.", "Ok."]
    await harness.run("Go.")
    assert "read it" not in "".join(model.last.user_texts)
    agent = await harness.resume()
    assert [it.content for it in todos_of(agent.session)] == ["read it", "fix"]
    forget_everything(agent)
    await harness.run("More.")
    assert "- [completed] read it\n- [pending] fix" in "".join(model.last.user_texts)
    assert (await harness.call("todo_write", todos=[{"content": "x", "status": "done"}])).is_error


@pytest.mark.parametrize(
    ("preset", "attempt"),
    [
        ("standard", WRITE),
        ("standard", call("bash", command="touch new.txt")),
        ("standard", call("subagent", prompt="Write new.txt", worktree=True)),
        ("code", call("run_code", code="await write('new.txt', 'x')")),
    ],
)
async def test_plan_mode_is_a_policy(harness, model, workspace, preset, attempt):
    flags = {"--plan": True, "--preset": preset, "--permission": "danger-full-access"}
    await harness.start(flags=flags)
    model.script = [attempt, "Ok."]
    await harness.run("Go.")
    assert "cannot run in plan mode" in model.last.last_result
    assert not (workspace / "new.txt").exists()


async def test_plan_mode_outlasts_a_resume_and_binds_subagents(harness, model, user):
    user.write("a.txt", "hello")
    model.script = [call("read", file_path="a.txt"), "Ok.", WRITE, "Ok."]
    await harness.start()
    await harness.get(Commands).run("/plan study a.txt", harness.agent, None)
    await harness.agent.idle()
    assert "hello" in model.last.last_result
    child = await harness.get(Agents).create(parent=await harness.resume())
    await child.run("Write.")
    assert "cannot run in plan mode" in model.last.last_result


async def test_only_approval_ends_plan_mode(harness, model, workspace):
    await harness.start(flags={"--plan": True})
    assert "Nobody is here" in (await harness.call("exit_plan_mode", plan="# P")).text
    answers = iter([Answer("plan", (), "Add tests."), Answer("plan", ("Approve",))])
    shown = []

    @harness.ctx.on(question_asked)
    async def review(document):
        shown.append(document)
        return [next(answers)]

    plans = [call("exit_plan_mode", plan=text) for text in ("# One", "# Two")]
    model.script = [plans[0], WRITE, plans[1], WRITE, "Done.", "Ok."]
    await harness.run("Go.")
    *_, rejected, denied, _, _ = model.last.results.values()
    assert "Add tests." in rejected
    assert "plan mode" in denied
    assert shown == ["# One", "# Two"]
    assert (workspace / "new.txt").exists()
    assert not is_planning(harness.agent.session)
    assert model.last.extends(model.requests[0])
    forget_everything(harness.agent)
    await harness.run("More.")
    assert "approved this plan:\n# Two" in "".join(model.last.user_texts)
