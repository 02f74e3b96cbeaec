"""Tools that read, write and edit files."""

from typing import Annotated

from dsh.core import Context, plugin
from dsh.fs import FileSystem
from dsh.sandbox import Escalation
from dsh.tools import ToolCall, ToolResult, Tools

from ._reading import MAX_LINES, read_page
from ._seen import read_before_write

__all__ = ["read_before_write", "tool_fs"]


@plugin
def tool_fs(ctx: Context, tools: Tools, fs: FileSystem) -> None:
    """The read, write and edit tools."""

    @tools.register(ctx, read_only=True, kind="read", title=_path)
    async def read(
        file_path: str,
        offset: Annotated[int | None, "First line, from 1"] = None,
        limit: int | None = None,
        encoding: str | None = None,
    ) -> ToolResult:
        """Read a text file as `N: line` rows, up to 2000 at a time. UTF-8 unless `encoding`."""
        return await read_page(fs, file_path, offset or 1, limit or MAX_LINES, encoding)

    async def preview_write(call: ToolCall) -> str:
        from ._changes import plan_write

        given = call.arguments
        change = await plan_write(fs, given["file_path"], given["content"], given.get("encoding"))
        return change.diff

    @tools.register(ctx, kind="edit", title=_path, preview=preview_write)
    async def write(
        file_path: str,
        content: str,
        encoding: str | None = None,
        sandbox_permissions: Escalation = None,
        justification: str = "",
    ) -> ToolResult:
        """Create a file, or replace one that you have read. For small changes, use edit."""
        from ._changes import plan_write

        return await (await plan_write(fs, file_path, content, encoding)).apply(fs)

    async def preview_edit(call: ToolCall) -> str:
        from ._changes import plan_edit

        given = call.arguments
        texts = (given["file_path"], given["old_string"], given["new_string"])
        change = await plan_edit(fs, *texts, given.get("replace_all", False), given.get("encoding"))
        return change.diff

    @tools.register(ctx, kind="edit", title=_path, preview=preview_edit)
    async def edit(
        file_path: str,
        old_string: str,
        new_string: str,
        replace_all: bool = False,
        encoding: str | None = None,
        sandbox_permissions: Escalation = None,
        justification: str = "",
    ) -> ToolResult:
        """Replace exact text in a file that you have read. old_string must match once, unless
        replace_all. Leave out line numbers."""
        from ._changes import plan_edit

        change = await plan_edit(fs, file_path, old_string, new_string, replace_all, encoding)
        return await change.apply(fs)


def _path(arguments: dict[str, str]) -> str:
    return arguments["file_path"]
