"""Code mode: the model writes one script that calls many tools, and reads only what it prints."""

from collections.abc import Mapping
from typing import Annotated

import attrs

from dsh.agent import Agent
from dsh.core import Context, Live, plugin
from dsh.llm import Text
from dsh.scripts import InnerCalls, ScriptRunner, run_script
from dsh.system_prompt import SystemPrompt
from dsh.tools import Tool, ToolCall, ToolResult, Tools

from ._guide import guide

_SECTION = "code mode"
_FAILURES_SHOWN, _FAILURE_LENGTH = 5, 300


@attrs.frozen
class Config:
    direct: bool = False  # offer the other tools as usual too


@plugin
def tool_code(
    ctx: Context, tools: Tools, prompt: SystemPrompt, runner: Live[ScriptRunner], config: Config
) -> None:
    """The tool `run_code`, through which the model then calls all others."""

    def callable_by(agent: Agent) -> Mapping[str, Tool]:
        return {name: it for name, it in tools.allowed(agent.ctx).items() if name != "run_code"}

    @tools.register(ctx, timeout=None, title=lambda it: it.get("description") or it["code"])
    async def run_code(
        call: ToolCall, code: str, description: Annotated[str, "a few words for the user"] = ""
    ) -> ToolResult:
        """Run a Python script that calls your tools. You see what it prints, and its last value."""
        calls = InnerCalls(call, tools, callable_by(call.agent))
        result = await run_script(call, runner.get(call.agent.ctx), code, calls.functions)
        text = result.text + _unseen(calls.failures, result.text)
        return ToolResult((Text(text), *calls.images), result.is_error)

    def section(agent: Agent) -> str:
        return agent.ctx.scope.view(
            (ctx, _SECTION), lambda _: guide(None if config.direct else callable_by(agent).values())
        )

    prompt.section(ctx, _SECTION, section)
    if not config.direct:
        tools.funnel(ctx, "run_code")


def _unseen(failures: list[str], shown: str) -> str:
    """The error of a call that is not awaited, or is swallowed, would otherwise reach nobody."""
    unseen = [it[:_FAILURE_LENGTH] for it in failures if it.partition(": ")[2][:80] not in shown]
    if not unseen:
        return ""
    listed = "\n".join(unseen[:_FAILURES_SHOWN])
    return f"\n[{len(unseen)} of its calls failed, and it did not show why:\n{listed}]"
