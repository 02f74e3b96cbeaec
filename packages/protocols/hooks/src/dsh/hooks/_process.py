"""Runs one hook: on this machine, outside the sandbox, and within its time limit."""

import asyncio
import json
import shutil
import time
from contextlib import suppress

from dsh.agent import Agent
from dsh.llm import Json
from dsh.machine.process import LocalProcess
from dsh.session import Record
from dsh.subprocess import Command, Process, Reader

from ._answers import Answer, answer_of
from ._files import Hook

_MAX_OUTPUT = 16 * 1024**2


class HookInvoked(Record, frozen=True):
    TYPE = "hook/invoked"
    event: str
    file: str


class HookResult(Record, frozen=True):
    TYPE = "hook/result"
    event: str
    file: str
    exit_code: int | None  # None if it did not start, or ran out of time
    decision: str
    duration_ms: int


async def run_hook(agent: Agent, hook: Hook, payload: Json, env: dict[str, str]) -> Answer:
    began, code, file = time.monotonic(), None, str(hook.source.path)
    agent.session.append(HookInvoked(hook.event, file))
    # Not by PATH, which may lead into the workspace.
    shell = shutil.which("bash", path="/bin:/usr/bin:/usr/local/bin") or "/bin/sh"
    command = Command([shell, "-c", hook.command], stdin=True)
    try:
        process = LocalProcess(command, agent.cwd, env, lambda argv, spawn: spawn(argv))
        try:
            async with asyncio.timeout(hook.timeout):
                out, err, _ = await asyncio.gather(
                    _drain(process.stdout), _drain(process.stderr), _feed(process, payload)
                )
                code = (await process.wait()).code
        finally:
            await process.kill(0.5)
        answer = answer_of(hook, code, out, err)
    except TimeoutError:
        answer = Answer(hook, problem=f"was stopped at its time limit of {hook.timeout:g} s.")
    except (OSError, ValueError) as error:
        answer = Answer(hook, problem=f"could not start: {error}.")
    took = round((time.monotonic() - began) * 1000)
    agent.session.append(HookResult(hook.event, file, code, answer.decision, took))
    return answer


async def _feed(process: Process, payload: Json) -> None:
    with suppress(BrokenPipeError):  # a hook need not read its input
        line = json.dumps(payload, ensure_ascii=False, separators=(",", ":"))
        await process.write(f"{line}\n".encode(errors="replace"))
        await process.close_stdin()


async def _drain(reader: Reader) -> str:
    kept = bytearray()
    while data := await reader.read(65_536):
        kept += data[: _MAX_OUTPUT - len(kept)]
    return kept.decode("utf-8-sig", "backslashreplace")
