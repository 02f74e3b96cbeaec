"""What every runner does."""

import json
import os
import shutil
import subprocess
import time

import pytest

from dsh.testing import Failure, Reply, call, wait_until

IDENTITY = ("-c", "user.name=t", "-c", "user.email=t@localhost")


def git(folder, *arguments):
    command = ["git", "-C", folder, *IDENTITY, *arguments]
    return subprocess.check_output(command, text=True).strip()


def commit(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "work")
    return git(folder, "rev-parse", "HEAD")


def contents(folder):
    return {
        str(it.relative_to(folder)): os.readlink(it)
        if it.is_symlink()
        else (it.read_bytes(), os.access(it, os.X_OK))
        for it in folder.rglob("*")
        if not it.is_dir() or it.is_symlink()
    }


def test_each_task_gets_a_result_and_no_source_changes(any_runner, user):
    batches, source = any_runner, user.workspace / "project"
    user.write("project/a.txt", "old\n")
    (source / "absolute").symlink_to(source / "a.txt")
    before, task = contents(source), batches.task
    batches.write(
        task("fix", "echo new > absolute", workspace="project", check="grep new a.txt"),
        task("idle", workspace="project", check="echo looked; grep new a.txt"),
        task("escape", f"echo x > {source}/a.txt", check=f"echo x > {source}/b.txt"),
        task("refused", "true", "refuse"),
        task("endless", *(f"echo {it}" for it in range(9))),
        task("no repository", workspace=f"file://{user.folder}/none", check="true"),
        task("../Odd <id>"),
    )
    done = batches.run("--max-steps", "3")
    results = batches.results
    assert {name: (it["status"], it["passed"], it["steps"]) for name, it in results.items()} == {
        "fix": ("completed", True, 2),
        "idle": ("completed", False, 1),
        "escape": ("completed", False, 2),
        "refused": ("error", None, 2),
        "endless": ("budget", None, 3),
        "no repository": ("error", False, 0),
        "../Odd <id>": ("completed", None, 1),
    }, done.stderr
    assert (done.code, "--retry-errors" in done.stdout) == (1, True)
    assert contents(source) == before
    fix = results["fix"]
    assert fix["answer"] == "done"
    assert min(fix["tokens"], fix["cost"], fix["time"]) > 0
    assert "-old\n+new\n" in (batches.out / fix["diff"]).read_text()
    assert json.loads(batches.read("fix", "log.jsonl").partition("\n")[0])["type"] == "session"
    assert batches.read("idle", "diff.patch") == ""
    assert batches.read("idle", "check.txt") == "looked\n[exit code 1]\n"
    assert (batches.out / results["../Odd <id>"]["log"]).resolve().parents[2].name == "tasks"
    assert user.logs == []


def test_the_diff_rebuilds_the_work(any_runner, user, tmp_path):
    batches, source = any_runner, user.workspace / "project"
    for name in ("gone", "same", "mode", "dir/in", "file", "kept.log", "old.log", ":odd *"):
        user.write(f"project/{name}", f"{name}\r\n")
    user.write("project/.gitignore", "*.log\n")
    user.write("project/.gitattributes", "* text=auto\n")
    commit(source)
    git(source, "add", "-f", "kept.log")
    work = (
        "rm gone; touch same; chmod +x mode; mv dir moved; rm file; mkdir file; echo a > file/x; "
        "printf 'a\\0b' > binary; ln -s /etc link; echo 1 >> kept.log; echo 2 >> ':odd *'; "
        "git init -q nested; echo n > nested/é"
    )
    noise = "echo 1 >> old.log; echo 1 > new.log; mkdir __pycache__; echo 1 > __pycache__/x"
    committing = f"git add -A -- . ':!nested' && git {' '.join(IDENTITY)} commit -qm own"
    batches.write(batches.task("a", work, noise, committing, workspace="project", check="touch c"))
    assert batches.run().code == 0
    expected, applied = (shutil.copytree(source, tmp_path / it) for it in ("expected", "applied"))
    subprocess.run(work, shell=True, cwd=expected, check=True)
    for folder in (expected / ".git", expected / "nested/.git", applied / ".git"):
        shutil.rmtree(folder)
    git(applied, "apply", "--whitespace=nowarn", batches.out / batches.results["a"]["diff"])
    assert contents(applied) == contents(expected)


def test_a_git_url_is_checked_out_at_its_revision(any_runner, user):
    batches, repository = any_runner, user.workspace / "repository"
    user.write("repository/v", "one")
    first = commit(repository)
    git(repository, "tag", "v1")
    user.write("repository/v", "two")
    second, url = commit(repository), f"file://{repository}"
    git(repository, "worktree", "add", "-q", "--detach", "../tree", first)
    before = contents(repository)
    batches.write(
        batches.task("head", workspace=url, check="grep two v"),
        batches.task("tag", workspace=f"{url}#v1", check=f"grep one v && ! git show {second}"),
        batches.task("short", workspace=url, revision=first[:8], check="grep one v"),
        batches.task("folder", workspace="repository", revision="v1", check="grep one v"),
        batches.task("tree", workspace="tree", check="git diff --quiet && git tag mine"),
        batches.task("wrong", workspace=url, revision="nothing"),
    )
    batches.run()
    results = batches.results
    assert "has no revision 'nothing'" in results.pop("wrong")["error"]
    assert {name: (it["passed"], it["commit"]) for name, it in results.items()} == {
        "head": (True, second),
        "tag": (True, first),
        "short": (True, first),
        "folder": (True, first),
        "tree": (True, None),
    }
    assert contents(repository) == before


def test_worktrees_and_links_within_a_source(any_runner, user):
    batches, source = any_runner, user.workspace / "project"
    user.write("project/a", "")
    user.write("neighbour/b", "")
    commit(source)
    for name in ("one", "two"):
        git(source, "worktree", "add", "-q", f"trees/{name}")
    user.write("project/stale/.git", "gitdir: /nowhere")
    (source / "link").symlink_to("../neighbour")
    before = contents(source)
    work = "git -C trees/one tag mine; git worktree repair"
    check = "test -e link/b && git -C trees/one show mine && git -C trees/two show two"
    batches.write(batches.task("a", work, workspace="project", check=check))
    assert batches.run("--permission", "danger-full-access").code == 0
    assert batches.results["a"]["passed"], batches.read("a", "check.txt")
    assert contents(source) == before


@pytest.mark.parametrize("stop", ["interrupt", "kill"])
def test_the_same_command_goes_on(any_runner, actor, model, stop):
    batches = any_runner
    steps = ("echo 1 >> n", "hold here", "echo 2 >> n", "echo 3 >> n", "echo 4 >> n")
    batches.write(
        batches.task("first", "echo first"),
        batches.task("second", *steps, check="test $(cat n | tr -d '\\n') = 123"),
        batches.task("third"),
    )
    options = ("-j", "1", "--max-steps", "4")
    process = batches.start(*options)
    actor.hold("here").wait()
    wait_until(lambda: batches.lines)
    getattr(process, stop)()
    assert process.wait().code == (130 if stop == "interrupt" else -9)
    assert list(batches.results) == ["first"]
    if stop == "kill" and batches.options:  # the workers go on without the client
        actor.hold("here").release()
    elif batches.options:
        wait_until(lambda: "stopped here" in batches.said(process))
    with (batches.out / "results.jsonl").open("a") as file:
        file.write('{"id": "torn')
    assert batches.run(*options).code == 0
    results = batches.results
    assert list(results) == ["first", "second", "third"]
    assert sum("echo first" in str(it.user_texts) for it in model.requests) == 2
    if stop == "interrupt" or not batches.options:
        # No step ran twice, and the budget is for both attempts.
        assert (results["second"]["status"], results["second"]["steps"]) == ("budget", 4)
        assert "+1\n+2\n+3\n" in batches.read("second", "diff.patch")
        assert results["second"]["passed"]
    asked = len(model.requests)
    assert (batches.run(*options).code, len(model.requests)) == (0, asked)


def test_errors_run_again_only_when_asked(any_runner, model, actor):
    batches = any_runner
    batches.write(batches.task("a"), batches.task("b"))
    model.script = [Failure(402, "no balance"), "done"]
    assert batches.run("-j", "1").code == 1
    assert batches.run().code == 1
    model.script = ["again"]
    assert batches.run("--retry-errors").code == 0
    assert {name: it["answer"] for name, it in batches.results.items()} == {
        "a": "again",
        "b": "done",
    }


def test_variants_run_with_their_own_plugins(any_runner, user, model):
    batches = any_runner
    user.write("lab/_words.py", "WORD = 'careful'")
    user.write(
        "lab/hint.py",
        """
        from dsh.core import Context, plugin
        from dsh.system_prompt import SystemPrompt
        from ._words import WORD

        @plugin
        def hint(ctx: Context, prompt: SystemPrompt) -> None:
            prompt.section(ctx, "hint", f"Be {WORD}.")
        """,
    )
    user.write("lab/hinted.yml", "- insert: [{id: hint, name: ./hint.py}]")
    user.write("eager.yml", "- {id: agent-loop, name: loop-eager}")
    model.script = lambda request: (
        call("write", file_path="ok", content="")
        if "Be careful." in request.system and not request.results
        else "done"
    )
    batches.write(*({"id": it, "task": "Go.", "check": "test -e ok"} for it in range(6)))
    variants = ("--variant", "default", "--variant", "lab/hinted.yml", "--variant", "e=eager.yml")
    done = batches.run(*variants, "--repeats", "2")
    assert done.code == 0, done.stderr
    assert sorted(
        (it["variant"], it["id"], it["repeat"], it["passed"]) for it in batches.lines
    ) == [
        (name, str(number), repeat, name == "hinted")
        for name in ("default", "e", "hinted")
        for number in range(6)
        for repeat in (1, 2)
    ]
    assert "hinted against default: passes more often. Tasks better: 6, worse: 0." in done.stdout
    assert "e against default: no clear difference" in done.stdout
    assert "61.0% to 100.0%" in done.stdout  # 6 of 6 tasks, not 12 of 12 runs


def test_a_rate_limit_holds_back_every_task(any_runner, model, actor):
    batches, limited = any_runner, []

    def answer(request):
        if "Limited." in str(request.user_texts):
            wait_until(lambda: len(model.requests) > 1)
            if not limited:
                limited.append(time.monotonic())
                return Failure(429, headers={"retry-after": "1.5"})
        elif not request.results:
            wait_until(lambda: "limits the rate" in batches.said(process))
            return call("glob", pattern="*")
        waits.append(time.monotonic() - limited[0])
        return Reply("done")

    model.script, waits = answer, []
    batches.write({"id": "a", "task": "Limited."}, {"id": "b", "task": "Free."})
    process = batches.start()
    assert process.wait().code == 0
    assert len(waits) == 2
    assert min(waits) >= 1.5


def test_what_the_sandbox_hides_is_not_copied(any_runner, user):
    batches = any_runner
    user.write("project/open", "")
    secret = user.write("project/private/key", "secret")
    user.write_patch([{"id": "sandbox-policy", "config": {"hidden": [secret.parent]}}])
    batches.write(batches.task("a", workspace="project", check='test "$(ls -A)" = open'))
    assert batches.run().code == 0
    assert batches.results["a"]["passed"]
