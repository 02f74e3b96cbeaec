"""Git runs hooks and some settings outside the sandbox later, so commands may not plant them."""

from contextlib import suppress
from typing import TYPE_CHECKING

from dsh.agent import Agent, Agents, agent_created
from dsh.core import Context, DshError, Home, Next, plugin
from dsh.sandbox import Policy, sandbox_entered, sandbox_left
from dsh.tools import ToolCall, ToolResult, tools_execute

if TYPE_CHECKING:
    from ._git_watch import Watch


def _undone(notes: list[str]) -> str:
    return f"Git would run these outside the sandbox, so they were undone: {'; '.join(notes)}."


@plugin(guard=True)
def git_guard(ctx: Context, home: Home) -> None:
    """Sets aside git hooks and code-running git settings that a confined command changed."""
    watches = ctx.keep("watches", dict[str, "Watch"])

    late_report = home.path / "set-aside.txt"

    def check(watch: "Watch", session_id: str) -> None:
        notes, agents = watch.check(), ctx.get(Agents)
        if notes and agents and (agent := agents.live.get(session_id)):
            with suppress(DshError):  # its log has closed
                agent.root.notify(text := _undone(notes), warning=True)
                agent.inject(f"{text} Such a change needs approval for danger-full-access.")

    @ctx.on(agent_created)
    async def tell_of_last_check(agent: Agent) -> None:
        with suppress(OSError):
            notes = late_report.read_text("utf-8", "replace").splitlines()
            agent.root.notify(f"An earlier dsh was killed. {_undone(notes)}", warning=True)
            late_report.unlink()

    def check_all() -> None:
        for watch in watches.values():
            check(watch, watch.policy.session_id)

    # At exit, a terminal may end only after this plugin has. The reaper then checks once more.
    ctx.defer(check_all, "last check")

    @ctx.on(sandbox_entered)
    def begin(policy: Policy) -> None:
        from ._git_watch import Watch

        if policy.lets_write(policy.workspace):
            if policy.workspace not in watches:
                watches[policy.workspace] = Watch(policy, str(late_report))
            watches[policy.workspace].running += 1

    @ctx.on(sandbox_left)
    def end(policy: Policy) -> None:
        if policy.lets_write(policy.workspace) and (watch := watches.get(policy.workspace)):
            watch.running -= 1
            try:
                check(watch, policy.session_id)
            finally:
                if not watch.running:
                    watches.pop(policy.workspace).close()

    @ctx.on(tools_execute)
    async def between_commands(next: Next[ToolCall, ToolResult], call: ToolCall) -> ToolResult:
        """A job or a persistent shell outlives the call."""
        workspace = call.workplace.cwd
        if call.tool.read_only:
            return await next(call)
        approved = call.workplace.permission == "danger-full-access"
        if approved and (watch := watches.get(workspace)):
            check(watch, call.agent.id)
        try:
            return await next(call)
        finally:
            if watch := watches.get(workspace):
                watch.accept() if approved else check(watch, call.agent.id)
