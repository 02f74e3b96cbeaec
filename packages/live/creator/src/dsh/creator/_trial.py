"""Tries a version in a sandboxed process, where a hang or a crash harms nothing."""

import asyncio
import os
import sys
import tempfile

import msgspec

from dsh.agent import Agent
from dsh.creations import Defined
from dsh.sandbox import Policies, Sandbox
from dsh.subprocess import Command, Subprocess
from dsh.tools import ToolError
from dsh.workplace import Workplace, working_in

SECONDS = 60
_KEPT = 6000


def is_confined(agent: Agent) -> bool:
    sandbox, policies = agent.ctx.get(Sandbox), agent.ctx.get(Policies)
    place = agent.workplace._replace(permission="workspace-write")
    return bool(sandbox and policies and sandbox.gap(policies.of(place)) is None)


async def try_out(agent: Agent, candidate: Defined, companions: list[Defined]) -> str:
    """Returns what passed, or raises ToolError. `companions` are the plugins that already run."""
    processes = agent.ctx.require(Subprocess)
    if not processes.world.local:
        raise ToolError("plugins can be tried only where dsh is installed, not in a remote world.")
    command = Command(
        [sys.executable, "-P", "-m", "dsh.creator._trial_child"], stdin=True, merge_stderr=True
    )
    output = b""
    with (
        tempfile.TemporaryDirectory() as scratch,
        working_in(Workplace(agent.id, os.path.realpath(scratch), "workspace-write")),
    ):
        async with await processes.spawn(command) as process:
            try:
                async with asyncio.timeout(SECONDS):
                    await process.write(msgspec.json.encode([*companions, candidate]))
                    await process.close_stdin()
                    while chunk := await process.stdout.read(1 << 16):
                        output = (output + chunk)[-_KEPT:]
                    code = (await process.wait()).code
                    problem = f"failed (exit status {code})"
            except TimeoutError:
                code, problem = 1, f"did not end in {SECONDS} s"
    text = output.decode(errors="replace").strip()
    verdict = text.rpartition("\n")[2]
    if code or not verdict.startswith("Passed: "):
        raise ToolError(f"the trial {problem}, so nothing was mounted.\n{text}")
    return verdict
