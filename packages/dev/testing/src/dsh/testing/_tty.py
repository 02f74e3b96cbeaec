"""Runs a command in a pseudo-terminal, and shows what a person would see there."""

import fcntl
import os
import select
import signal
import struct
import termios
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from ._cli import Process
from ._waiting import PATIENCE


class Tty:
    """`start` takes Popen's three streams. Output is read only while a method waits."""

    def __init__(self, start: Callable[..., Process], columns: int = 80, rows: int = 24) -> None:
        self.raw = bytearray()  # all that was written to the terminal
        self._scrolled: list[str] = []
        self._fed = 0
        self._size = (rows, columns)
        self._master, slave = os.openpty()
        try:
            self._set_size()
            self.process = start(stdin=slave, stdout=slave, stderr=slave)
        finally:
            os.close(slave)

    @property
    def screen(self) -> list[str]:
        """The rows of the window, up to the last that holds text."""
        screen, stream = self._emulator
        new, self._fed = bytes(self.raw[self._fed :]), len(self.raw)
        stream.feed(new)
        return "\n".join(_row(screen, y) for y in range(screen.lines)).rstrip().split("\n")

    @property
    def text(self) -> str:
        """The scrollback, then the window."""
        window = self.screen
        return "\n".join([*self._scrolled, *window])

    @property
    def cursor(self) -> tuple[int, int]:
        """Its column and row in the window, from 0."""
        _ = self.screen
        cursor = self._emulator[0].cursor
        return cursor.x, cursor.y

    def type(self, keys: str) -> None:
        data = keys.encode()
        while data:
            self.read(0)
            data = data[os.write(self._master, data[:512]) :]

    def send(self, line: str) -> None:
        """Type a line and press Enter."""
        self.type(f"{line}\r")

    def paste(self, text: str) -> None:
        self.type(f"\x1b[200~{text}\x1b[201~")

    def resize(self, columns: int, rows: int) -> None:
        """Long lines are cut, as in xterm, not wrapped anew."""
        _ = self.screen
        self._size = (rows, columns)
        self._emulator[0].resize(rows, columns)
        self._set_size()
        os.kill(self.process.pid, signal.SIGWINCH)

    def read(self, timeout: float) -> bool:
        """Take in what has been written. False once nothing holds the terminal open."""
        try:
            while select.select([self._master], [], [], timeout)[0]:
                if not (data := os.read(self._master, 1 << 16)):
                    return False
                self.raw += data
                timeout = 0
        except OSError:
            return False
        return True

    def until(self, condition: Callable[[], object], what: str = "the condition") -> None:
        deadline, alive = time.monotonic() + PATIENCE, True
        while not (self._between_frames and condition()):
            if not alive or time.monotonic() > deadline:
                raise AssertionError(f"waited in vain for {what}:\n{self.text}")
            alive = self.read(0.01)

    def expect(self, text: str, times: int = 1) -> None:
        """Block until `text` stands that often in the scrollback and the window."""
        self.until(lambda: self.text.count(text) >= times, repr(text))

    def expect_gone(self, text: str) -> None:
        self.until(lambda: text not in self.text, f"{text!r} to go")

    def wait(self) -> int:
        """The exit status."""
        deadline = time.monotonic() + PATIENCE
        while self.read(0.01) and self.process.popen.poll() is None:
            if time.monotonic() > deadline:
                raise AssertionError(f"still running:\n{self.text}")
        self.read(0)
        return self.process.popen.wait(PATIENCE)

    def close(self) -> None:
        """Close the terminal, as when its window is closed."""
        with suppress(OSError):
            os.close(self._master)
        self._master = -1

    @property
    def _between_frames(self) -> bool:
        return self.raw.rfind(b"\x1b[?2026h") <= self.raw.rfind(b"\x1b[?2026l")

    @cached_property
    def _emulator(self) -> tuple[Any, Any]:
        import pyte

        scrolled = self._scrolled

        class Screen(pyte.Screen):
            def index(self) -> None:
                if self.cursor.y == self.lines - 1:
                    scrolled.append(_row(self, 0))
                super().index()

        screen = Screen(self._size[1], self._size[0])
        return screen, pyte.ByteStream(screen)

    def _set_size(self) -> None:
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", *self._size, 0, 0))


def _row(screen: Any, y: int) -> str:
    line = screen.buffer[y]
    return "".join(line[x].data for x in range(max(line, default=-1) + 1)).rstrip()
