import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh.jobs import Jobs
from dsh.reload import Reloader
from dsh.subprocess import Size
from dsh.testing import call, eventually
from dsh.tool_terminal._screen import Screen
from dsh.workplace import PermissionSet

ON = [{"id": "tool-terminal", "disabled": False}]
MENU = """
    import curses

    def main(screen):
        choice = 0
        while True:
            screen.erase()
            screen.box()
            for row, name in enumerate(["苹果", "pear"]):
                screen.addstr(row + 1, 2, name, curses.A_REVERSE * (row == choice))
            if screen.getch() != curses.KEY_DOWN:
                return choice
            choice += 1

    print("chose", curses.wrapper(main))
"""


class Session:
    def __init__(self, harness):
        self.harness = harness

    async def __call__(self, tool, **arguments):
        result = await self.harness.call(f"terminal_{tool}", sessionId="terminal-1", **arguments)
        return result.text

    async def send(self, text, until, **options):
        """Type, then wait as the model would until `until` has been shown."""
        shown = await self("send", text=text, **options)
        for _ in range(10):
            if until in shown:
                return shown
            shown += await self("send", text="", submit=False)
        raise AssertionError(shown)


@pytest.fixture
async def terminal(harness, user):
    user.write_patch(ON)
    assert (await harness.call("terminal_open", name="main")).text.startswith("Opened terminal-1.")
    return Session(harness)


async def test_gives_only_what_is_new_and_the_exit_code(terminal):
    assert await terminal("send", text="echo one!") == "$ echo one!\none!\n$\n[at the shell prompt]"
    failed = await terminal("send", text=r"printf '1%%\r99%%\n'; tty -s && (exit 3)")
    assert failed.split("\n")[1:] == ["99%", "$", "[at the shell prompt; exit code 3]"]
    assert f"\n{'0' * 300}\n" in await terminal("send", text="printf '%0300d\\n'")
    assert "\na       b\n" in await terminal.send("cat <<E\na\tb\nE", "at the shell")


async def test_a_python_repl(terminal):
    await terminal.send(f"{sys.executable} -q", ">>>")
    await terminal.send("x = 'é' * 3", ">>>")
    assert "'ééé'\n>>>\n[a program is running]" in await terminal.send("x", "'ééé'\n>>>")
    await terminal.send("\x04", "at the shell prompt", submit=False)


async def test_a_full_screen_program(terminal, user):
    user.write("menu.py", MENU)
    await terminal("send", text="echo earlier")
    shown = await terminal.send(f"{sys.executable} menu.py", "highlighted rows: 2")
    assert f"┌{'─' * 118}┐\n│ 苹果{' ' * 113}│\n│ pear" in shown
    await terminal.send("\x1b[B", "highlighted rows: 3", submit=False)
    await terminal.send("", "chose 1")
    after = await terminal("read")
    assert "earlier" in after
    assert "pear" not in after


async def test_scrollback_is_paged_and_bounded(terminal):
    shown = await terminal.send("seq 200000", "at the shell prompt")
    assert "earlier rows were not kept" in shown
    assert (await terminal("read", offset=5000, count=2)).startswith("195000\n195001\n[lines")
    assert "Lower the offset" in await terminal("read", offset=20_000)


async def test_a_signal_reaches_the_foreground_only(terminal):
    await terminal.send("printf 'ready: '; sleep 300", "\nready:")
    await terminal("signal", signal="SIGKILL")
    await terminal.send("echo alive$?", "alive137")
    assert "Use one of" in await terminal("signal", signal="USR1")


async def test_a_background_send_is_a_job_that_wakes_the_agent(terminal, harness, model, user):
    model.script = [call("job_output", job_id="send-2"), "Seen."]
    command = "until [ -e go ]; do sleep 0.02; done; echo fin''ished"
    assert "Started job send-2" in await terminal("send", text=command, run_in_background=True)
    assert "is using it" in await terminal("send", text="ls")
    user.write("go", "")
    await eventually(lambda: len(model.requests) == 2)
    assert "finished" in model.last.last_result
    await harness.agent.idle()


async def test_it_survives_a_reload_and_ends_with_all_it_started(terminal, harness, user):
    await terminal.send("mkfifo held; nohup sleep 300 3<>held &", "at the shell")
    await terminal.send("exec 4<held; kept=yes; exec 4<&-", "at the shell")
    user.write_patch([*ON, {"id": "subprocess-local", "config": {"pass_env": ["A"]}}])
    assert (await harness.get(Reloader).reload()).succeeded
    await terminal.send("echo kept-$kept", "kept-yes")
    assert "terminal-1 main: at the shell" in (await harness.call("terminal_list")).text
    assert await terminal("close") == "Closed terminal-1."
    with pytest.raises(OSError, match="No such device"):  # nobody has it open any more
        os.open(user.workspace / "held", os.O_WRONLY | os.O_NONBLOCK)
    assert harness.get(Jobs).running(harness.agent) == []
    assert "there is no terminal" in await terminal("read")


async def test_an_ended_terminal_can_still_be_read(terminal):
    await terminal.send("echo bye; exit 4", "has ended: exit code 4")
    assert "bye" in await terminal("read")
    assert "Open another" in await terminal("send", text="ls")


async def test_it_is_confined_and_its_rights_are_not_lent(terminal, harness, user):
    await terminal.send(f"touch inside {user.home}/outside", "exit code 1")
    assert (user.workspace / "inside").exists()
    assert not (user.home / "outside").exists()
    harness.agent.session.append(PermissionSet("read-only"))
    assert "more than this call has" in await terminal("send", text="rm inside")
    await harness.new_agent()
    assert "Yours: none" in await terminal("read")


def shown(*chunks):
    screen = Screen(Size(20, 4), lambda _: None)
    for chunk in chunks:
        for piece in screen.feed(chunk):
            piece()
    return "".join([*screen.scrollback, *screen.rows()])


@pytest.mark.parametrize(
    ("data", "text"),
    [
        ("a\x1bPzz\x1b\\b\x1b[>4;2m\x1b[?4m\x1b[=1u\x1b[0%m\x1b[38:5:1mc\x1b[1;2;3Ad", "abcd\n"),
        ("✔\ufe0f done", "✔ done\n"),
        ("-\x1b[3b", "----\n"),
        ("a\r\nb\r\nc\x1b[1;1H\x1b[M", "b\nc\n"),
        ("a\x1b[T", "\na\n"),
        ("a\x1b[?1049hb\x1b[?1049lc", "ac\n"),
    ],
)
def test_the_emulator_however_bytes_are_split(data, text):
    data = data.encode()
    assert shown(data) == shown(*(bytes([it]) for it in data)) == text


@given(st.lists(st.text("ab 界\t", max_size=2).map(lambda it: f"{it}."), min_size=14, max_size=30))
def test_a_flood_shows_the_same_as_a_trickle(lines):
    chunks = [f"{it}\r\n".encode() for it in lines if "界\t" not in it]
    assert shown(b"".join(chunks)) == shown(*chunks)


def test_through_the_command(cli, model, user):
    user.write_patch(ON)
    typed = call("terminal_send", sessionId="terminal-1", text="echo $((6 * 7))")
    model.script = [call("terminal_open", type="shell"), typed, "Done."]
    assert cli.headless("Go.").code == 0
    assert "\n42\n" in model.last.last_result
