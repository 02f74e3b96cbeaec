"""Code mode: the model writes one script that calls many tools, and reads only what it prints."""

from collections.abc import Mapping
from typing import Annotated

import attrs
import msgspec

from dsh.agent import Agent
from dsh.core import Context, Live, plugin
from dsh.scripts import InnerCalls, ScriptRunner, run_script
from dsh.system_prompt import SystemPrompt
from dsh.tools import Tool, ToolCall, ToolResult, Tools

from ._guide import guide

_FILTER = "code mode"


@attrs.frozen
class Config:
    direct: bool = False  # offer the other tools as usual too


@plugin
def tool_code(
    ctx: Context, tools: Tools, prompt: SystemPrompt, runner: Live[ScriptRunner], config: Config
) -> None:
    """The tool `run_code`, through which the model then calls all others."""

    def callable_by(agent: Agent) -> Mapping[str, Tool]:
        offered = tools.offered(agent.ctx, ignoring=_FILTER)
        return {name: tool for name, tool in offered.items() if name != "run_code"}

    @tools.register(ctx, timeout=None, title=lambda it: it.get("description") or it["code"])
    async def run_code(
        call: ToolCall, code: str, description: Annotated[str, "a few words for the user"] = ""
    ) -> ToolResult:
        """Run a Python script that calls your tools. You see what it prints, and its last value."""
        calls = InnerCalls(call, tools, callable_by(call.agent))
        result = await run_script(call, runner.get(call.agent.ctx), code, calls.functions)
        return msgspec.structs.replace(result, content=(*result.content, *calls.images))

    def section(agent: Agent) -> str:
        return agent.ctx.scope.view(
            (ctx, _FILTER), lambda _: guide(None if config.direct else callable_by(agent).values())
        )

    prompt.section(ctx, _FILTER, section)
    if not config.direct:
        tools.restrict(ctx, _FILTER, lambda tool: tool.name == "run_code")
