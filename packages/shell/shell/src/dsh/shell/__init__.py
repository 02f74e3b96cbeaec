"""Contract for shells, and what every shell tool does with a command."""

import asyncio
import codecs
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from dsh.core import service
from dsh.fs import codec_of
from dsh.jobs import Job, Jobs
from dsh.sandbox import HOW_TO_ASK, looks_denied
from dsh.spill import Capture, Spills
from dsh.subprocess import Command, Exit, Subprocess
from dsh.tools import ToolCall, ToolError, ToolResult

DEFAULT_TIMEOUT = 60.0
MAX_TIMEOUT = 600.0
_CHUNK = 1 << 18
_SHOW_BURST, _SHOW_RATE = 65_536, 262_144  # bytes, and bytes a second, that screens are given


@service("shell")
class Shell(Protocol):
    def command(self, script: str, cwd: str | None = None) -> Command:
        """How to run `script` in a fresh shell, with stderr merged into stdout."""
        ...


class Output(Protocol):
    async def read(self, n: int, /) -> bytes: ...


class Running(Protocol):
    """A command that has begun: a process, or one command of a shell that stays."""

    @property
    def stdout(self) -> Output: ...
    async def wait(self) -> Exit: ...
    async def kill(self) -> Exit: ...


async def run_command(
    call: ToolCall,
    subprocess: Subprocess,
    command: Command,
    timeout_ms: float | None = None,
    encoding: str | None = None,
) -> ToolResult:
    """Run to the end or the time limit, showing the output as it comes."""
    return await attend(call, subprocess, lambda: subprocess.spawn(command), timeout_ms, encoding)


async def attend(
    call: ToolCall,
    subprocess: Subprocess,
    begin: Callable[[], Awaitable[AbstractAsyncContextManager[Running]]],
    timeout_ms: float | None,
    encoding: str | None,
) -> ToolResult:
    """`run_command`, for a command that `begin` starts."""
    if timeout_ms is not None and timeout_ms <= 0:
        raise ToolError("timeoutMs must be above 0. For no limit, use run_in_background.")
    seconds = min(timeout_ms / 1000, MAX_TIMEOUT) if timeout_ms else DEFAULT_TIMEOUT
    capture = Capture(call.agent.ctx.get(Spills), call.agent.id)
    show = _shower(call, codec_of(encoding))
    notes: list[str] = []
    async with await begin() as process:
        try:
            async with asyncio.timeout(seconds):
                ended = await _pump(process, capture, show)
        except TimeoutError:
            ended = (await asyncio.gather(process.kill(), _pump(process, capture, show)))[0]
            notes.append(
                f"Stopped at the time limit of {seconds:g} s. Raise timeoutMs, or use "
                "run_in_background."
            )
    timed_out = bool(notes)
    text = await capture.take(encoding)
    if ended.code and not timed_out:
        notes.append(_ending(ended))
    if ended.strays and not timed_out:
        notes.append("What it left running was stopped. To keep a process, use run_in_background.")
    confined = subprocess.world.local and call.workplace.permission != "danger-full-access"
    if confined and looks_denied(text):
        notes.append(HOW_TO_ASK)
    lines = [text.removesuffix("\n") or "(no output)", *(f"[{note}]" for note in notes)]
    return ToolResult.of("\n".join(lines), is_error=timed_out, meta={"exitCode": ended.code})


async def start_job(
    call: ToolCall,
    subprocess: Subprocess,
    command: Command,
    label: str,
    encoding: str | None = None,
) -> ToolResult:
    """Run as a background job of the calling agent."""
    codec = codec_of(encoding)
    jobs = call.agent.ctx.require(Jobs)
    process = await subprocess.spawn(command)

    async def work(job: Job) -> str:
        async with process:
            if (ended := await _pump(process, job.output, None)).code:
                raise ToolError(_ending(ended))
            return _ending(ended)

    try:
        job = jobs.start(call.agent, call.name, label, work)
    except BaseException:
        await process.kill(0)
        raise
    job.encoding = codec
    await asyncio.sleep(0)  # lets `work` take charge of the process before anyone can kill it
    text = f"Started job {job.id}. If your answer needs its result, wait for it with job_output."
    return ToolResult.of(text, meta={"job": job.id})


async def _pump(process: Running, capture: Capture, show: Callable[[bytes], None] | None) -> Exit:
    while data := await process.stdout.read(_CHUNK):
        capture.write(data)
        if show:
            show(data)
    return await process.wait()


def _ending(ended: Exit) -> str:
    return f"exit code {ended.code}" if ended.code >= 0 else f"killed by signal {-ended.code}"


def _shower(call: ToolCall, codec: str) -> Callable[[bytes], None]:
    """Passes output on to screens, and drops what comes faster than anyone could read."""
    decoder = codecs.getincrementaldecoder(codec)("replace")
    start, shown = time.monotonic(), 0

    def show(data: bytes) -> None:
        nonlocal shown
        if shown < _SHOW_BURST + (time.monotonic() - start) * _SHOW_RATE:
            shown += len(part := data[-_SHOW_BURST:])
            call.show(decoder.decode(part))

    return show
