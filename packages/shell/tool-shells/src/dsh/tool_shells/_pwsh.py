"""PowerShell, a fresh one for each command."""

import base64

import attrs

from dsh.core import Context, plugin
from dsh.sandbox import Escalation
from dsh.shell import run_command, start_job
from dsh.subprocess import Command, Subprocess
from dsh.tools import ToolCall, ToolResult, Tools

_ENVIRONMENT = {
    "POWERSHELL_TELEMETRY_OPTOUT": "1",
    "POWERSHELL_UPDATECHECK": "Off",
    "NO_COLOR": "1",
    "TERM": "dumb",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
}
# The script travels as base64, which no system's quoting can change.
_BEFORE = (
    "$OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false); "
    "$ProgressPreference = 'SilentlyContinue'; $dshOk = $true; "
    ". ([scriptblock]::Create([Text.Encoding]::UTF8.GetString([Convert]::FromBase64String('"
)
# By itself, pwsh would exit with 1 whatever code a program gave.
_AFTER = "')))); if (-not $dshOk) { if ($LASTEXITCODE) { exit $LASTEXITCODE }; exit 1 }"
_PIECE = 100_000  # Linux refuses one argument of over 128 KiB; pwsh joins them with spaces


@attrs.frozen
class Config:
    program: str = "pwsh"


@plugin
def tool_pwsh(ctx: Context, tools: Tools, subprocess: Subprocess, config: Config) -> None:
    """The tool `pwsh`."""

    @tools.register(ctx, kind="execute", timeout=None, title=lambda given: given["command"])
    async def pwsh(
        call: ToolCall,
        command: str,
        description: str = "",
        timeoutMs: int | None = None,
        workdir: str | None = None,
        run_in_background: bool = False,
        sandbox_permissions: Escalation = None,
        justification: str = "",
    ) -> ToolResult:
        """Run a command in a fresh PowerShell in the workspace, with no stdin. timeoutMs is 60000
        by default, 600000 at most. For servers and long work, set run_in_background."""
        script = base64.b64encode(f"{command}\n\n$dshOk = $?".encode(errors="replace")).decode()
        pieces = [script[at : at + _PIECE] for at in range(0, len(script), _PIECE)]
        flags = ["-NoLogo", "-NoProfile", "-NonInteractive", "-Command"]
        argv = [config.program, *flags, _BEFORE, *pieces, _AFTER]
        prepared = Command(argv, workdir, _ENVIRONMENT, merge_stderr=True)
        if run_in_background:
            return await start_job(call, subprocess, prepared, command)
        return await run_command(call, subprocess, prepared, timeoutMs)
