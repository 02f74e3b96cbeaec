"""Read before write. Results carry the version of the file that the model saw, so the log knows."""

import zlib
from weakref import WeakKeyDictionary

from dsh.agent import Agent
from dsh.core import Context, Next, plugin
from dsh.fs import FileSystem
from dsh.history import ToolReturned
from dsh.session import Event
from dsh.tools import ToolCall, ToolError, ToolResult, tools_execute, tools_pre_execute

SMALL = 1 << 20  # up to this size a version is of the content, so touching a file keeps it


async def version(fs: FileSystem, real: str, start: bytes | None = None) -> str | None:
    """None if no file is there. `start` is its first SMALL + 1 bytes or more, if at hand."""
    if start is None or len(start) > SMALL:
        if (found := await fs.stat(real)) is None or found.kind != "file":
            return None
        if found.size > SMALL:
            return f"{found.size}@{found.modified}"
        start = await fs.read(real)
    return f"{len(start)}:{zlib.crc32(start):x}"


class Seen:
    READS = (ToolReturned,)

    def __init__(self) -> None:
        self.versions: dict[str, str] = {}

    def apply(self, event: Event[ToolReturned]) -> None:
        self.versions.update((event.data.meta or {}).get("seen", ()))


@plugin(guard=True)
def read_before_write(ctx: Context) -> None:
    """Refuses to change a file that the model has not read, or that has changed since."""
    # Calls made by a program of the model's have no result of their own in the log.
    recent = WeakKeyDictionary[Agent, dict[str, str]]()

    async def check(call: ToolCall) -> None:
        path = call.arguments.get("file_path") or call.arguments.get("path")
        if call.arguments.get("command") == "view" or not isinstance(path, str):
            return
        fs = call.agent.ctx.require(FileSystem)
        if (now := await version(fs, real := await fs.resolve(path))) is None:
            return
        known = recent.get(call.agent, {}).get(real)
        known = known or call.agent.session.project(Seen).versions.get(real)
        if known is None:
            raise ToolError(f"{path} exists, and you have not read it. Read it first.")
        if known != now:
            raise ToolError(
                f"{path} has changed since you read it, by the user or a command. Read it again."
            )

    @ctx.on(tools_pre_execute, priority=-50)
    async def before_asking(next: Next[ToolCall, ToolCall], call: ToolCall) -> ToolCall:
        if call.tool.kind == "edit" and "sandbox_permissions" in call.arguments:
            await check(call)
        return await next(call)

    @ctx.on(tools_execute, priority=-50)
    async def before_acting(next: Next[ToolCall, ToolResult], call: ToolCall) -> ToolResult:
        if call.tool.kind == "edit":
            await check(call)
        result = await next(call)
        if result.meta and "seen" in result.meta:
            recent.setdefault(call.agent, {}).update(result.meta["seen"])
        return result
