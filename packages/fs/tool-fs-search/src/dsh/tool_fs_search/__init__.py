"""The glob and grep tools."""

from typing import Annotated

from dsh.core import Context, plugin
from dsh.fs import FileSystem
from dsh.subprocess import Subprocess
from dsh.tools import Tools

TIMEOUT = 30.0


@plugin
def tool_fs_search(ctx: Context, tools: Tools, fs: FileSystem, subprocess: Subprocess) -> None:
    """The glob and grep tools, on ripgrep."""

    @tools.register(ctx, read_only=True, kind="search", timeout=TIMEOUT)
    async def glob(pattern: str, path: str = ".") -> str:
        """Find up to 100 files by a glob such as src/**/*.py. One without / matches at any depth.
        Skips git-ignored files, unless `path` is among them."""
        from ._search import find_files

        return await find_files(fs, subprocess, pattern, path)

    @tools.register(ctx, read_only=True, kind="search", timeout=TIMEOUT)
    async def grep(
        pattern: str,
        path: str = ".",
        include: Annotated[str, "Glob, such as *.{ts,tsx}"] = "",
        encoding: str | None = None,
    ) -> str:
        """Find up to 250 lines by a ripgrep regex. Skips git-ignored files, unless `path` is among
        them."""
        from ._search import find_lines

        return await find_lines(fs, subprocess, pattern, path, include, encoding)
