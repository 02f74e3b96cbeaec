"""Runs a goal's check. It runs the model's code, so it has the session's own permissions."""

import asyncio

from dsh.agent import Agent
from dsh.shell import Shell
from dsh.subprocess import Subprocess
from dsh.workplace import working_in

_TAIL = 4000  # bytes of output that the model gets


async def failure_of(agent: Agent, check: str, seconds: float) -> str | None:
    """What to tell the model, unless the check passes. Raises DshError if it cannot be run."""
    command, tail = agent.ctx.require(Shell).command(check), b""
    agent.notify(f"Checking the goal: {check}")
    with working_in(agent.workplace):
        async with await agent.ctx.require(Subprocess).spawn(command) as process:
            try:
                async with asyncio.timeout(seconds):
                    while data := await process.stdout.read(1 << 16):
                        tail = (tail + data)[-_TAIL:]
                    if not (code := (await process.wait()).code):
                        return None
                    how = f"failed with exit code {code}"
            except TimeoutError:
                how = f"did not end within {seconds:g} s"
    output = tail.decode(errors="backslashreplace").strip()
    return f"The check `{check}` {how}." + (f" Its output ends:\n{output}" if output else "")
