"""The workspace's file names, for `@`. They come through the seams, so a remote one works too."""

import asyncio
import heapq
import re
from collections import deque
from contextlib import suppress
from itertools import islice

from dsh.agent import Agent
from dsh.core import DshError
from dsh.fs import FileSystem
from dsh.subprocess import Command, Subprocess
from dsh.workplace import working_in

MAX_FILES = 100_000
_MAX_FOLDERS = 3000
_SKIPPED = ("node_modules", "__pycache__", "venv", "target")
# A repository's config may name a program as its monitor.
_GIT = ("git", "-c", "core.fsmonitor=false", "ls-files", "-z", "-co", "--exclude-standard")


async def list_files(agent: Agent) -> list[str]:
    """Files and folders, which end with a slash. In a repository, without the ignored."""
    found: list[str] = []
    with working_in(agent.workplace):
        with suppress(DshError, TimeoutError):
            async with asyncio.timeout(5):
                listed = await agent.ctx.require(Subprocess).run(Command(_GIT))
            found = listed.stdout.decode(errors="replace").split("\0")[:-1]
        if not found and (fs := agent.ctx.get(FileSystem)):
            found = await _walk(fs)
    found = found[:MAX_FILES]
    parents = {path.rpartition("/")[0] for path in found}
    folders = {
        it[: slash.end()]
        for parent in parents
        if parent
        for it in [f"{parent}/"]
        for slash in re.finditer("/", it)
    }
    return sorted({*found, *folders}, key=len)


async def _walk(fs: FileSystem) -> list[str]:
    found: list[str] = []
    waiting = deque([""])
    for _ in range(_MAX_FOLDERS):
        if not waiting:
            break
        folder = waiting.popleft()
        with suppress(DshError):
            for name, kind in (await fs.list(folder or ".")).items():
                if kind != "folder":
                    found.append(folder + name)
                elif not name.startswith(".") and name not in _SKIPPED:
                    waiting.append(f"{folder}{name}/")
        await asyncio.sleep(0)
    return found


def matching(paths: list[str], query: str, limit: int) -> list[str]:
    """Best first: the start of a path or a name, then any part, then the letters in order."""
    query = query.lower().removeprefix("./")

    def rank(path: str) -> tuple[bool, int, bool]:
        lower = path.lower()
        starts = lower.startswith(query) or lower.rstrip("/").rpartition("/")[2].startswith(query)
        return not starts, path.rstrip("/").count("/"), path.startswith(".")

    parts = (it for it in paths if query in it.lower() and not (it.endswith("/") and it == query))
    if best := heapq.nsmallest(limit, islice(parts, 2000), key=rank):
        return best
    letters = "".join(f"[^{it}]*+{it}" for it in map(re.escape, query))
    return list(islice(filter(re.compile(letters, re.IGNORECASE).match, paths), limit))
