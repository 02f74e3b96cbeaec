"""A shell on a terminal: what was typed, what is new on the screen, and when it wants input."""

import asyncio
import re
import time
from contextlib import suppress
from itertools import islice, zip_longest

from dsh.jobs import Job
from dsh.subprocess import Command, Process, Size
from dsh.tools import ToolError
from dsh.workplace import Permission

from ._screen import Screen

SIZE = Size(120, 40)
_ENVIRONMENT = {
    "TERM": "xterm-256color",
    "NCURSES_NO_UTF8_ACS": "1",  # boxes in Unicode, since the emulator has no line-drawing set
    "HISTFILE": "",
    "PS1": "$ ",
    # The usual marks for a command's start and end.
    "PS0": r"\033]133;C\007",
    "PROMPT_COMMAND": r'printf "\033]133;D;%s\007" $?',
    "BASH_SILENCE_DEPRECATION_WARNING": "1",
}
_MARK = re.compile(rb"\x1b\]133;(?:C|D;(\d{1,3}))\x07")
_PROMPT = re.compile(r"(?:[>$#:?)\]]|^\.\.\.) +$")
# Seconds of silence that end a wait: at the shell's prompt, at what looks like another's, on a
# full screen or a half-written line, and otherwise.
_AT_SHELL, _AT_PROMPT, _AT_REST, _SILENT = 0.01, 0.05, 0.3, 3.0
_TYPING = 10.0


def shell_command(cwd: str | None) -> Command:
    return Command(["bash", "--noprofile", "--norc", "+H", "-i"], cwd, _ENVIRONMENT, pty=SIZE)


class Terminal:
    def __init__(self, process: Process, permission: Permission, local: bool) -> None:
        self.process = process
        self.permission: Permission = permission
        self.confined = local and permission != "danger-full-access"
        self.job: Job
        self.waiting: Job | None = None  # a background send
        self.exit_code: int | None = None  # of the last command, while the shell awaits another
        self._answers: list[str] = []
        self._screen = Screen(SIZE, self._answers.append)
        self._seen: tuple[int, list[str]] = (0, [])
        self._tail = b""  # the last output since something was typed
        self._last_output = time.monotonic()
        self._busy = False
        self._ended = False
        self._changed = asyncio.Event()

    async def run(self, job: Job) -> str:
        """The job's work: keep the screen current for as long as the shell lives."""
        job.output.write("See this terminal with terminal_read.")
        try:
            async with self.process:
                while data := await self.process.stdout.read(1 << 20):
                    await self._show(data)
                return f"exit code {(await self.process.wait()).code}"
        finally:
            self._ended = True
            self._changed.set()

    async def type(self, text: str, submit: bool) -> None:
        if self._ended:
            raise ToolError(f"{self.job} has ended. Open another terminal.")
        keys = self._screen.keys(text) + "\r" * (submit and not text.endswith(("\n", "\r")))
        if keys:
            self._tail = b""
        if "\r" in keys:
            self.exit_code = None
        self._last_output = time.monotonic()
        try:
            async with asyncio.timeout(_TYPING):
                await self.process.write(keys.encode(errors="replace"))
        except (TimeoutError, BrokenPipeError):
            raise ToolError("the program takes no more input, so not all was typed.") from None

    def expect_output(self) -> None:
        self._last_output = time.monotonic()
        if self.exit_code is None:
            self._tail = b""

    async def settle(self, limit: float | None, patient: bool = False) -> str:
        """Wait until it seems to want input, and say how it stands. `patient` ignores silence."""
        with suppress(TimeoutError):
            async with asyncio.timeout(limit):
                while not self._ended:
                    self._changed.clear()
                    left = self._patience(patient) - (time.monotonic() - self._last_output)
                    if left <= 0 and not self._busy:
                        break
                    with suppress(TimeoutError):
                        async with asyncio.timeout(None if self._busy else min(left, 60)):
                            await self._changed.wait()
        if self._ended:
            await self.job.ended.wait()
        return self.state

    @property
    def state(self) -> str:
        if self._ended:
            return f"the terminal has ended: {self.job.detail or self.job.status}"
        if (code := self.exit_code) is not None:
            return f"at the shell prompt{f'; exit code {code}' if code else ''}"
        if not (screen := self._screen).full_screen:
            return "a program is running"
        marked = ", ".join(map(str, screen.highlighted()))
        place = f"full screen; cursor at row {screen.cursor.y + 1}, column {screen.cursor.x + 1}"
        return f"{place}; highlighted rows: {marked}" if marked else place

    def news(self) -> str:
        """The text from the first row that differs from what was last given."""
        screen, rows = self._screen, self._screen.rows()
        if screen.full_screen:
            return "".join(rows)
        (top, seen), self._seen = self._seen, (screen.scrolled, rows)
        since = screen.scrolled - top
        lost = max(since - len(screen.scrollback), 0)
        now = [*islice(screen.scrollback, len(screen.scrollback) - since + lost, None), *rows]
        if lost:
            return "".join([f"[{lost:,} earlier rows were not kept]\n", *now])
        same = next((n for n, (a, b) in enumerate(zip_longest(now, seen)) if a != b), len(now))
        start = min(same, since + screen.cursor.y)
        while start and not now[start - 1].endswith("\n"):
            start -= 1
        return "".join(now[start:])

    def lines(self) -> list[str]:
        screen = self._screen
        earlier = () if screen.full_screen else screen.scrollback
        return "".join([*earlier, *screen.rows()]).removesuffix("\n").split("\n")

    def _patience(self, patient: bool) -> float:
        line = self._screen.before_cursor() if self._tail else ""
        if self.exit_code is not None:
            return _AT_SHELL if line else _AT_REST
        if _PROMPT.search(line) and not self._screen.full_screen:
            return _SILENT if patient else _AT_PROMPT
        if patient:
            return float("inf")
        return _AT_REST if line or self._screen.full_screen else _SILENT

    async def _show(self, data: bytes) -> None:
        self._busy = True
        for piece in self._screen.feed(data):
            piece()
            await asyncio.sleep(0)
        for code in _MARK.findall(self._tail + data)[-1:]:
            self.exit_code = int(code) if code else None
        self._tail = (self._tail + data[-16:])[-16:]
        if answers := "".join(self._answers):
            self._answers.clear()
            with suppress(BrokenPipeError, TimeoutError):
                async with asyncio.timeout(1):
                    await self.process.write(answers.encode())
        if len(data) >= 2048:  # let a flood gather, so that most of it can skip the emulator
            await asyncio.sleep(0.005)
        self._busy, self._last_output = False, time.monotonic()
        self._changed.set()
