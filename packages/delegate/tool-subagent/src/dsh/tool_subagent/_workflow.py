"""A script that starts and joins subagents. Only what it prints reaches the model."""

import asyncio
from typing import Any

from dsh.core import Context, Live, plugin
from dsh.scripts import ScriptRunner, run_script
from dsh.subagents import Run, Subagents, Task, Worktrees, children_of
from dsh.tools import ToolCall, ToolError, ToolResult, Tools


class _Workflow:
    def __init__(self, call: ToolCall, subagents: Subagents) -> None:
        self.runs: dict[str, Run] = {}
        self._call = call
        self._subagents = subagents

    async def start(
        self, prompt: object, *, description: str = "", provider: str = "", worktree: bool = False
    ) -> str:
        if not isinstance(prompt, str):
            raise ToolError("a prompt must be a str.")
        task = Task(prompt, str(description), provider or "spawn", bool(worktree), self._call.id)
        run = await self._subagents.start(self._call.agent, task, notify=False)
        self.runs[run.id] = run
        self._call.show(f"→ subagent {run.started.description}\n")
        return run.id

    async def join(self, agent_id: object) -> str:
        if (run := self.runs.get(str(agent_id))) is None:
            raise ToolError(
                f"this script did not start {agent_id!r}. Pass what `await start()` gave."
            )
        if (finished := await run.wait()).reason.kind != "completed":
            raise ToolError(run.report or finished.reason.message)
        return finished.answer

    async def agent(self, prompt: object, **options: Any) -> str:
        return await self.join(await self.start(prompt, **options))

    async def merge(self, agent_id: object) -> str:
        await self.join(agent_id)
        parent = self._call.agent
        return await parent.ctx.require(Worktrees).merge(parent, str(agent_id))


@plugin
def tool_workflow(
    ctx: Context, tools: Tools, subagents: Subagents, runner: Live[ScriptRunner]
) -> None:
    """The tool `workflow`."""

    @tools.register(ctx, timeout=None)
    async def workflow(call: ToolCall, script: str) -> ToolResult:
        """Run Python that drives many subagents; print the results. Await (or asyncio.gather):
        agent(prompt) -> answer; start(prompt, worktree=False) -> id; join(id) -> answer; merge(id).
        """
        flow = _Workflow(call, subagents)
        functions = {it.__name__: it for it in (flow.agent, flow.start, flow.join, flow.merge)}
        try:
            result = await run_script(call, runner.get(call.agent.ctx), script, functions)
        finally:
            left = [run for run in flow.runs.values() if run.job.status == "running"]
            await asyncio.gather(*(run.job.kill() for run in left))
        children = children_of(call.agent.session)
        loose = [
            it for key, run in flow.runs.items() if (it := children[key]).branch or run in left
        ]
        notes = [f"Left by the script: {child}" for child in loose]
        return ToolResult.of("\n".join([result.text, *notes]), is_error=result.is_error)
