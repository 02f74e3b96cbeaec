"""A `bash` tool whose shell stays. An agent has one for each permission that it has run with."""

import msgspec

from dsh.core import Context, Live, plugin
from dsh.llm import Text
from dsh.sandbox import Escalation
from dsh.shell import Shell, attend, start_job
from dsh.subprocess import SpawnError, Subprocess
from dsh.tools import ToolCall, ToolError, ToolResult, Tools
from dsh.workplace import Permission

from ._bash import START, Bash, Turn

_TIMEOUT_MS = 300_000


def _ended(folder: str | None) -> str:
    where = folder or "the workspace"
    return f"\n[The shell has ended. The next starts in {where}, without your variables.]"


class _Shells:
    def __init__(self) -> None:
        self.open: dict[Permission, Bash] = {}
        self.last: Bash | None = None

    async def close(self) -> None:
        for bash in self.open.values():
            await bash.close()


@plugin
def tool_bash_persistent(
    ctx: Context, tools: Tools, shell: Live[Shell], subprocess: Live[Subprocess]
) -> None:
    """Replaces the `bash` tool by one that keeps its folder, variables and functions."""
    by_agent = ctx.keep("shells", dict[str, _Shells])

    @tools.register(
        ctx, replace=True, kind="execute", timeout=None, title=lambda given: given["command"]
    )
    async def bash(
        call: ToolCall,
        command: str,
        description: str = "",
        timeoutMs: int | None = None,
        run_in_background: bool = False,
        encoding: str | None = None,
        sandbox_permissions: Escalation = None,
        justification: str = "",
    ) -> ToolResult:
        """Run a command in your bash, with no stdin. Its folder, variables and functions stay for
        the next call. timeoutMs is 300000 by default. run_in_background uses a fresh shell."""
        if "\0" in command:
            raise ToolError("a command cannot hold a NUL character. Write it as $'\\0'.")
        agent, permission = call.agent, call.workplace.permission
        runner, scripts = subprocess.get(agent.ctx), shell.get(agent.ctx)
        if (shells := by_agent.get(agent.id)) is None:
            shells = by_agent[agent.id] = _Shells()
            agent.ctx.defer(lambda: by_agent.pop(agent.id).close(), "persistent shell")
        folder = shells.last.folder if shells.last else None
        if run_in_background:
            return await start_job(
                call, runner, scripts.command(command, folder), command, encoding
            )

        async def begin() -> Turn:
            known = shells.open.get(permission)
            if known is None or known.ended or known.world != runner.world:
                start = msgspec.structs.replace(scripts.command(START), stdin=True)
                shells.open[permission] = Bash(await runner.spawn(start), runner.world)
                if known:
                    await known.close()
            shells.last = shells.open[permission]
            return await shells.last.run(command, folder)

        try:
            result = await attend(call, runner, begin, timeoutMs or _TIMEOUT_MS, encoding)
        except BrokenPipeError:
            raise SpawnError(f"the command was not run.{_ended(folder)}") from None
        if shells.last and shells.last.ended:
            return msgspec.structs.replace(
                result, content=(Text(result.text + _ended(shells.last.folder)),)
            )
        return result
