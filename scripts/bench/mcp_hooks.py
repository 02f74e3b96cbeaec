"""Times MCP calls and hooks through the whole pipeline, and what both cost when unused."""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from more_tools import mounted
from world import bare, median, row, timed, use

from dsh.agent import Agent, begin_step

SERVER = Path(__file__).parents[2] / "tests/packages/protocols/mcp_server.py"
IMPORT = """
import time, dsh.agent, dsh.commands
began = time.process_time()
import dsh.{}
print((time.process_time() - began) * 1000)
"""


def unused() -> None:
    for module in ("mcp_client", "hooks"):
        command = [sys.executable, "-c", IMPORT.format(module)]
        took = statistics.median(float(subprocess.check_output(command)) for _ in range(7))
        row(f"unused: import dsh.{module}", took, "CPU")


async def step(agent: Agent) -> None:
    await begin_step(agent)


async def servers(top: Path, extra: int) -> None:
    server = {"command": sys.executable, "args": [str(SERVER), str(top / "pids"), str(extra)]}
    (file := top / "home/mcp.json").write_text(json.dumps({"mcpServers": {"s": server}}))
    began = time.perf_counter()
    async with mounted(top, f"mcp{extra}", [{"id": "mcp", "config": {"wait": 60}}]) as agent:
        await step(agent)
        note = "" if extra else "with the SDK's import"
        row(f"{extra + 7} tools: start to first step", (time.perf_counter() - began) * 1000, note)
        row("  a step's start", await median(partial(step, agent), 200))
        if extra:
            row("  search", await timed(partial(use, agent, "mcp__load", "echo", query="phrase")))
            await step(agent)
        echo = partial(use, agent, "mcp__s__echo", "hi")
        row("  a call", await median(partial(echo, text="hi"), 200))
        row("  a call of 1 MB each way", await median(partial(echo, text="hi" * 500_000), 10))
    file.unlink()


async def hooks(top: Path) -> None:
    row("bash -c true, alone", await median(partial(bare, str(top), "bash", "-c", "true"), 50))
    for name, matcher in (("no match", "Bash"), ("one hook", "Read")):
        group = {"matcher": matcher, "hooks": [{"command": "true"}]}
        (top / "home/hooks.json").write_text(json.dumps({"hooks": {"PreToolUse": [group]}}))
        async with mounted(top, name, []) as agent:
            Path(agent.cwd, "a").write_text("text\n")
            await step(agent)
            read = partial(use, agent, "read", "text", file_path="a")
            row(f"read, {name}", await median(read, 100))


async def main() -> None:
    unused()
    with tempfile.TemporaryDirectory() as scratch:
        (top := Path(scratch).resolve()).joinpath("home").mkdir()
        for extra in (0, 2000):
            await servers(top, extra)
        await hooks(top)


if __name__ == "__main__":
    asyncio.run(main())
