"""`!command`: the user's own, so it runs where tools do, but outside the sandbox."""

import asyncio
import os
from contextlib import suppress

from dsh.agent import Agent
from dsh.core import DshError
from dsh.llm import ToolSchema
from dsh.shell import MAX_TIMEOUT, Shell, run_command
from dsh.subprocess import Subprocess
from dsh.tools import Tool, ToolCall, ToolResult
from dsh.workplace import working_in

from ._records import ShellRan


def shell_call(agent: Agent, script: str) -> ToolCall:
    """A call that no model made. It gets a shell tool's limits, and keeps the output so far."""

    async def run(call: ToolCall) -> ToolResult:
        command = agent.ctx.require(Shell).command(script)
        with working_in(call.workplace):
            return await run_command(
                call, agent.ctx.require(Subprocess), command, MAX_TIMEOUT * 1000
            )

    tool = Tool(ToolSchema("!", "", {}), dict, run, "terminal", kind="execute")
    place = agent.workplace._replace(permission="danger-full-access")
    return ToolCall(os.urandom(8).hex(), tool, {"command": script}, agent, place)


async def run_shell(call: ToolCall, *, tell_model: bool) -> None:
    agent, script = call.agent, call.arguments["command"]
    try:
        result = await call.tool.run(call)
    except asyncio.CancelledError:
        with suppress(DshError):  # the session may be closing
            agent.session.append(
                ShellRan(script, f"{call.output.tail}\n[interrupted]".lstrip(), True)
            )
        raise
    failed = result.is_error or bool(result.meta and result.meta["exitCode"])
    agent.session.append(ShellRan(script, result.text, failed))
    if tell_model:
        agent.inject(f"The user ran a command:\n$ {script}\n{result.text}", source="shell")
