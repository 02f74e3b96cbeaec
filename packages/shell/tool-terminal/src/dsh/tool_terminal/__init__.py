"""Terminals for programs that need one. Each is a job, so it ends with its agent."""

import asyncio
from typing import Annotated, Literal, get_args

from dsh.agent import Agent, agent_closing
from dsh.core import Context, Live, plugin
from dsh.jobs import Job, Jobs
from dsh.sandbox import Escalation, looks_denied
from dsh.spill import Capture, Spills
from dsh.subprocess import Signal, Subprocess
from dsh.tools import ToolCall, ToolError, Tools
from dsh.workplace import narrower

from ._terminal import Terminal, shell_command

_WAIT = 30.0
_DENIED = (
    "The sandbox may have blocked this. If more access is needed, open a terminal with "
    'sandbox_permissions="danger-full-access" and a justification.'
)


@plugin
def tool_terminal(ctx: Context, tools: Tools, jobs: Jobs, subprocess: Live[Subprocess]) -> None:
    """The six `terminal_*` tools."""
    by_agent = ctx.keep("terminals", dict[str, dict[str, Terminal]])

    def owned(call: ToolCall) -> dict[str, Terminal]:
        return by_agent.setdefault(call.agent.id, {})

    def find(call: ToolCall, session_id: str) -> Terminal:
        for terminal in reversed(owned(call).values()):
            if session_id in (terminal.job.id, terminal.job.label):
                return terminal
        known = ", ".join(owned(call)) or "none"
        raise ToolError(f"there is no terminal {session_id!r}; they end with dsh. Yours: {known}.")

    @ctx.on(agent_closing)
    async def forget(agent: Agent) -> None:
        by_agent.pop(agent.id, None)

    @tools.register(ctx, kind="execute")
    async def terminal_open(
        call: ToolCall,
        type: Literal["shell"] = "shell",
        name: str = "",
        cwd: str | None = None,
        sandbox_permissions: Escalation = None,
        justification: str = "",
    ) -> str:
        """Open a terminal running bash, for REPLs, debuggers and full-screen programs."""
        process = await (runner := subprocess.get(call.agent.ctx)).spawn(shell_command(cwd))
        terminal = Terminal(process, call.workplace.permission, runner.world.local)
        try:
            job = jobs.start(call.agent, "terminal", name or type, terminal.run, notify=False)
        except BaseException:
            await process.kill(0)
            raise
        terminal.job, owned(call)[job.id] = job, terminal
        await asyncio.sleep(0)  # lets the job take charge of the process
        return f"Opened {job.id}.\n{await _report(call, terminal, await terminal.settle(_WAIT))}"

    @tools.register(ctx, kind="execute", title=lambda given: given["text"])
    async def terminal_send(
        call: ToolCall,
        sessionId: str,
        text: Annotated[str, r"may hold keys: \u0003 is Ctrl-C, \u001b Esc, \u001b[A Up"],
        submit: Annotated[bool, "press Enter after it"] = True,
        run_in_background: Annotated[bool, "as a job that ends at the next prompt"] = False,
        sandbox_permissions: Escalation = None,
        justification: str = "",
    ) -> str:
        """Type in a terminal, and get what is new once it is quiet. To wait for more, send no
        text, with submit false."""
        terminal = find(call, sessionId)
        if narrower(terminal.permission, call.workplace.permission) != terminal.permission:
            raise ToolError(
                f"{sessionId} runs with {terminal.permission}, which is more than this call has. "
                f'Repeat it with sandbox_permissions="{terminal.permission}" and a justification.'
            )
        if (waiting := terminal.waiting) and waiting.status == "running":
            raise ToolError(f"the job {waiting.id} is using it. Wait for that, or job_kill it.")
        if not run_in_background:
            await terminal.type(text, submit)
            return await _report(call, terminal, await terminal.settle(_WAIT))

        async def work(job: Job) -> str:
            try:
                await terminal.type(text, submit)
                return await terminal.settle(None, patient=True)
            except asyncio.CancelledError:
                await terminal.process.signal("INT")
                raise
            finally:
                job.output.write(terminal.news())

        job = terminal.waiting = jobs.start(call.agent, "send", text, work)
        return f"Started job {job.id}. You will be told when it ends; terminal_read shows more."

    @tools.register(ctx, read_only=True, kind="read")
    async def terminal_read(
        call: ToolCall,
        sessionId: str,
        offset: Annotated[int, "lines to skip, back from the end"] = 0,
        count: int = 100,
    ) -> str:
        """Get the last lines of a terminal's screen and scrollback."""
        if offset < 0 or count < 1:
            raise ToolError("offset must be 0 or more, and count 1 or more.")
        lines = (terminal := find(call, sessionId)).lines()
        if (end := len(lines) - offset) < 1:
            raise ToolError(f"{sessionId} has only {len(lines)} lines. Lower the offset.")
        start = max(end - count, 0)
        note = f"[lines {start + 1}-{end} of {len(lines)}; {terminal.state}]"
        return "\n".join([*lines[start:end], note])

    @tools.register(ctx)
    async def terminal_signal(
        call: ToolCall,
        sessionId: str,
        signal: Annotated[str, "SIGINT, SIGTERM, SIGKILL, SIGHUP, SIGQUIT, SIGTSTP or SIGCONT"],
    ) -> str:
        """Signal the program in a terminal's foreground."""
        names = {it: it for it in get_args(Signal)}
        if (name := names.get(signal.upper().removeprefix("SIG"))) is None:
            raise ToolError(f"there is no signal {signal!r} here. Use one of {', '.join(names)}.")
        (terminal := find(call, sessionId)).expect_output()
        await terminal.process.signal(name)
        return await _report(call, terminal, await terminal.settle(_WAIT / 10))

    @tools.register(ctx, read_only=True)
    async def terminal_list(call: ToolCall) -> str:
        """List your terminals."""
        rows = (f"{it.job.id} {it.job.label}: {it.state}" for it in owned(call).values())
        return "\n".join(rows) or "You have no terminals."

    @tools.register(ctx)
    async def terminal_close(call: ToolCall, sessionId: str) -> str:
        """Close a terminal, and end all that runs in it."""
        terminal = find(call, sessionId)
        if terminal.waiting:
            await terminal.waiting.kill()
        await terminal.job.kill()
        del owned(call)[terminal.job.id]
        return f"Closed {terminal.job.id}."


async def _report(call: ToolCall, terminal: Terminal, state: str) -> str:
    capture = Capture(call.agent.ctx.get(Spills), call.agent.id)
    capture.write(news := terminal.news())
    if terminal.confined and looks_denied(news):
        state += f"]\n[{_DENIED}"
    return f"{(await capture.take()).rstrip()}\n[{state}]".lstrip("\n")
