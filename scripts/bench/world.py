"""Times the file, search and shell tools through the whole pipeline, with the sandbox on.

Needs Linux, git, and about 1.5 GB in the temporary folder. `--files` and `--bytes` scale it down.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from dsh.agent import Agent, Agents
from dsh.core import Home, Host
from dsh.llm import Call
from dsh.tools import Tools

RIPGREP = str(Path(sysconfig.get_path("scripts"), "rg"))


async def use(agent: Agent, tool: str, expected: str, **arguments: object) -> None:
    tools = agent.ctx.require(Tools)
    result = await tools.execute(tools.prepare(agent, Call("c", tool, json.dumps(arguments))))
    if result.is_error or expected not in result.text:
        raise SystemExit(f"{tool} did not do the work: {result.text[-500:]}")


async def timed(work: Callable[[], Awaitable[object]]) -> float:
    start = time.perf_counter()
    await work()
    return (time.perf_counter() - start) * 1000


async def median(work: Callable[[], Awaitable[object]], runs: int) -> float:
    await work()
    return statistics.median([await timed(work) for _ in range(runs)])


async def bare(folder: str, *argv: str) -> None:
    subprocess.run(argv, cwd=folder, capture_output=True, check=True)


def row(name: str, milliseconds: float, note: str = "") -> None:
    print(f"{name:<42}{milliseconds:>10.2f} ms  {note}")


def fill(folder: Path, count: int) -> None:
    for number in range(count):
        file = folder / f"p{number // 1000}" / f"m{number // 50}" / f"f{number}.py"
        if number % 50 == 0:
            file.parent.mkdir(parents=True)
        file.write_text(f"def function_{number}(argument):\n    return argument\n" * 4)


async def small(agent: Agent) -> None:
    Path(agent.cwd, "small").write_text(f"{'x' * 63}\n" * 32)
    read = partial(use, agent, "read", "32: x", file_path="small")
    row("read 2 KiB", await median(read, 1000))
    row("10 such at once", await median(lambda: asyncio.gather(*(read() for _ in range(10))), 100))
    echo = partial(use, agent, "bash", "3", command="echo $((1+2))")
    floor = await median(partial(bare, agent.cwd, "bash", "-c", "echo $((1+2))"), 200)
    row("echo", await median(echo, 200), f"bare bash {floor:.2f} ms")


async def search(agent: Agent, count: int) -> None:
    last = f"function_{count - 1}"
    for tool, pattern, expected, flags in [
        ("grep", last, last, ["-n", last]),
        ("grep", "argument", "Stopped", ["-n", "argument"]),
        ("glob", "**/*.py", f"of {count}", ["--files", "-g", "**/*.py"]),
        ("glob", "f7?.py", "f77.py", ["--files", "-g", "f7?.py"]),
        ("glob", "**/m7/*.py", "f350.py", ["--files", "-g", "**/m7/*.py"]),
    ]:
        ours = partial(use, agent, tool, expected, pattern=pattern)
        theirs = partial(bare, agent.cwd, RIPGREP, *flags, ".")
        pairs = [(await timed(ours), await timed(theirs)) for _ in range(6)][1:]
        took, floor = map(statistics.median, zip(*pairs, strict=True))
        row(f"{tool} {pattern}", took, f"ripgrep {floor:.0f} ms, limit {floor * 1.2 + 10:.0f}")


def memory(field: str) -> float:
    found = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(found[0]) / 1024


async def large(agent: Agent, size: int) -> None:
    line = b"a line of a very large file, with some fifty bytes\n"
    lines = size // len(line) // 10_000 * 10_000
    with Path(agent.cwd, "large").open("wb") as file:
        file.writelines(line * 10_000 for _ in range(lines // 10_000))
    page = partial(use, agent, "read", file_path="large")
    for name, work in {
        "first page": partial(page, "1: a line"),
        "last page": partial(page, f"{lines}: a line", offset=lines - 100),
        "command output": partial(use, agent, "bash", "left out", command="cat large"),
    }.items():
        before = memory("VmRSS")
        took = await timed(work)
        row(
            f"{name} of {size / 1e9:g} GB",
            took,
            f"peak at most +{memory('VmHWM') - before:.1f} MiB",
        )


async def main(top: Path, files: int, size: int) -> None:
    os.environ["XDG_CACHE_HOME"] = str(top / "cache")
    host = Host("base", [], home=Home(top / "home"))
    await host.start()

    async def agent_in(name: str, count: int) -> Agent:
        print(f"In a {name} of {count:,} files:")
        (top / name).mkdir()
        fill(top / name, count)
        return await host.tree.ctx.require(Agents).create(top / name)

    try:
        await small(agent := await agent_in("folder", 0))
        await large(agent, size)
        agent = await agent_in("repository", 5000)
        await bare(agent.cwd, "sh", "-c", "git init -q && git add .")
        await small(agent)
        await search(await agent_in("tree", files), files)
    finally:
        await host.tree.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000, help="at least 1000")
    parser.add_argument("--bytes", type=int, default=1_000_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (inner := Path(scratch, "bench")).mkdir()
        asyncio.run(main(inner, options.files, options.bytes))
