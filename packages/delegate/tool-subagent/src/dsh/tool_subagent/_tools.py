"""The tools. A fork is offered exactly its parent's, or the provider's cache would miss."""

from collections.abc import Iterator
from typing import Literal

from dsh.agent import Agent, Agents, agent_created
from dsh.core import Context, plugin
from dsh.subagents import Subagents, Task, Worktrees, children_of
from dsh.system_prompt import SystemPrompt
from dsh.tools import ToolCall, ToolError, ToolResult, Tools

_DELEGATING = ("subagent", "subagent_fork", "send_message", "interrupt_agent", "list_agents")
_PARENT_ONLY = frozenset((*_DELEGATING, "subagent_merge", "workflow"))
_ROLE = (
    "You are a subagent. Do only the task that your parent agent sends. Your last reply is all "
    "that it gets, so make that complete."
)


@plugin
def tool_subagent(
    ctx: Context, agents: Agents, tools: Tools, prompt: SystemPrompt, subagents: Subagents
) -> None:
    """The tools that start, continue, stop and list subagents."""

    async def delegate(call: ToolCall, task: Task, background: bool) -> ToolResult:
        run = await subagents.start(call.agent, task, notify=background)
        meta = {"subagent": run.id}
        if background:
            text = f"Started subagent {run.id}. Its answer will wake you; do not poll."
            return ToolResult.of(text, meta=meta)
        finished = await run.wait()
        failed = finished.reason.kind != "completed"
        return ToolResult.of(run.report or finished.reason.message, is_error=failed, meta=meta)

    @tools.register(ctx, parallel=True, timeout=None)
    async def subagent(
        call: ToolCall,
        *,
        description: str = "",
        prompt: str,
        provider: str = "",
        worktree: bool = False,
        run_in_background: bool = True,
    ) -> ToolResult:
        """Delegate to an agent that sees only the prompt. Its answer comes later as a message.
        Give parallel writers a git worktree each."""
        task = Task(prompt, description, provider or "spawn", worktree, call.id)
        return await delegate(call, task, run_in_background)

    @tools.register(ctx, parallel=True, timeout=None)
    async def subagent_fork(
        call: ToolCall,
        *,
        description: str = "",
        prompt: str,
        worktree: bool = False,
        run_in_background: bool = True,
    ) -> ToolResult:
        """Like subagent, but it starts with this conversation."""
        task = Task(prompt, description, "fork", worktree, call.id)
        return await delegate(call, task, run_in_background)

    @tools.register(ctx, parallel=True)
    async def send_message(call: ToolCall, agent_id: str, message: str) -> str:
        """Steer a subagent, or give a finished one more work."""
        if (parent := call.agent.parent) and agent_id in ("parent", parent.id):
            return await report(call, message)
        await subagents.send(call.agent, agent_id, message)
        return "Sent. Its answer will wake you."

    @tools.register(ctx, parallel=True)
    async def interrupt_agent(call: ToolCall, agent_id: str) -> str:
        """Stop a subagent."""
        if run := subagents.running(call.agent).get(agent_id):
            run.notify = False
        if not (stopped := await subagents.interrupt(call.agent, agent_id)):
            raise ToolError(f"subagent {agent_id} is not running.")
        return stopped[0].report

    @tools.register(ctx, read_only=True)
    async def list_agents(
        call: ToolCall, scope: Literal["descendants", "children"] | None = None
    ) -> str:
        """List your subagents."""

        def lines(agent: Agent, indent: str) -> Iterator[str]:
            for child_id, child in children_of(agent.session).items():
                yield f"{indent}{child}"
                if scope == "descendants" and (run := subagents.running(agent).get(child_id)):
                    yield from lines(run.agent, f"{indent}  ")

        return "\n".join(lines(call.agent, "")) or "You have no subagents."

    @tools.register(ctx, kind="edit")
    async def subagent_merge(call: ToolCall, agent_id: str, markers: bool = False) -> str:
        """Merge a subagent's worktree into your files."""
        subagents.find(call.agent, agent_id)
        if agent_id in subagents.running(call.agent):
            raise ToolError(f"subagent {agent_id} is still working. Wait for it, or stop it.")
        return await call.agent.ctx.require(Worktrees).merge(call.agent, agent_id, markers=markers)

    async def report(call: ToolCall, output: str) -> str:
        """Tell your parent something now, and keep working."""
        subagents.report(call.agent, output)
        return "Reported."

    def equip(agent: Agent) -> None:
        source = agent  # of the history that it started with
        while source.parent and source.session.header.forked_from:
            source = source.parent
        if source.parent:
            tools.register(ctx.within(agent.ctx), parallel=True)(report)
        if at_limit(source):
            own = ctx.within(agent.ctx)
            tools.restrict(own, "no delegation", lambda tool: tool.name not in _PARENT_ONLY)

    def at_limit(agent: Agent) -> bool:
        return agent.session.header.delegation_depth >= subagents.max_depth

    @ctx.on(agent_created)
    async def equip_new(agent: Agent) -> None:
        equip(agent)

    for live in agents.live.values():
        equip(live)

    def role(agent: Agent) -> str | None:
        if agent.parent and agent.session.header.forked_from:
            return f'{_ROLE} To tell it something earlier, use send_message with the id "parent".'
        return agent.session.header.parent_session and _ROLE

    def others(agent: Agent) -> str | None:
        known = () if at_limit(agent) else subagents.providers(agent.ctx).items()
        listed = "; ".join(f"{name}: {it.description}" for name, it in known if it.description)
        return listed and f"Values for a subagent's provider. {listed}"

    prompt.fact(ctx, "subagent", role)
    prompt.fact(ctx, "subagent providers", others)
