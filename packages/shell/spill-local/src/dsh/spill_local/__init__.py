"""Oversized output goes to `$DSH_HOME/spill/SESSION/`, and stays as long as that session's log."""

import asyncio
import os
from typing import BinaryIO

import attrs

from dsh.core import Context, DshError, Home, Next, bounded, plugin
from dsh.fs import FileSystem
from dsh.llm import Text
from dsh.session import session_deleted
from dsh.spill import Capture, Spills
from dsh.tools import ToolCall, ToolResult, tools_post_execute

MAX_FILE = 64 << 20


class _File:
    """A full disk must not fail the command whose output this is."""

    def __init__(self, ctx: Context, home: Home, session_id: str) -> None:
        self.size = 0
        self._ctx = ctx
        self._file: BinaryIO | None = None
        self._fault: str | None = None
        try:
            self._path = home.folder("spill", session_id) / f"{os.urandom(4).hex()}.txt"
            self._file = self._path.open("xb", buffering=0)
        except (OSError, DshError) as error:
            self._fault = str(error)

    def write(self, data: bytes) -> None:
        if self._file and not self._fault and self.size < MAX_FILE:
            try:
                self.size += self._file.write(data[: MAX_FILE - self.size])
            except OSError as error:
                self._fault = str(error)

    async def close(self) -> str:
        if self._file:
            self._file.close()
        if not self.size:
            raise DshError(self._fault)
        fs = self._ctx.get(FileSystem)
        return await fs.adopt(self._path) if fs else str(self._path)


class LocalSpills:
    def __init__(self, ctx: Context, home: Home) -> None:
        self._ctx = ctx
        self._home = home

    def open(self, session_id: str) -> _File:
        return _File(self._ctx, self._home, session_id)


@plugin
def spill_local(ctx: Context, home: Home) -> Spills:
    """Keeps oversized output in files beside the session logs."""

    @ctx.on(session_deleted)
    async def remove(session_id: str) -> None:
        import shutil

        if session_id.strip(".") and os.path.basename(session_id) == session_id:
            await asyncio.to_thread(shutil.rmtree, home.path / "spill" / session_id, True)

    return LocalSpills(ctx, home)


@attrs.frozen
class Config:
    max_bytes: int = bounded(50_000, at_least=2000)


@plugin
def spill_policy(ctx: Context, config: Config) -> None:
    """Cuts any tool's oversized result down to its head, its tail and the path of the whole."""

    @ctx.on(tools_post_execute, priority=-100)
    async def spill(
        next: Next[ToolResult, ToolResult], result: ToolResult, call: ToolCall
    ) -> ToolResult:
        # A page of a file has its own limit, and spilling it would only make another file to read.
        paged = result.meta is not None and "seen" in result.meta
        if paged or len(text := result.text) * 4 <= config.max_bytes:
            return await next(result)
        if len(data := text.encode(errors="replace")) <= config.max_bytes:
            return await next(result)
        capture = Capture(call.agent.ctx.get(Spills), call.agent.id, config.max_bytes - 1000)
        capture.write(data)
        others = (part for part in result.content if not isinstance(part, Text))
        content = (Text(await capture.take()), *others)
        return await next(ToolResult(content, result.is_error, result.meta))
