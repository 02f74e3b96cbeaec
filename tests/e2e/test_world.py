"""Files, search and the shell, through the real command."""

import os
import subprocess
import sys

from dsh.testing import call, wait_until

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


def test_every_tool_in_one_turn(cli, model, user):
    user.write_plugin("wordcount", WORDCOUNT)
    user.write("src/calc.py", "def add(a, b):\n    return a - b\n")
    model.script = [
        call("glob", pattern="*.py"),
        call("grep", pattern="return"),
        call("read", file_path="src/calc.py"),
        call("edit", file_path="src/calc.py", old_string="a - b", new_string="a + b"),
        call("write", file_path="src/check.py", content="import calc\nprint(calc.add(2, 3))\n"),
        call("bash", command=f"{sys.executable} check.py", workdir="src"),
        call("count_words", file_path="src/check.py"),
        call("bash", command="echo x > ../escaped"),
        "Done.",
    ]
    result = cli.headless("Fix it.")
    assert (result.code, result.stdout) == (0, "Done.\n"), result.stderr
    *results, denied = model.last.results.values()
    assert results == [
        "src/calc.py",
        "src/calc.py\n2:     return a - b",
        "1: def add(a, b):\n2:     return a - b",
        "Edited src/calc.py at line 2.",
        "Created src/check.py.",
        "5",
        "4",
    ]
    assert "sandbox_permissions" in denied
    assert not (user.folder / "escaped").exists()
    assert any("Permission: workspace-write" in text for text in model.last.user_texts)
    assert not list((user.folder / "tmp").iterdir())


def test_no_process_outlives_kill_9(cli, model, user):
    """Each sleeper holds a pipe open, so its reader sees the end only when all have gone."""
    os.mkfifo(fifo := user.workspace / "alive")
    sleeper = "trap '' TERM HUP; echo up; exec sleep 600"
    model.script = [
        call("bash", command=f'bash -c "{sleeper}" > alive', run_in_background=True),
        call("bash", command=f'set -m; exec > alive; setsid bash -c "{sleeper}" & ({sleeper})'),
    ]
    with subprocess.Popen(["cat", fifo], stdout=subprocess.PIPE) as watcher:
        running = cli.start("run", "--profile", "headless", "Wait.")
        assert [watcher.stdout.readline() for _ in range(3)] == [b"up\n"] * 3
        running.kill()
        wait_until(lambda: watcher.poll() is not None)


def test_ctrl_c_ends_the_command_and_closes_its_call(cli, model, user):
    model.script = [call("bash", command="echo $$ > pid; exec sleep 600")]
    running = cli.start("run", "--profile", "headless", "Wait.")
    file = user.workspace / "pid"
    wait_until(lambda: file.exists() and file.read_text())
    running.interrupt()
    assert running.wait().code == 130
    assert not os.path.exists(f"/proc/{int(file.read_text())}")
    assert "interrupted" in str(user.events("tool/result"))
    assert not list((user.folder / "tmp").iterdir())


def test_after_kill_9_git_is_checked_and_the_temporary_folder_goes(cli, model, user):
    subprocess.run(["git", "init", "-q", user.workspace], check=True)
    plant = "git config core.fsmonitor x; mkdir -p $TMPDIR/a/b; chmod 0 $TMPDIR/a; touch up"
    model.script = [call("bash", command=f"{plant}; sleep 600"), "Done."]
    running = cli.start("run", "--profile", "headless", "Wait.")
    wait_until((user.workspace / "up").exists)
    running.kill()
    wait_until(lambda: not list((user.folder / "tmp").iterdir()))
    assert "fsmonitor" not in (user.workspace / ".git/config").read_text()
    assert "core.fsmonitor" in cli.headless("Next.").stderr
    assert not (user.dsh_home / "set-aside.txt").exists()
