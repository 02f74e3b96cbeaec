"""Code navigation by language servers. While one runs, an edit's result names what it broke."""

import asyncio
from typing import Annotated, Literal

import msgspec

from dsh.core import Context, DshError, Live, Next, plugin
from dsh.fs import FileSystem
from dsh.llm import Json, Text
from dsh.subprocess import Subprocess
from dsh.tools import ToolCall, ToolError, ToolResult, Tools, tools_execute

from ._answers import hover, locations, new_problems
from ._config import Config
from ._positions import to_server, uri_of
from ._server import Diagnostic, Server, read_source
from ._servers import Servers

Operation = Literal["goToDefinition", "findReferences", "goToImplementation", "hover"]
_METHODS: dict[Operation, str] = {
    "goToDefinition": "definition",
    "findReferences": "references",
    "goToImplementation": "implementation",
    "hover": "hover",
}
_TIMEOUT = 60.0


@plugin
def tool_lsp(
    ctx: Context, tools: Tools, files: Live[FileSystem], processes: Live[Subprocess], config: Config
) -> None:
    """The tool `lsp`, and new diagnostics in the result of an edit."""
    servers = Servers()
    ctx.defer(servers.close, "language servers")

    # It keeps its own limit, which leaves out the time that a person takes to approve.
    @tools.register(ctx, read_only=True, kind="search", timeout=None, title=_title)
    async def lsp(
        call: ToolCall,
        operation: Operation,
        file_path: str,
        line: int,
        character: int | None = None,
        symbol: Annotated[str | None, "its name, in place of character"] = None,
    ) -> str:
        """Ask a language server about the symbol at a position. Both numbers count from 1."""
        fs, subprocess = files.get(call.agent.ctx), processes.get(call.agent.ctx)
        path = await fs.readable(file_path)
        position = to_server(await read_source(fs, path), line, character, symbol)
        server = await servers.start(call, subprocess, config, fs.workspace, path)
        method = _METHODS[operation]
        asked: Json = {"textDocument": {"uri": uri_of(path)}, "position": position}
        if method == "references":
            asked["context"] = {"includeDeclaration": True}
        try:
            async with asyncio.timeout(_TIMEOUT):
                await server.sync(fs, subprocess, path)
                if method in ("references", "implementation"):
                    await server.finish_scan(path)
                answer = await server.ask(f"textDocument/{method}", f"{method}Provider", asked)
        except TimeoutError:
            raise ToolError(f"{server.name} gave no answer in {_TIMEOUT:g} s. Use grep.") from None
        text = hover(answer) if method == "hover" else await locations(fs, answer)
        note = f"\n[{server.name} is still indexing, so there may be more.]" * server.working
        return (text or "Nothing found.") + note

    @ctx.on(tools_execute)
    async def diagnose(next: Next[ToolCall, ToolResult], call: ToolCall) -> ToolResult:
        named = call.arguments.get("file_path") or call.arguments.get("path")
        if call.tool.kind != "edit" or not isinstance(named, str) or not config.diagnostics_wait:
            return await next(call)
        fs, subprocess = files.get(call.agent.ctx), processes.get(call.agent.ctx)
        if (server := servers.running(call, subprocess.world, named)) is None:
            return await next(call)
        path = await fs.resolve(named)
        before = await _check(server, fs, subprocess, path, config.diagnostics_wait)
        result = await next(call)
        if result.is_error or before is None:
            return result
        after = await _check(server, fs, None, path, config.diagnostics_wait)
        if after and (rows := new_problems(before[0], *after)):
            heading = f"\n\nNew problems in {named}, from {server.name}:"
            note = Text("\n".join([heading, *rows]))
            return msgspec.structs.replace(result, content=(*result.content, note))
        return result


async def _check(
    server: Server, fs: FileSystem, subprocess: Subprocess | None, path: str, seconds: float
) -> tuple[list[Diagnostic], str] | None:
    """A file's problems and text; or None, as a slow or broken server must not fail an edit."""
    try:
        async with asyncio.timeout(seconds):
            if await fs.stat(path) is None:
                return [], ""
            text = await server.sync(fs, subprocess, path)
            return await server.diagnostics(path), text
    except (DshError, TimeoutError, msgspec.ValidationError):
        return None


def _title(given: Json) -> str:
    return f"{given['operation']} {given['file_path']}:{given['line']}"
