"""Turns ripgrep's output into a short, ordered answer, in bounded memory."""

import re
from contextlib import aclosing

from dsh.fs import UNDECODED, FileSystem, decode
from dsh.subprocess import Subprocess

from ._ripgrep import Search

MAX_PATHS, MAX_MATCHES, MAX_LINE = 100, 250, 2000
_MATCH = re.compile(rb'[^\n\0]*binary file[^\n\0]*"\\0" byte[^\n]*\n|(\./[^\0]*)\0(\d+):([^\n]*)\n')


async def find_files(fs: FileSystem, subprocess: Subprocess, pattern: str, path: str) -> str:
    search = await Search.of(fs, path, pattern)
    first: list[tuple[bytes, str]] = []
    total, rest = 0, b""
    async with aclosing(search.run(subprocess, "--files")) as output:
        async for data in output:
            *found, rest = (rest + data).split(b"\0")
            if matches := search.filter:
                found = [it for it in found if matches(it[2:].decode(errors="surrogateescape"))]
            total += len(found)
            if len(first) == MAX_PATHS:
                last = first[-1][0]
                found = [it for it in found if it < last]
            added = 0
            for it in sorted(found):
                if (shown := search.shown(it)) is None:
                    total -= 1
                    continue
                first.append((it, shown))
                if (added := added + 1) == MAX_PATHS:
                    break
            first = sorted(first)[:MAX_PATHS]
    rows = [shown for _, shown in first]
    if total > len(rows):
        rows.append(f"[The first {len(rows)} of {total} files. Narrow the pattern or path.]")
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
                elif shown := search.shown(match[1]):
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
