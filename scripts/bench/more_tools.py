"""Times run_code, the web tools, terminals, the other shells, lsp and a remote world.

Each call passes the whole pipeline. Servers are on loopback. `pwsh` and pyright
are timed if they are on PATH. The remote world is dsh's helper behind a pipe, so its figures
leave out the network; `--remote PATCH` times the world that a patch points at.
"""

import argparse
import asyncio
import json
import os
import shutil
import sys
import tempfile
from asyncio.subprocess import PIPE
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from itertools import count
from pathlib import Path

from aiohttp import web
from world import fill, median, row, timed, use

from dsh.agent import Agent, Agents
from dsh.core import Home, Host, Row, plugin
from dsh.remote import Channel, Remote
from dsh.workplace import Permission, World

FLOOD = "yes 'a line of output, with some fifty bytes in it, so' | head -c {}; echo fin''ished"


@asynccontextmanager
async def mounted(
    top: Path, name: str, patch: object, *rows: Row, permission: Permission | None = None
) -> AsyncGenerator[Agent]:
    (top / name).mkdir()
    if not isinstance(file := patch, Path):
        (file := top / f"{name}.yml").write_text(json.dumps(patch))
    host = Host("base", [file], home=Home(top / "home"), extra_rows=rows)
    try:
        if problems := await host.start():
            raise SystemExit("\n".join(problems))
        yield await host.tree.ctx.require(Agents).create(top / name, permission=permission)
    finally:
        await host.tree.close()


def on(name: str) -> list[object]:
    return [{"id": name, "disabled": False}]


async def code(agent: Agent) -> None:
    Path(agent.cwd, "a").write_text("text\n")
    run = partial(use, agent, "run_code")
    row("run_code: first script", await timed(partial(run, "2", code="1 + 1")))
    row("run_code: 1 + 1", await median(partial(run, "2", code="1 + 1"), 200))
    many = "len(await asyncio.gather(*[read('a') for _ in range(1000)]))"
    row("run_code: 1,000 reads", await median(partial(run, "1000", code=many), 3))
    loop = "sum(n % 7 for n in range(1_000_000))"
    row("run_code: a million steps", await median(partial(run, "2999997", code=loop), 3))


async def the_web(top: Path) -> None:
    paragraph = "<h2>Part</h2><p>Some <b>text</b>, and <a href='/next'>a link</a>.</p>\n"
    hits = [{"url": f"https://site.test/{n}", "highlights": ["word " * 100]} for n in range(8)]

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.path == "/search":
            return web.json_response({"results": hits})
        body = paragraph * (int(request.path[1:]) // len(paragraph))
        return web.Response(text=body, content_type="text/html")

    await (runner := web.ServerRunner(web.Server(answer))).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    os.environ["EXA_API_KEY"] = "not-a-key"
    patch = [
        {"id": "tool-web", "config": {"allow": ["127.0.0.1"], "search_provider": "exa"}},
        {"id": "web-search-exa", "config": {"base_url": url}},
    ]
    async with mounted(top, "web", patch) as agent:
        for size, runs in ((20_000, 50), (4_000_000, 2)):
            fetch = partial(use, agent, "web_fetch", "## Part", url=f"{url}/{size}")
            row(f"web_fetch: {size:,} bytes of HTML", await median(fetch, runs))
        for queries in (["a"], list("abcd")):
            search = partial(use, agent, "web_search", "site.test/7", queries=queries)
            row(f"web_search: {len(queries)} at once", await median(search, 50))
    await runner.cleanup()


async def terminal(agent: Agent) -> None:
    row("terminal_open", await timed(partial(use, agent, "terminal_open", "prompt", name="t")))
    send = partial(use, agent, "terminal_send", sessionId="t")
    row("terminal_send: echo", await median(partial(send, "\n3\n", text="echo $((1+2))"), 50))
    flood = partial(send, "finished", text=FLOOD.format(20_000_000))
    row("terminal_send: 20 MB of output", await timed(flood))
    read = partial(use, agent, "terminal_read", "finished", sessionId="t")
    row("terminal_read: 100 of 10,000 lines", await median(read, 50))


async def shell(agent: Agent, name: str) -> None:
    echo = partial(use, agent, "bash", "3", command="echo $((1+2))")
    row(f"{name}: echo", await median(echo, 100))
    flood = partial(use, agent, "bash", "finished", command=FLOOD.format(200_000_000))
    row(f"{name}: 200 MB of output", await timed(flood))


async def pwsh(agent: Agent) -> None:
    row("pwsh: 1 + 2", await median(partial(use, agent, "pwsh", "3", command="1 + 2"), 3))
    row("pwsh: 100,000 lines", await timed(partial(use, agent, "pwsh", "100000", command="1..1e5")))


async def lsp(agent: Agent, files: int) -> None:
    fill(Path(agent.cwd), files)
    Path(agent.cwd, "a.py").write_text("from p0.m0.f1 import function_1\nfunction_1(name_0)\n")
    await asyncio.sleep(1)  # or the files would count as just changed
    where = {"file_path": "a.py", "line": 2, "symbol": "function_1"}
    ask = partial(use, agent, "lsp", "f1.py", operation="goToDefinition", **where)
    row(f"lsp, {files:,} files: first call", await timed(ask))
    row("  goToDefinition", await median(ask, 10))
    row("  findReferences", await median(partial(ask, operation="findReferences"), 3))
    await use(agent, "read", "name_0", file_path="a.py")
    numbers = count()

    async def edit() -> None:
        old, new = f"name_{(number := next(numbers))}", f"name_{number + 1}"
        await use(agent, "edit", "New problems", file_path="a.py", old_string=old, new_string=new)

    row("  edit, with diagnostics", await median(edit, 5))


class Pipe:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin
        assert process.stdout
        self._process, self._input, self._output = process, process.stdin, process.stdout

    async def read(self) -> bytes:
        return await self._output.read(1 << 20)

    async def write(self, data: bytes) -> None:
        self._input.write(data)
        await self._input.drain()

    async def close(self) -> str:
        self._input.close()
        await self._process.wait()
        return ""


@plugin
async def piped() -> AsyncIterator[Remote]:
    async def run(command: str) -> Channel:
        return Pipe(await asyncio.create_subprocess_shell(command, stdin=PIPE, stdout=PIPE))

    async with Remote(World("a pipe"), run, workspace=None, env={}, python=sys.executable) as it:
        yield it


async def remote(agent: Agent) -> None:
    for name, lines, runs in (("2 KiB", 32, 100), ("8 MiB", 131_072, 2)):
        path, text = f"dsh-bench-{lines}", f"{'x' * 63}\n" * lines
        write = partial(use, agent, "write", path, file_path=path, content=text)
        row(f"remote write: {name}", await median(write, runs))
        read = partial(use, agent, "read", f"{lines}: x", file_path=path, offset=lines - 31)
        row(f"remote read: the last 32 lines of {name}", await median(read, runs))
    row("remote grep", await median(partial(use, agent, "grep", "No match", pattern="y{9}"), 10))
    await shell(agent, "remote bash")
    await use(agent, "bash", "", command="rm dsh-bench-32 dsh-bench-131072")


async def main(top: Path, far: Path | None) -> None:
    os.environ["XDG_CACHE_HOME"] = str(top / "cache")
    async with mounted(top, "code", [], Row("tool-code", "tool-code")) as agent:
        await code(agent)
    await the_web(top)
    async with mounted(top, "terminal", on("tool-terminal")) as agent:
        await terminal(agent)
    async with mounted(top, "bash", on("tool-bash-persistent")) as agent:
        await shell(agent, "persistent bash")
    if shutil.which("pwsh"):
        async with mounted(top, "pwsh", on("tool-pwsh")) as agent:
            await pwsh(agent)
    if server := next(filter(shutil.which, ("basedpyright-langserver", "pyright-langserver")), ""):
        print(f"With {server}:")
        for files in (50, 10_000):
            async with mounted(top, f"lsp{files}", on("tool-lsp")) as agent:
                await lsp(agent, files)
    patch = far or [{"id": f"{it}-local", "name": f"{it}-remote"} for it in ("fs", "subprocess")]
    rows = [] if far else [Row("piped", piped)]
    async with mounted(top, "remote", patch, *rows, permission="danger-full-access") as agent:
        await remote(agent)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--remote", type=Path, metavar="PATCH")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch).resolve(), options.remote))
