"""The `code-runtime` service, and a script as a tool's result."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

import msgspec

from dsh.core import DshError, service
from dsh.spill import Capture, Spills
from dsh.tools import ToolCall, ToolResult

Function = Callable[..., Awaitable[object]]
"""An `async def` that takes and gives JSON-like values. A script sees its DshError as a
RuntimeError."""


class ScriptError(DshError):
    """The script is not valid, raised, or passed a limit. The message holds its traceback."""


@service("code-runtime")
class ScriptRunner(Protocol):
    async def run(
        self,
        code: str,
        functions: Mapping[str, Function],
        inputs: Mapping[str, object],
        show: Callable[[str], None],
    ) -> object:
        """The value of the last expression. `inputs` are globals; `show` hears what is printed.

        The script may `await` at its top level and `asyncio.gather` calls. They run in copies of
        the caller's context, and none outlives this method. Time in them counts to no limit.
        """
        ...


async def run_script(
    call: ToolCall,
    runner: ScriptRunner,
    code: str,
    functions: Mapping[str, Function],
    inputs: Mapping[str, object] | None = None,
) -> ToolResult:
    """What the script printed, then its last value or its traceback, in bounded size."""
    capture = Capture(call.agent.ctx.get(Spills), call.agent.id)
    line_open = False

    def show(text: str) -> None:
        nonlocal line_open
        line_open = not text.endswith("\n")
        capture.write(text)
        call.show(text)

    try:
        failed, ending = False, _rendered(await runner.run(code, functions, inputs or {}, show))
    except ScriptError as error:
        failed, ending = True, f"Error: {error}"
    capture.write(f"\n{ending}" if line_open and ending else ending)
    text = (await capture.take()).removesuffix("\n")
    return ToolResult.of(text or "(no output: print what you need to see)", is_error=failed)


def _rendered(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return msgspec.json.encode(value, enc_hook=repr).decode()
    except (TypeError, ValueError, RecursionError):  # such as a dict with tuples for keys
        return repr(value)
