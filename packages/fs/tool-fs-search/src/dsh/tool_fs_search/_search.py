"""Turns ripgrep's output into a short, ordered answer, in bounded memory."""

import heapq
import re
from contextlib import aclosing

from dsh.fs import UNDECODED, FileSystem, decode
from dsh.subprocess import Subprocess

from ._ripgrep import Search

MAX_PATHS, MAX_MATCHES, MAX_LINE = 100, 250, 2000
_BATCH = 1 << 17
_MATCH = re.compile(rb'[^\n\0]*binary file[^\n\0]*"\\0" byte[^\n]*\n|(\./[^\0]*)\0(\d+):([^\n]*)\n')


class _FirstPaths:
    """Counts paths, and keeps those that sort first."""

    def __init__(self, search: Search) -> None:
        self.total = 0
        self.kept: list[tuple[bytes, str]] = []
        self._search = search

    def add(self, found: list[bytes]) -> None:
        found = self._search.selected(found)
        self.total += len(found)
        if len(self.kept) == MAX_PATHS:
            last = self.kept[-1][0]
            found = [it for it in found if it < last]
        fresh: list[tuple[bytes, str]] = []
        heapq.heapify(found)
        while found and len(fresh) < MAX_PATHS:
            if shown := self._search.shown(path := heapq.heappop(found)):
                fresh.append((path, shown))
            else:
                self.total -= 1
        self.kept = sorted(self.kept + fresh)[:MAX_PATHS]


async def find_files(fs: FileSystem, subprocess: Subprocess, pattern: str, path: str) -> str:
    search = await Search.of(fs, path, pattern)
    paths, batch = _FirstPaths(search), bytearray()
    async with aclosing(search.run(subprocess, "--files")) as output:
        async for data in output:
            batch += data
            if len(batch) > _BATCH:
                *found, rest = bytes(batch).split(b"\0")
                paths.add(found)
                batch[:] = rest
    paths.add(bytes(batch).split(b"\0")[:-1])
    rows = [shown for _, shown in paths.kept]
    if paths.total > len(rows):
        rows.append(f"[The first {len(rows)} of {paths.total} files. Narrow the pattern or path.]")
    return "\n".join(rows) or "No files match."


async def find_lines(
    fs: FileSystem,
    subprocess: Subprocess,
    pattern: str,
    path: str,
    include: str,
    encoding: str | None,
) -> str:
    search = await Search.of(fs, path, include)
    flags = ["--line-number", "--with-filename", "--no-heading", "--color=never", "--crlf"]
    flags += [f"--max-columns={MAX_LINE}", "--max-columns-preview", f"--regexp={pattern}"]
    flags += [f"--encoding={encoding}"] if encoding else []
    found: list[tuple[str, int, bytes]] = []
    rest, binary = b"", False
    async with aclosing(search.run(subprocess, *flags)) as output:
        async for data in output:
            rest, at = rest + data, 0
            while len(found) <= MAX_MATCHES and (match := _MATCH.match(rest, at)):
                at = match.end()
                if match[1] is None:
                    binary = True
                elif search.selected([match[1]]) and (shown := search.shown(match[1])):
                    found.append((shown, int(match[2]), match[3].removesuffix(b"\r")))
            rest = rest[at:]
            if len(found) > MAX_MATCHES:
                break
    rows, last, escaped = list[str](), "", False
    for name, number, line in sorted(found)[:MAX_MATCHES]:
        text, bad = decode(line)
        rows += [name] * (name != last)
        rows.append(f"{number}: {text}")
        last, escaped = name, escaped or bad
    if len(found) > MAX_MATCHES:
        rows.append(f"[Stopped at {MAX_MATCHES} matches. Narrow the pattern, path or include.]")
    if escaped:
        rows.append(f"[{UNDECODED}]")
    return "\n".join(rows) or (
        "It matches in a binary file." if binary and search.is_file else "No matches."
    )
