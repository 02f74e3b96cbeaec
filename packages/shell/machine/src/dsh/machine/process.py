"""A process on a POSIX system, driven by the event loop with no thread or task of its own."""

import asyncio
import fcntl
import itertools
import os
import shutil
import signal
import struct
import subprocess
import termios
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from dsh.subprocess import GRACE, Command, Exit, Process, Signal, Size

from . import _family
from .reaper import reaper

Child = subprocess.Popen[bytes]
Start = Callable[[Sequence[str], Callable[[Sequence[str]], Child]], Child]

_LINGER = 0.2  # seconds that helpers, such as those of `>(tee log)`, get to finish by themselves
# A session leader takes the first terminal that it opens as its controlling one.
_TAKE_TERMINAL = 'exec 0<>"$0" && exec "$@"'
_numbers = itertools.count(1)


class _Output:
    """Feeds a StreamReader from a descriptor, and pauses when that is full."""

    def __init__(self, source: int | None) -> None:
        self.reader = asyncio.StreamReader(limit=1 << 20)
        self._loop = asyncio.get_running_loop()
        self._source = source
        if source is None:
            self.reader.feed_eof()
            return
        os.set_blocking(source, False)
        transport: Any = self
        self.reader.set_transport(transport)
        self.resume_reading()

    def pause_reading(self) -> None:
        if self._source is not None:
            self._loop.remove_reader(self._source)

    def resume_reading(self) -> None:
        if self._source is not None:
            self._loop.add_reader(self._source, self._take)

    def finish(self) -> None:
        """Take what was written, without waiting for a stranger that still holds the pipe."""
        for _ in range(512):
            if not self._take():
                break
        self._close()

    def _take(self) -> bool:
        if self._source is None:
            return False
        try:
            data = os.read(self._source, 65_536)
        except BlockingIOError:
            return False
        except OSError:  # how a terminal says that its other end is closed
            data = b""
        if data:
            self.reader.feed_data(data)
        else:
            self._close()
        return bool(data)

    def _close(self) -> None:
        if self._source is not None:
            self.pause_reading()
            os.close(self._source)
            self._source = None
            self.reader.feed_eof()


class LocalProcess(Process):
    def __init__(
        self,
        command: Command,
        cwd: str,
        env: dict[str, str],
        start: Start,
        ended: Callable[[], None] = lambda: None,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._exit: asyncio.Future[Exit] = self._loop.create_future()
        self._ended = ended
        self._is_terminal = command.pty is not None
        self._input: int | None = None
        self._writing = asyncio.Lock()
        self._writable = asyncio.Event()
        self._ending: asyncio.Task[None] | None = None
        self._deadline = float("inf")
        self._started = time.monotonic()
        try:
            name, value = reaper().variable, f"{next(_numbers)}."
            self._mark = f"{name}={value}".encode()
            reaper().expect()
            self._child, out, err = self._launch(command, cwd, {**env, name: value}, start)
        except BaseException:
            ended()
            raise
        self.pid = self._child.pid
        reaper().add(self._child.pid)
        self._outputs = (_Output(out), _Output(err))
        self.stdout, self.stderr = (output.reader for output in self._outputs)
        self._watch()

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        async with self._writing:
            while rest:
                if self._input is None:
                    raise BrokenPipeError("the process takes no input")
                try:
                    rest = rest[os.write(self._input, rest) :]
                except BlockingIOError:
                    await self._room(self._input)
                except OSError as error:
                    raise BrokenPipeError(*error.args) from None

    async def close_stdin(self) -> None:
        if self._is_terminal:
            await self.write(b"\x04")
        else:
            self._close_input()

    async def resize(self, size: Size) -> None:
        if self._is_terminal and self._input is not None:
            _set_size(self._input, size)

    async def signal(self, name: Signal) -> None:
        if self._exit.done():
            return
        group = self._child.pid
        if self._is_terminal and self._input is not None:
            with suppress(OSError):
                group = os.tcgetpgrp(self._input) or group
        _family.send([-group], signal.Signals[f"SIG{name}"])

    async def wait(self) -> Exit:
        return self._exit.result() if self._exit.done() else await asyncio.shield(self._exit)

    async def kill(self, grace: float = GRACE) -> Exit:
        if not self._exit.done():
            self._deadline = min(self._deadline, time.monotonic() + grace)
            self._ending = self._ending or asyncio.create_task(self._end_family(0))
        return await self.wait()

    def _launch(
        self, command: Command, cwd: str, env: dict[str, str], start: Start
    ) -> tuple[Child, int, int | None]:
        with ExitStack() as theirs, ExitStack() as ours:

            def pair(mine: int, its: int) -> tuple[int, int]:
                ours.callback(os.close, mine)
                theirs.callback(os.close, its)
                return mine, its

            prefix: list[str] = []
            err: int | None = None
            if command.pty:
                out, terminal = pair(*os.openpty())
                _set_size(out, command.pty)
                self._input = os.dup(out)
                ours.callback(os.close, self._input)
                stdin = stdout = stderr = terminal
                prefix = ["/bin/sh", "-c", _TAKE_TERMINAL, os.ttyname(terminal)]
                env.setdefault("TERM", "xterm-256color")
            else:
                out, stdout = pair(*os.pipe())
                err, stderr = (None, stdout) if command.merge_stderr else pair(*os.pipe())
                stdin = subprocess.DEVNULL
                if command.stdin:
                    self._input, stdin = pair(*reversed(os.pipe()))

            def spawn(argv: Sequence[str]) -> Child:
                program = command.argv[0]
                if prefix or argv[0] != program:  # a wrapper would hide that it is missing
                    wanted = os.path.join(cwd, program) if os.sep in program else program
                    if not shutil.which(wanted, path=env.get("PATH")):
                        raise FileNotFoundError
                return subprocess.Popen(
                    [*prefix, *argv],
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=cwd,
                    env=env,
                    start_new_session=True,
                )

            child = start(command.argv, spawn)
            if self._input is not None:
                os.set_blocking(self._input, False)
            ours.pop_all()
        return child, out, err

    def _watch(self) -> None:
        try:
            handle = os.pidfd_open(self._child.pid)
        except (AttributeError, OSError):
            threading.Thread(target=self._wait_in_thread, daemon=True).start()
            return

        def exited() -> None:
            self._loop.remove_reader(handle)
            os.close(handle)
            self._exited()

        self._loop.add_reader(handle, exited)

    def _wait_in_thread(self) -> None:
        self._child.wait()
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._exited)

    def _exited(self) -> None:
        if self._ending:
            return
        # Process ids cannot have gone full circle in so short a time.
        since = self._child.pid if time.monotonic() - self._started < 2 else None
        if _family.members({self._child.pid}, self._mark, since):
            self._ending = asyncio.create_task(self._end_family(_LINGER))
        else:
            self._finish(0)

    def _members(self) -> list[int]:
        return _family.members({self._child.pid}, self._mark)

    async def _end_family(self, linger: float) -> None:
        await self._outlast(time.monotonic() + linger)
        left = self._members()
        self._deadline = min(self._deadline, time.monotonic() + GRACE)
        # An interactive shell ignores TERM, and a stopped process hears nothing.
        for number in (signal.SIGTERM, *[signal.SIGHUP] * self._is_terminal, signal.SIGCONT):
            _family.send(left, number)
        await self._outlast(float("inf"))
        _family.send([-self._child.pid], signal.SIGKILL)  # also where /proc hides its members
        for _ in range(200):
            if not _family.send(self._members(), signal.SIGKILL):
                break
            await asyncio.sleep(0.005)
        self._finish(len(left) if linger else 0)

    async def _outlast(self, until: float) -> None:
        pause = 0.001
        while time.monotonic() < min(until, self._deadline) and self._members():
            await asyncio.sleep(pause := min(pause * 2, 0.05))

    def _finish(self, strays: int) -> None:
        # The leader is reaped last, so that its id cannot pass to a stranger during the search.
        reaper().discard(self._child.pid)
        code = self._child.poll()
        self._close_input()
        for output in self._outputs:
            output.finish()
        self._exit.set_result(Exit(-signal.SIGKILL if code is None else code, strays))
        self._ended()

    async def _room(self, target: int) -> None:
        self._writable.clear()
        self._loop.add_writer(target, self._writable.set)
        try:
            await self._writable.wait()
        finally:
            if self._input is not None:
                self._loop.remove_writer(target)

    def _close_input(self) -> None:
        if self._input is not None:
            self._loop.remove_writer(self._input)
            os.close(self._input)
            self._input = None
            self._writable.set()


def _set_size(terminal: int, size: Size) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", size.rows, size.columns, 0, 0))
