"""A process on Windows: pipes only, and `taskkill` for its family."""

import asyncio
from asyncio.subprocess import DEVNULL, PIPE, STDOUT

from dsh.subprocess import GRACE, Command, Exit, Process, Signal, Size, SpawnError


class WindowsProcess(Process):
    def __init__(self, child: asyncio.subprocess.Process) -> None:
        nothing = asyncio.StreamReader()
        nothing.feed_eof()
        self._child = child
        self.pid = child.pid
        self.stdout = child.stdout or nothing
        self.stderr = child.stderr or nothing

    async def write(self, data: bytes) -> None:
        if self._child.stdin is None or self._child.stdin.is_closing():
            raise BrokenPipeError("the process takes no input")
        self._child.stdin.write(data)
        try:
            await self._child.stdin.drain()
        except ConnectionError as error:
            raise BrokenPipeError(*error.args) from None

    async def close_stdin(self) -> None:
        if self._child.stdin:
            self._child.stdin.close()

    async def resize(self, size: Size) -> None:
        """There is no terminal to resize."""

    async def signal(self, name: Signal) -> None:
        if name in ("TSTP", "CONT"):
            raise SpawnError(f"Windows has no signal {name}.")
        await self.kill()

    async def wait(self) -> Exit:
        return Exit(await self._child.wait())

    async def kill(self, grace: float = GRACE) -> Exit:
        if self._child.returncode is None:
            argv = ("taskkill", "/F", "/T", "/PID", str(self.pid))
            killer = await asyncio.create_subprocess_exec(*argv, stdout=DEVNULL, stderr=DEVNULL)
            await killer.wait()
        return await self.wait()


async def start(command: Command, cwd: str, env: dict[str, str]) -> Process:
    if command.pty:
        raise SpawnError("terminals are not available on Windows. Run dsh in WSL.")
    child = await asyncio.create_subprocess_exec(
        *command.argv,
        stdin=PIPE if command.stdin else DEVNULL,
        stdout=PIPE,
        stderr=STDOUT if command.merge_stderr else PIPE,
        cwd=cwd,
        env=env,
        limit=1 << 20,
    )
    return WindowsProcess(child)
