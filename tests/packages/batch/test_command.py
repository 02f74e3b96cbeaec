"""`dsh batch` on one machine: its input, its folder and its reports."""

import glob
import json
import subprocess
import sys
import tempfile

import pytest

from dsh.batch_cli._statistics import mean, rate, rate_difference
from dsh.testing import Failure, call, wait_until


def test_bad_lines_are_all_reported_before_anything_runs(batches, user, model):
    lines = {
        b'{"id": "a", "task": "fine"}': None,
        b"": None,
        b'{"id": "a", "task": "again"}': "line 1 has the id 'a' too",
        b'{"id": "b", "task": "x",}': "not JSON",
        b'{"id": "c", "task": "x", "chek": "true"}': "Did you mean 'check'?",
        b'{"id": "d", "task": " "}': "`task` is missing or empty",
        b'{"id": "e", "task": "x", "workspace": "nowhere"}': "is not a folder",
        b'{"id": "f", "task": "caf\xe9"}': "not UTF-8",
        b'{"id": "g", "task": "x", "check": ["a"]}': "`check` must be a text",
        b'{"id": "h", "task": "\\ud800"}': "surrogate",
        b'{"id": "i", "task": "x", "task": "y"}': "there twice",
        b'{"id": "j", "task": "x", "workspace": "file://u:secret@/r"}': "holds a password",
        b'{"id": "k", "task": "x", "workspace": ".", "revision": "--all"}': "`revision` must",
        b"[]": "not an object",
    }
    user.write("tasks.jsonl", b"\n".join(lines))
    done = batches.run()
    reported = dict(it.split(": ", 1) for it in done.stderr.split("tasks.jsonl, line ")[1:])
    expected = {str(at): it for at, it in enumerate(lines.values(), 1) if it}
    assert reported.keys() == expected.keys()
    assert [it for at, it in expected.items() if it not in reported[at]] == []
    assert (done.code, model.requests, batches.out.exists()) == (2, [], False)


def test_a_file_as_windows_saves_it_and_a_pipe(batches, cli, user):
    lines = (
        json.dumps(batches.task(it, "echo é\u2028", meta=[1]), ensure_ascii=False)
        for it in (1, "A", "a")
    )
    data = "\ufeff" + "\r\n\r\n".join(lines)
    assert cli.run("batch", "-", "--out", "out", stdin=data).code == 0
    assert {name: it["steps"] for name, it in batches.results.items()}.keys() == {"1", "A", "a"}
    assert len({it["log"].lower() for it in batches.lines}) == 3


@pytest.mark.parametrize(
    ("options", "env", "message"),
    [
        ([], {"DEEPSEEK_API_KEY": None}, "DEEPSEEK_API_KEY"),
        (["--variant", "broken.yml"], {}, "the variant 'broken' cannot run"),
        (["--patch", "open.yml"], {}, "--permission danger-full-access"),
        (["--store", "x"], {}, "the engine embedded takes no --store"),
        (["--engine", "temporal"], {}, "give --store URL"),
    ],
)
def test_what_would_fail_every_task_stops_the_start(batches, user, model, options, env, message):
    user.write("broken.py", "raise ValueError('no')")
    user.write("broken.yml", "- insert: [{id: broken, name: ./broken.py}]")
    user.write("open.yml", "- {id: sandbox, config: {backend: none}}")
    batches.write(batches.task("a"))
    done = batches.run(*options, env=env)
    assert (done.code, model.requests, batches.lines) == (2, [], [])
    assert message in done.stderr
    assert not (batches.out / "tasks").exists()


def test_temporal_says_how_to_get_it(batches, user):
    hide = """
        import importlib_metadata as it
        found = it.Distribution.entry_points
        it.Distribution.entry_points = property(
            lambda self: it.EntryPoints(() if self.name == "dsh-temporal" else found.fget(self))
        )
        """
    user.write("site/sitecustomize.py", hide)
    batches.write(batches.task("a"))
    done = batches.run("--engine", "temporal", env={"PYTHONPATH": str(user.workspace / "site")})
    assert (done.code, "dsh plugin add dsh-temporal" in done.stderr) == (2, True)


def test_a_folder_is_for_one_experiment(batches, actor):
    batches.write(batches.task("a", "hold a"))
    running = batches.start()
    actor.hold("a").wait()
    assert "another dsh is running" in batches.run().stderr
    actor.hold("a").release()
    running.wait()
    assert "began without --effort" in batches.run("--effort", "low").stderr
    assert "began with --check-timeout 600s" in batches.run("--check-timeout", "1").stderr
    batches.write(batches.task("b"))
    assert batches.run().code == 0  # the result of "a" stays, and is not that of another "a"
    batches.write(batches.task("a", "true"))
    assert "the task 'a' has changed" in batches.run().stderr
    batches.write(batches.task("a", "hold a"), batches.task("b"))
    assert batches.run("--repeats", "2").code == 0
    assert sorted((it["id"], it["repeat"]) for it in batches.lines) == [
        ("a", 1),
        ("a", 2),
        ("b", 1),
        ("b", 2),
    ]


def test_nothing_that_the_model_plants_runs_outside_the_sandbox(batches, user):
    subprocess.run(["git", "init", "-q", user.home], check=True)  # the copies lie below it
    user.write(".venv/pyvenv.cfg", "")
    user.write(user.dsh_home / "credentials.yml", "OTHER_API_KEY: private")
    mark = user.folder / "mark"
    plant = (
        f"git init -q; git config core.fsmonitor 'touch {mark}'; "
        f"git config filter.x.clean 'touch {mark}'; echo '* filter=x' > .gitattributes; "
        f"echo 'touch {mark}' > test.sh; ln -s {user.dsh_home}/credentials.yml key"
    )
    batches.write(
        batches.task("a", f"touch {user.home}/.git/mark", plant, check="sh test.sh || cat key"),
        batches.task("b", workspace=".", check='test "$(ls -A)" = tasks.jsonl'),
        batches.task("c", check="echo began; sleep 100"),
    )
    assert batches.run("--check-timeout", "2s").code == 0
    assert [batches.results[it]["passed"] for it in "abc"] == [False, True, False]
    assert not mark.exists()
    assert not (user.home / ".git/mark").exists()
    assert "private" not in batches.read("a", "diff.patch") + batches.read("a", "check.txt")
    assert batches.read("c", "check.txt") == "began\n[stopped after 2 s]\n"
    left = [it for it in (user.home / ".cache").rglob("*") if it.name != ".git"]
    assert sorted(it.name for it in left) == ["batch", "dsh", "sandbox"]
    assert list((user.folder / "tmp").iterdir()) == []


def test_a_kill_during_the_check_repeats_only_the_check(batches, model, user):
    user.write("project/.gitignore", "built\n")
    user.write("project/gone", "")
    user.write("project/used", "")
    wait = f"test -e {user.workspace}/again || sleep 99"
    check = f"test ! -e gone && rm built used n && mkdir began && ({wait})"  # it works only once
    batches.write(batches.task("a", "touch n built; rm gone", workspace="project", check=check))
    for _ in range(2):
        process = batches.start()
        wait_until(
            lambda: glob.glob(f"{user.home}/.cache/**/began/", recursive=True, include_hidden=True)
        )
        process.kill()
        process.wait()
        next((user.home / ".cache").rglob("began")).rmdir()
    user.write("again", "")
    assert batches.run().code == 0
    assert (batches.results["a"]["passed"], len(model.requests)) == (True, 2)
    assert "began" not in batches.read("a", "diff.patch")


def test_a_check_may_leave_a_server_running(batches):
    batches.write(batches.task("a", check="sleep 99 & true"))
    assert batches.run("--check-timeout", "20s", "--permission", "danger-full-access").code == 0
    assert batches.results["a"]["passed"]


def test_a_comparison_says_that_it_counts_errors(batches, user, model):
    user.write("same.yml", "[]")
    model.script = ["done", Failure(402, "no balance")]
    batches.write({"id": "a", "task": "Go."})
    done = batches.run("-j", "1", "--variant", "default", "--variant", "same.yml")
    assert "This counts runs that ended in an error: 1 against 0." in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="Landlock")
def test_the_sandbox_holds_with_tmpdir_in_shared_memory(batches, user):
    user.write_patch([{"id": "sandbox", "config": {"backend": "landlock"}}])
    with tempfile.TemporaryDirectory(dir="/dev/shm") as temp:
        batches.write(batches.task("a", check=f"touch $TMPDIR/own && ! touch {temp}/other"))
        assert batches.run(env={"TMPDIR": temp}).code == 0
    assert batches.results["a"]["passed"]


def test_subagents_are_logged_and_counted(batches, model):
    delegate = call("subagent", description="look", prompt="Child.", run_in_background=False)
    model.script = [delegate, "seen", "done"]
    batches.write({"id": "a", "task": "Go."})
    assert batches.run().code == 0
    assert (batches.results["a"]["steps"], batches.results["a"]["answer"]) == (3, "done")
    assert len(list(batches.out.glob("tasks/a/*/subagents/*.jsonl"))) == 1


def test_a_long_rate_limit_fails_no_task(batches, model):
    model.script = [*[Failure(429, headers={"retry-after": "0"})] * 8, "done"]
    batches.write({"id": "a", "task": "Go."})
    assert batches.run().code == 0


def test_intervals_agree_with_published_examples():
    assert rate([1] * 81 + [0] * 182) == pytest.approx(
        (0.308, 0.2553, 0.3662), abs=1e-4
    )  # Newcombe
    sleep = [1.2, 2.4, 1.3, 1.3, 0, 1, 1.8, 0.8, 4.6, 1.4]  # Student's paired data
    assert mean(sleep) == pytest.approx((1.58, 0.7001, 2.4599), abs=1e-3)
    assert not rate_difference([1, 1, 1]).excludes_zero


@pytest.mark.counterpart
def test_the_report_leads_to_each_trajectory(batches, user, install):
    from playwright.sync_api import sync_playwright

    hostile = "<img src=x onerror=alert(1)>#?"
    user.write("short.yml", "- {id: budget, config: {max_steps: 1}}")
    batches.write(
        batches.task(hostile, "echo '</pre><h1>x'", "touch ok", check="test -e ok"),
        batches.task("alike", check="true"),
    )
    assert batches.run("--variant", "default", "--variant", "short.yml").code == 0
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=install.apt("chromium"), args=quiet)
        page = browser.new_page()
        page.goto((batches.out / "report.html").as_uri())
        assert (page.locator("svg").count(), page.locator("img").count()) == (6, 0)
        page.get_by_label("Only tasks on which the variants differ").check()
        assert page.locator(".tasks tbody tr:visible").all_inner_texts() == [
            f"{hostile}\tpass\tfail (budget)"
        ]
        page.locator(".tasks a").first.click()
        assert page.locator("h1").all_inner_texts() == [f"{hostile}: default, repeat 1"]
        assert "diff --git a/ok b/ok" in page.inner_text("body")
        page.get_by_role("link", name="report").click()
        assert page.title() == "Batch out"


def test_a_runner_takes_its_config_from_its_row(batches, user):
    row = {"id": "runner-temporal", "config": {"store": "nothing://x"}, "disabled": True}
    user.write_patch([{"insert": [row]}])
    assert "Protocol not known: nothing" in batches.cli.run("worker").stderr
