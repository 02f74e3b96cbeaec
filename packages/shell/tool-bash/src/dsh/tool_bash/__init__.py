"""The bash tool, and the tools for background jobs."""

from dsh.core import Context, plugin
from dsh.sandbox import Escalation
from dsh.shell import Shell, run_command, start_job
from dsh.subprocess import Command, Subprocess
from dsh.tools import ToolCall, ToolResult, Tools

from ._jobs import tool_jobs

__all__ = ["shell_bash", "tool_bash", "tool_jobs"]

# Nobody is there to page through output, or to type into an editor or a password prompt.
_UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
}
_MAX_ARGUMENT = 30_000  # characters; Linux refuses one argument of over 128 KiB


class Bash:
    def command(self, script: str, cwd: str | None = None) -> Command:
        argv = ["bash", "-c", script]
        if len(script) > _MAX_ARGUMENT:
            pieces = [
                script[at : at + _MAX_ARGUMENT] for at in range(0, len(script), _MAX_ARGUMENT)
            ]
            argv = ["bash", "-c", 'eval "set --; $(printf %s "$@")"', "bash", *pieces]
        return Command(argv, cwd, _UNATTENDED, merge_stderr=True)


@plugin
def shell_bash() -> Shell:
    """Runs scripts with bash, in whichever world `subprocess` is."""
    return Bash()


@plugin
def tool_bash(ctx: Context, tools: Tools, shell: Shell, subprocess: Subprocess) -> None:
    """The bash tool."""

    @tools.register(ctx, kind="execute", timeout=None, title=lambda given: given["command"])
    async def bash(
        call: ToolCall,
        command: str,
        description: str = "",
        timeoutMs: int | None = None,
        workdir: str | None = None,
        run_in_background: bool = False,
        encoding: str | None = None,
        sandbox_permissions: Escalation = None,
        justification: str = "",
    ) -> ToolResult:
        """Run a command in a fresh bash in the workspace, with no stdin. timeoutMs is 60000 by
        default, 600000 at most. All that it starts ends with it: for servers and long work, set
        run_in_background. Prefer read, edit, glob and grep for files."""
        prepared = shell.command(command, workdir)
        if run_in_background:
            return await start_job(call, subprocess, prepared, command, encoding)
        return await run_command(call, subprocess, prepared, timeoutMs, encoding)
