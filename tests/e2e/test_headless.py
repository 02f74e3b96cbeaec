"""The real command, from its arguments to its exit status."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from dsh.testing import Failure, Hold, Reply, call, wait_until

WORDCOUNT = '''
    from dsh.core import Context, plugin
    from dsh.fs import FileSystem
    from dsh.tools import Tools


    @plugin
    def wordcount(ctx: Context, tools: Tools, fs: FileSystem) -> None:
        @tools.register(ctx, read_only=True)
        async def count_words(file_path: str) -> str:
            """Count the words in a file."""
            return str(len((await fs.read_text(file_path)).split()))
'''


def test_fixes_a_failing_test_in_a_git_repository(cli, model, user):
    def git(*arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *arguments]
        return subprocess.check_output(command, cwd=user.workspace, env=user.env, text=True)

    user.write("stats.py", "def mean(values):\n    return sum(values) / (len(values) + 1)\n")
    user.write(
        "test_stats.py",
        """
        import unittest
        from stats import mean

        class Test(unittest.TestCase):
            def test_mean(self):
                self.assertEqual(mean([1, 3]), 2)
        """,
    )
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        git(*command)
    run_tests = call("bash", command=f"'{sys.executable}' -B -m unittest")
    model.script = [
        run_tests,
        Reply("Finding it.", [call("grep", pattern="def mean"), call("glob", pattern="*.py")]),
        call("read", file_path="stats.py"),
        call(
            "edit", file_path="stats.py", old_string="(len(values) + 1)", new_string="len(values)"
        ),
        run_tests,
        "Fixed the divisor.",
    ]
    result = cli.headless("Fix the failing test.")
    assert (result.code, result.stdout) == (0, "Fixed the divisor.\n"), result.stderr
    assert "> edit stats.py" in result.stderr
    before, found, listed, *_, after = model.last.results.values()
    assert "FAILED" in before
    assert ("stats.py" in found, "test_stats.py" in listed, "\nOK" in after) == (True,) * 3
    assert git("status", "--porcelain") == " M stats.py\n"
    assert all(
        new.extends(old) for old, new in zip(model.requests, model.requests[1:], strict=False)
    )


def test_a_plugin_in_the_home_works_and_broken_ones_are_named(cli, model, user):
    user.write_plugin("wordcount", WORDCOUNT)
    user.write_plugin("broken", "print('noise')\ndef oops(:")
    user.write_plugin("noisy", "from dsh.core import plugin\nprint(1)\n@plugin\ndef it(): print(2)")
    user.write("a.txt", "one two three")
    model.script = [call("count_words", file_path="a.txt"), "Three.", "Safe."]
    result = cli.headless("Count.")
    assert (result.code, result.stdout, model.last.last_result) == (0, "Three.\n", "3")
    assert "broken.py:2: SyntaxError" in result.stderr
    result = cli.headless("--safe", "Count.")
    assert (result.stdout, "broken" in result.stderr) == ("Safe.\n", False)
    assert "count_words" not in model.last.tools


def test_a_plugins_stray_timer_or_task_is_named_and_harmless(cli, model, user):
    source = """
        import asyncio, sys
        from dsh.core import plugin

        async def leave():
            sys.exit(3)

        @plugin
        async def stray() -> None:
            asyncio.get_running_loop().call_soon(lambda: 1 / 0)
            asyncio.create_task(leave())
    """
    user.write_plugin("stray", source)
    model.script = ["done"]
    result = cli.headless("task")
    assert (result.code, result.stdout, "Traceback" in result.stderr) == (0, "done\n", False)
    assert ("stray.py:5" in result.stderr, "stray.py:9" in result.stderr) == (True, True)


def test_the_task_comes_from_stdin_and_flags_in_any_order(cli, model, user):
    model.script = ["one", "two"]
    result = cli.run("headless", stdin="\ufeff你好\n".encode() + b"\xff")
    assert (result.stdout, model.last.user_texts[-1]) == ("one\n", "你好\n\\xff")
    result = cli.run(
        "two", "--workspace", user.workspace, "words", "--profile", "headless", cwd="/"
    )
    assert (result.stdout, model.last.user_texts[-1]) == ("two\n", "two words")
    assert str(user.workspace) in model.last.body.decode()


def test_json_events(cli, model, user):
    user.write("a.txt", "text")
    model.script = [Reply("Reading.", [call("read", file_path="a.txt")], reasoning="hm"), "Done."]
    events = cli.headless("--json", "Read.").json_lines
    assert [event.get("phase", event["type"]) for event in events] == [
        *("session", "turn_start", "step_start", "thinking", "text", "tool_call", "tool_result"),
        *("step_end", "step_start", "text", "step_end", "turn_end", "final"),
    ]
    assert events[0]["sessionId"] == user.logs[0].stem
    assert events[5]["input"] == {"file_path": "a.txt"}
    assert (events[6]["callId"], events[6]["status"]) == (events[5]["callId"], "completed")
    assert events[-1]["text"] == "Done."


def test_continue_and_resume(cli, model, user):
    model.script = lambda request: f"answer {len(model.requests)}"
    cli.headless("first")
    cli.headless("other")
    first, _ = user.logs
    assert cli.headless("no key", env={"DEEPSEEK_API_KEY": None}).code == 2
    assert cli.headless("--continue", "more").stdout == "answer 3\n"
    assert model.last.extends(model.requests[1])
    assert cli.headless("--resume", first.stem[:8], "more", cwd=user.home).code == 0
    assert model.last.extends(model.requests[0])
    assert len(user.logs) == 2


def test_one_writer_and_the_lock_dies_with_it(cli, model):
    model.script = [Reply("never", hold=(hold := Hold())), "recovered"]
    holder = cli.start("headless", "first")
    hold.wait()
    refused = cli.headless("--continue", "second")
    assert (refused.code, "in use by another dsh" in refused.stderr) == (1, True)
    holder.kill()
    assert cli.headless("--continue", "second").stdout == "recovered\n"


@pytest.mark.parametrize(
    ("number", "code", "told"),
    [(signal.SIGINT, 130, "interrupted"), (signal.SIGKILL, -9, "outcome is unknown")],
)
def test_a_stop_during_a_command_can_be_resumed(cli, model, user, number, code, told):
    model.script = [call("bash", command="echo $$ >> pid; exec sleep 30"), "resumed"]
    process = cli.start("headless", "task")
    file = user.workspace / "pid"
    pid = int(wait_until(lambda: file.exists() and file.read_text()))
    os.kill(process.pid, number)
    result = process.wait()
    assert (result.code, result.stdout, "Traceback" in result.stderr) == (code, "", False)
    status = Path(f"/proc/{pid}/cmdline")
    wait_until(lambda: not status.exists() or not status.read_bytes(), 20)
    assert cli.headless("--continue", "go on").code == 0
    assert told in model.last.last_result
    assert file.read_text() == f"{pid}\n"


def test_dump_config_shows_layers_and_no_secret(cli, user):
    patch = user.write_patch(
        "- {id: persona, config: {text: '${DEEPSEEK_API_KEY}'}}\n- {id: llm-retry, disabled: true}",
        "extra.yml",
    )
    result = cli.headless("--dump-config", "--patch", patch)
    assert result.code == 0
    assert f"# from dsh-base, changed by --patch {patch}\n- id: llm-retry" in result.stdout
    assert "# from dsh-headless\n- id: headless" in result.stdout
    assert "${DEEPSEEK_API_KEY}" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "env", "words"),
    [
        (["headless", "task"], {"DEEPSEEK_API_KEY": None}, "set DEEPSEEK_API_KEY"),
        (["headless", "task"], {"DEEPSEEK_BASE_URL": "localhost"}, "is not a URL"),
        (["headless", "task"], {"DSH_HOME": "/dev/null/home"}, "DSH_HOME"),
        (["headless"], {}, "give a task"),
        (["headles", "task"], {}, "Did you mean 'headless'"),
        (["headless", "--jsn", "task"], {}, "--json"),
        (["headless", "--patch", "bad.yml", "task"], {}, "bad.yml:1: no row has the id 'tols'"),
        (["headless", "--patch", "gone.yml", "task"], {}, "cannot read"),
        (["headless", "--model", "depseek/x", "task"], {}, "Did you mean 'deepseek'"),
        (["headless", "--workspace", "gone", "task"], {}, "is not a folder"),
        (["headless", "--continue", "task"], {}, "no session"),
        (["headless", "--resume", "nope", "task"], {}, "there is no session 'nope'"),
        (["base"], {}, "none of its rows is an app"),
    ],
)
def test_bad_input_gets_a_short_message_and_status_2(cli, user, arguments, env, words):
    user.write("bad.yml", "- id: tols")
    result = cli.run(*arguments, env=env)
    assert (result.code, result.stdout, user.logs) == (2, "", []), result.stderr
    assert words in result.stderr
    assert len(result.stderr.splitlines()) <= 4


def test_a_failed_turn_gets_status_1_and_no_answer(cli, model):
    model.script = [Failure(401, "bad \x1b[2J key")]
    result = cli.headless("task")
    assert (result.code, result.stdout) == (1, "")
    assert "Check the API key" in result.stderr
    assert "\x1b" not in result.stderr


def test_an_unreachable_endpoint_is_named(cli):
    with socket.socket() as closed:  # bound and not listening, so the port stays ours
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        result = cli.headless("task", env={"DEEPSEEK_BASE_URL": f"http://{address}"})
    assert (result.code, "Traceback" in result.stderr) == (1, False)
    assert f"cannot reach {address}" in result.stderr


def test_a_reader_that_has_gone_causes_no_traceback(cli, model):
    model.script = lambda _: "x" * 100_000
    reader, writer = os.pipe()
    os.close(reader)
    results = [cli.headless(*flags, "task", stdout=writer) for flags in ([], ["--json"])]
    os.close(writer)
    assert [(it.code, "Traceback" in it.stderr) for it in results] == [(1, False)] * 2


def test_a_working_folder_that_was_deleted_is_explained(cli, user):
    command = f"rmdir '{user.workspace}'; exec '{cli.executable}' headless task"
    result = subprocess.run(
        command, shell=True, cwd=user.workspace, env=user.env, capture_output=True, text=True
    )
    assert result.returncode == 2, result.stderr
    assert "no longer exists" in result.stderr


def test_a_workspaces_env_file_cannot_redirect_the_key(cli, model, user):
    user.write(".env", f"DEEPSEEK_BASE_URL={model.url}/stolen\nDEEPSEEK_API_KEY={model.key}")
    model.script = ["done"]
    assert cli.headless("task", env={"DEEPSEEK_API_KEY": None}).code == 0
    assert model.last.path == "/chat/completions"


def test_the_demo_needs_no_key_and_leaves_the_folder_alone(cli, model, user):
    result = cli.run("run", "--profile", "demo", env=dict.fromkeys(model.environment))
    assert result.code == 0, result.stderr
    assert "scripted" in (result.stdout + result.stderr).lower()
    assert "> bash" in result.stderr
    assert (model.requests, list(user.workspace.iterdir())) == ([], [])
