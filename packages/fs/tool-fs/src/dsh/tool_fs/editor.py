"""One tool that views and edits files, in the form that many models were trained on."""

from collections.abc import Awaitable
from typing import Annotated, Any, Literal

from dsh.core import Context, plugin
from dsh.fs import FileSystem
from dsh.sandbox import Escalation
from dsh.tools import ToolCall, ToolError, ToolResult, Tools

from ._changes import Change, plan_edit, plan_insert, plan_write
from ._reading import MAX_LINES, read_page

_MAX_ENTRIES = 500


@plugin
def tool_str_replace_editor(ctx: Context, tools: Tools, fs: FileSystem) -> None:
    """The str_replace_editor tool."""

    def plan(given: dict[str, Any]) -> Awaitable[Change]:
        def need(name: str) -> Any:
            if name not in given:
                raise ToolError(f"{given['command']} needs {name}.")
            return given[name]

        path, encoding = given["path"], given.get("encoding")
        if given["command"] == "create":
            return plan_write(fs, path, need("file_text"), encoding)
        if given["command"] == "insert":
            return plan_insert(fs, path, need("insert_line"), need("new_str"), encoding)
        return plan_edit(fs, path, need("old_str"), given.get("new_str", ""), None, encoding)

    async def show(call: ToolCall) -> str:
        viewing = call.arguments["command"] == "view"
        return "" if viewing else (await plan(call.arguments)).diff

    @tools.register(
        ctx, kind="edit", title=lambda it: f"{it['command']} {it['path']}", preview=show
    )
    async def str_replace_editor(
        call: ToolCall,
        command: Literal["view", "create", "str_replace", "insert"],
        path: str,
        file_text: str | None = None,
        old_str: str | None = None,
        new_str: str | None = None,
        insert_line: Annotated[int | None, "Insert after this line; 0 is the top"] = None,
        view_range: Annotated[list[int] | None, "[first, last] from 1; -1 is the end"] = None,
        encoding: str | None = None,
        sandbox_permissions: Escalation = None,
        justification: str = "",
    ) -> ToolResult:
        """View a file (as `N: line` rows) or a folder, create a file from file_text, replace
        old_str (exact, and unique) with new_str, or insert new_str. View before you change."""
        if command != "view":
            return await (await plan(call.arguments)).apply(fs)
        if (found := await fs.stat(path)) and found.kind == "folder":
            return ToolResult.of(await _listing(fs, await fs.resolve(path)))
        first, last, *rest = [*view_range, -1][: max(len(view_range), 2)] if view_range else (1, -1)
        if rest or first < 1 or (last != -1 and last < first):
            raise ToolError("view_range is [first, last], from 1, with -1 for the last line.")
        count = MAX_LINES if last == -1 else last - first + 1
        return await read_page(fs, path, first, count, encoding, "view_range=[{}, -1]")


async def _listing(fs: FileSystem, folder: str) -> str:
    """Two levels, without hidden entries."""
    rows: list[str] = []

    async def add(prefix: str, deeper: bool) -> None:
        for name, kind in (await fs.list(f"{folder}/{prefix}")).items():
            if not name.startswith(".") and len(rows) <= _MAX_ENTRIES:
                rows.append(row := f"{prefix}{name}{'/' if kind == 'folder' else ''}")
                skipped = name in ("node_modules", "__pycache__") or fs.hides(f"{folder}/{name}")
                if deeper and kind == "folder" and not skipped:
                    await add(row, False)

    await add("", True)
    more = [f"[Only the first {_MAX_ENTRIES} entries are shown.]"] * (len(rows) > _MAX_ENTRIES)
    return "\n".join([*rows[:_MAX_ENTRIES], *more]) or "(The folder is empty.)"
