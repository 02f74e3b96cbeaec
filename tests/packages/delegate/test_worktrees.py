"""Worktrees, and the two things that use them: `workflow` and `loop-team`."""

import asyncio
import re
import signal
import subprocess

import pytest

from dsh.agent import settle
from dsh.reload import Reloader
from dsh.subagents import Subagents
from dsh.testing import Failure, Hold, Reply, call

TEN = "".join(f"{n}\n" for n in range(10))
TEAM = [{"id": "agent-loop", "name": "loop-team"}]


@pytest.fixture
def git(user):
    def run(*arguments):
        argv = ["git", "-c", "user.name=u", "-c", "user.email=u@example.com", *arguments]
        options = {"cwd": user.workspace, "env": user.env, "text": True}
        return subprocess.check_output(argv, **options).rstrip()

    user.write("a.txt", TEN)
    user.write("src/b.txt", "b\n")
    user.write(".gitignore", "*.log\n__pycache__\n")
    run("init", "-qb", "main")
    run("add", "-A")
    run("commit", "-qm", "First")
    return run


def worker(request):
    """Runs the last line of its task as a command."""
    if request.messages[-1]["role"] == "tool":
        return request.last_result
    return call("bash", command=request.user_texts[-1].rpartition("\n")[2])


@pytest.fixture
def work(harness, model):
    model.script = worker

    async def run(command):
        arguments = {"prompt": command, "worktree": True, "run_in_background": False}
        result = await harness.call("subagent", **arguments)
        assert not result.is_error, result.text
        return result.meta["subagent"]

    return run


def tidy(git):
    refs = git("for-each-ref", "--format=%(refname)")
    return refs == "refs/heads/main" and "\n" not in git("worktree", "list")


async def test_writers_do_not_collide_and_the_users_git_state_stays(harness, git, work, user):
    user.write("staged.txt", "s\n")
    git("add", "staged.txt")
    user.write("untracked.txt", "u\n")
    one = await work("sed -i s/0/zero/ a.txt; cp untracked.txt '副本 copy'; mkdir __pycache__")
    two = await work(r"sed -i s/9/nine/ a.txt; rm src/b.txt; printf '\0\377' >x; chmod +x x")
    assert git("status", "--short") == "A  staged.txt\n?? untracked.txt"
    assert f"unmerged, on dsh/{one}" in (await harness.call("list_agents")).text
    user.write("a.txt", TEN.replace("5", "five"))
    for child in (one, two):
        assert "Merged" in (await harness.call("subagent_merge", agent_id=child)).text
    assert (user.workspace / "a.txt").read_text().split() == [
        "zero",
        *"1234",
        "five",
        *"678",
        "nine",
    ]
    assert (user.workspace / "副本 copy").read_text() == "u\n"
    assert (user.workspace / "x").read_bytes() == b"\0\xff"
    assert (user.workspace / "x").stat().st_mode & 0o100
    assert not (user.workspace / "src/b.txt").exists()
    assert git("diff", "--cached", "--name-only") == "staged.txt"
    assert git("log", "--format=%s") == "First"
    assert tidy(git)


async def test_a_conflict_is_reported_and_nothing_is_lost(harness, git, work, user):
    child = await work("sed -i s/0/theirs/ a.txt; touch new")
    file = user.write("a.txt", TEN.replace("0", "ours"))
    refused = await harness.call("subagent_merge", agent_id=child)
    assert refused.is_error
    assert "conflicts in: a.txt" in refused.text
    assert git("status", "--short") == " M a.txt"
    await harness.call("subagent_merge", agent_id=child, markers=True)
    assert re.match(r"<{7}.*\nours\n={7}\ntheirs\n>{7}", file.read_text())
    await harness.close()
    assert git("show", f"dsh/{child}:a.txt").startswith("theirs")


async def test_a_child_cannot_write_its_parents_files_and_leaves_nothing(git, work, user):
    await work(f"echo x >> {user.workspace}/a.txt")
    assert git("status", "--short") == ""
    assert tidy(git)


async def test_a_child_that_meddles_with_git_loses_nothing(harness, git, work, user):
    child = await work("echo x > new.txt; git branch -m feature")
    assert not (await harness.call("subagent_merge", agent_id=child)).is_error
    assert (user.workspace / "new.txt").read_text() == "x\n"
    arguments = {"prompt": "echo y > new.txt; rm .git", "run_in_background": False}
    result = await harness.call("subagent", worktree=True, **arguments)
    folder = user.workspace / ".dsh/worktrees" / result.meta["subagent"]
    assert f"its changes stay in {folder}" in result.text
    assert (folder / "new.txt").read_text() == "y\n"


async def test_the_work_of_a_stopped_child_is_kept(harness, git, model):
    model.script = [call("bash", command="touch half"), Reply(hold=(hold := Hold()))]
    child = (await harness.call("subagent", prompt="Go.", worktree=True)).meta["subagent"]
    await hold.reached()
    assert "still working" in (await harness.call("subagent_merge", agent_id=child)).text
    await harness.close()
    assert git("diff", "--name-only", "main", f"dsh/{child}") == "half"


async def test_ignored_files_are_neither_deleted_nor_replaced(harness, git, work, user):
    child = await work("echo result > run.log; touch c")
    assert "run.log" in (await harness.call("subagent_merge", agent_id=child)).text
    assert (user.workspace / f".dsh/worktrees/{child}/run.log").exists()
    mine = user.write("my.log", "mine")
    child = await work("rm .gitignore; echo theirs > my.log")
    assert "ignored my.log" in (await harness.call("subagent_merge", agent_id=child)).text
    assert mine.read_text() == "mine"


async def test_a_merged_child_goes_on_in_a_subfolder(harness, git, work, user):
    await harness.start()
    await harness.new_agent(user.workspace / "src")
    child = await work("echo one >> b.txt")
    await harness.call("subagent_merge", agent_id=child)
    run = await harness.get(Subagents).send(harness.agent, child, "echo two >> b.txt", notify=False)
    await run.wait()
    await harness.call("subagent_merge", agent_id=child)
    assert (user.workspace / "src/b.txt").read_text() == "b\none\ntwo\n"


async def test_a_repository_without_commits_and_no_repository(harness, work, user):
    refused = await harness.call("subagent", prompt="Go.", worktree=True)
    assert "needs a git repository" in refused.text
    subprocess.run(["git", "init", "-q"], cwd=user.workspace, check=True)
    await harness.call("subagent_merge", agent_id=await work("touch first"))
    assert (user.workspace / "first").exists()


async def test_a_workflow_starts_joins_and_merges(harness, git, model, user):
    model.script = lambda it: Failure(401) if it.user_texts[-1] == "fail" else worker(it)
    script = """
import asyncio
print(await asyncio.gather(*[agent(f"echo {n * n}") for n in range(3)]))
await merge(await start("touch made", worktree=True))
await join(await start("touch unmerged", worktree=True))
try:
    await agent("fail")
except RuntimeError as error:
    print("caught", "failed" in str(error))
await start("sleep 99")
"""
    result = await harness.call("workflow", script=script)
    lines = result.text.splitlines()
    assert (re.findall(r"\d", lines[0]), lines[1]) == (["0", "1", "4"], "caught True")
    assert "(unmerged, on dsh/" in lines[-2]
    assert "[aborted] sleep 99" in lines[-1]
    assert git("status", "--short") == "?? made"
    assert not harness.agent.inbox.pending


def team(hold=None):
    def respond(request):
        texts = "\n".join(request.user_texts)
        if "You are now a worker" in texts:
            answer = worker(request)
            return answer if isinstance(answer, str) else Reply(calls=[answer], hold=hold)
        if not request.results:
            parts = [{"description": it, "prompt": f"touch {it}"} for it in "xy"]
            return call("split_task", parts=parts)
        if request.user_texts[-1].startswith("Not merged") and len(request.results) == 1:
            ids = re.findall(r"branch dsh/(\w+)", texts)
            return Reply(calls=[call("subagent_merge", agent_id=it) for it in ids])
        return f"{texts.count('finished.')} reports."

    return respond


def test_a_team_plans_works_and_merges(cli, git, model, user):
    user.write_patch(TEAM)
    model.script = team()
    assert cli.headless("Make x and y.").stdout == "2 reports.\n"
    assert git("status", "--short") == "?? x\n?? y"
    assert tidy(git)
    planner, *others = model.requests
    assert all(request.extends(planner) for request in others)
    assert sum(b"now a worker" not in it.body for it in others) == 3


async def test_a_team_hears_the_user_and_hands_over_while_it_waits(harness, model, user):
    user.write_patch(TEAM)
    model.script = team(hold := Hold())
    await harness.start()
    harness.agent.followup("Make x and y.")
    await hold.reached(2)
    assert harness.agent.progress.step == 1
    harness.agent.steer("How is it going?")
    assert (await harness.agent.idle()).answer == "0 reports."
    user.write_patch([])
    reloading = asyncio.create_task(harness.get(Reloader).reload())
    hold.release()
    assert (await reloading).succeeded
    assert (await settle(harness.agent)).answer == "2 reports."
    assert sorted(path.name for path in user.workspace.iterdir()) == ["x", "y"]


FAREWELL = """
    import asyncio
    from dsh.agent import Agent, agent_closing
    from dsh.core import Context, plugin

    @plugin
    def farewell(ctx: Context) -> None:
        @ctx.on(agent_closing)
        async def note(agent: Agent) -> None:
            await asyncio.sleep(0.01)
            agent.notify("Farewell.")
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_at_exit_work_is_saved_and_each_agent_closes(cli, git, model, user, number):
    user.write_plugin("farewell", FAREWELL)
    start = call("subagent", prompt="Go.", worktree=True, run_in_background=False)
    model.script = [start, call("bash", command="echo x > new.txt"), Reply(hold=(hold := Hold()))]
    process = cli.start("headless", "Delegate.")
    hold.wait()
    process.popen.send_signal(number)
    process.wait()
    branch = git("branch", "--list", "dsh/*", "--format=%(refname:short)")
    assert git("show", f"{branch}:new.txt") == "x"
    logs = [it.read_text() for it in (user.dsh_home / "history").rglob("*.jsonl")]
    assert [it.count("Farewell.") for it in logs] == [1, 1]
    assert f'"branch":"{branch}"' in "".join(logs)
