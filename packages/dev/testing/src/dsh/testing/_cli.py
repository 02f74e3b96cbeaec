"""Runs the real `dsh` command as a throw-away user."""

import json
import os
import shutil
import signal
import subprocess
import sysconfig
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from ._request import Json
from ._user import User
from ._waiting import PATIENCE, wait_until

Environment = Mapping[str, str | None]  # laid over the user's; None removes a variable


class Result(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @property
    def json_lines(self) -> list[Json]:
        return [json.loads(line) for line in self.stdout.split("\n") if line]


class Process:
    """A running command, in a process group of its own. Its output can be read at any time."""

    def __init__(self, argv: list[str], **options: Any) -> None:
        self._files = {name: tempfile.TemporaryFile() for name in ("stdout", "stderr")}  # noqa: SIM115
        settings: dict[str, Any] = {"start_new_session": True, **self._files, **options}
        self.popen: subprocess.Popen[Any] = subprocess.Popen(argv, **settings)
        self.pid = self.popen.pid

    @property
    def stdout(self) -> str:
        return _text(self._files["stdout"])

    @property
    def stderr(self) -> str:
        return _text(self._files["stderr"])

    def expect(self, text: str) -> None:
        """Block until `text` has appeared on stdout or stderr."""
        with suppress(AssertionError):
            wait_until(lambda: self.popen.poll() is not None or text in self.stdout + self.stderr)
        if text not in (output := self.stdout + self.stderr):
            raise AssertionError(f"{text!r} did not appear in:\n{output}")

    def interrupt(self) -> None:
        """Press Ctrl-C."""
        os.killpg(self.pid, signal.SIGINT)

    def kill(self) -> None:
        if self.popen.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.popen.wait()

    def wait(self, stdin: str | bytes | None = None, timeout: float = PATIENCE) -> Result:
        """Send `stdin`, close it, and wait for the end."""
        try:
            self.popen.communicate(stdin.encode() if isinstance(stdin, str) else stdin, timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"still running after {timeout:g} s:\n{self.stderr}") from None
        return Result(self.popen.returncode, self.stdout, self.stderr)

    def close(self) -> None:
        self.kill()
        with suppress(BrokenPipeError), self.popen:
            for file in self._files.values():
                file.close()


class Cli:
    def __init__(self, user: User, executable: str | Path | None = None) -> None:
        self.user = user
        beside_python = shutil.which("dsh", path=sysconfig.get_path("scripts"))
        self.executable = str(executable or beside_python or "dsh")
        self._processes: list[Process] = []

    def start(
        self, *arguments: str | Path, env: Environment | None = None, **options: Any
    ) -> Process:
        """Start `dsh ARGUMENTS` in the workspace. `options` are Popen's."""
        merged = {**self.user.env, **(env or {})}
        variables = {name: it for name, it in merged.items() if it is not None}
        options = {"cwd": self.user.workspace, "stdin": subprocess.DEVNULL, **options}
        process = Process([self.executable, *map(str, arguments)], env=variables, **options)
        self._processes.append(process)
        return process

    def run(
        self,
        *arguments: str | Path,
        stdin: str | bytes | None = None,
        env: Environment | None = None,
        timeout: float = PATIENCE,
        **options: Any,
    ) -> Result:
        """Run `dsh ARGUMENTS` to its end."""
        if stdin is not None:
            options["stdin"] = subprocess.PIPE
        return self.start(*arguments, env=env, **options).wait(stdin, timeout)

    def headless(self, *arguments: str | Path, **options: Any) -> Result:
        """Run `dsh run --profile headless ARGUMENTS` to its end."""
        return self.run("run", "--profile", "headless", *arguments, **options)

    def close(self) -> None:
        while self._processes:
            self._processes.pop().close()


def _text(file: IO[bytes]) -> str:
    # The child shares this file's offset, so reading must not move it.
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), size, 0).decode(errors="replace")
