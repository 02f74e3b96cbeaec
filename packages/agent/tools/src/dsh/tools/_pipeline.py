"""The three stages that every call passes. Whatever goes wrong in them becomes a result."""

import asyncio

from dsh.core import DshError, Tree, accuse, explain
from dsh.workplace import working_in

from ._types import (
    ToolCall,
    ToolError,
    ToolResult,
    tools_crashed,
    tools_execute,
    tools_post_execute,
    tools_pre_execute,
)


async def run_pipeline(call: ToolCall, tree: Tree) -> ToolResult:
    ctx = call.agent.ctx
    try:
        _check_guards(call, tree)
        with working_in(call.workplace):
            call = await ctx.waterfall(tools_pre_execute, _allow, call)
        _check_guards(call, tree)  # one may have failed while a person was asked
    except Exception as error:
        denial = _failure(call, error, "the call was denied, because a policy failed: ")
        return ToolResult(denial.content, is_error=True, meta={"denied": True})
    if not call.tool.read_only:
        await call.agent.session.sync()
    with working_in(call.workplace):
        try:
            result = await ctx.waterfall(tools_execute, _execute, call)
        except Exception as error:
            result = _failure(call, error, "")
        try:
            return await ctx.waterfall(tools_post_execute, _keep, result, call)
        except Exception as error:
            return _failure(call, error, "the call ran, but a plugin failed on its result: ")


def cut_short(call: ToolCall, why: str) -> str:
    return f"{why} Output so far:\n{call.output.tail}" if call.output.tail else why


def _check_guards(call: ToolCall, tree: Tree) -> None:
    for guard in tree.down_guards(call.agent.ctx.scope):
        raise ToolError(
            f"no tool can run while the guard {guard.id!r} is down: {tree.graph.why(guard)} "
            "The user must fix or disable it."
        )


async def _allow(call: ToolCall) -> ToolCall:
    return call


async def _keep(result: ToolResult) -> ToolResult:
    return result


async def _execute(call: ToolCall) -> ToolResult:
    limit = asyncio.timeout(call.tool.timeout)
    try:
        async with limit:
            return await call.tool.run(call)
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        crash: BaseException = error  # something that the tool awaited was cancelled, not the call
    except (Exception, SystemExit) as error:
        if limit.expired():
            why = f"{call.name} was stopped at its time limit of {call.tool.timeout:g} s."
            return ToolResult.error(cut_short(call, why))
        crash = error
    accuse(crash, call.tool.owner)
    return _failure(call, crash, "")


def _failure(call: ToolCall, error: BaseException, preface: str) -> ToolResult:
    if isinstance(error, DshError):
        return ToolResult.error(str(error))
    call.agent.ctx.emit(tools_crashed, call, error)
    return ToolResult.error(preface + explain(error))
