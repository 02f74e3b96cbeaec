"""A server's answers, as text for the model."""

from collections import Counter
from typing import Any, cast

import msgspec

from dsh.fs import FileError, FileSystem, inside
from dsh.llm import Json

from ._positions import Range, from_server, path_of, split_lines
from ._server import Diagnostic, read_source

MAX_LOCATIONS, MAX_DIAGNOSTICS = 100, 10
_MAX_HOVER = 8000
_LEVELS = {1: "error", 2: "warning"}


class _Location(msgspec.Struct, rename="camel"):
    """A Location or a LocationLink."""

    uri: str = ""
    range: Range | None = None
    target_uri: str = ""
    target_selection_range: Range | None = None


async def locations(fs: FileSystem, answer: Any) -> str:
    found = msgspec.convert([answer] if isinstance(answer, dict) else answer or [], list[_Location])
    places = sorted(
        {
            (path_of(it.uri or it.target_uri), span.start)
            for it in found
            if (span := it.range or it.target_selection_range)
        }
    )
    rows: list[str] = []
    sources: dict[str, list[str]] = {}
    for path, start in places[:MAX_LOCATIONS]:
        if path not in sources:
            try:
                sources[path] = split_lines(await read_source(fs, path))
            except FileError:
                sources[path] = []
        where, line = from_server(sources[path], start)
        name = path[len(fs.workspace) + 1 :] if inside(path, fs.workspace) else path
        rows.append(f"{name}:{where}: {line.strip()[:200]}".rstrip())
    if len(places) > MAX_LOCATIONS:
        rows.append(f"[The first {MAX_LOCATIONS} of {len(places)}.]")
    return "\n".join(rows)


def hover(answer: Json | None) -> str:
    contents: Any = answer.get("contents", "") if answer else ""
    parts = cast(list[Any], contents) if isinstance(contents, list) else [contents]
    return "\n\n".join(it if isinstance(it, str) else it["value"] for it in parts)[:_MAX_HOVER]


def new_problems(before: list[Diagnostic], after: list[Diagnostic], text: str) -> list[str]:
    """Compared by message, since an edit moves the lines of the old ones."""
    old, lines = Counter(it.message for it in before), split_lines(text)
    unmoved = {(it.message, it.range) for it in before}
    fresh: list[Diagnostic] = []
    for problem in sorted(after, key=lambda it: (it.message, it.range) not in unmoved):
        old[problem.message] -= 1
        if old[problem.message] < 0 and (problem.severity or 1) in _LEVELS:
            fresh.append(problem)
    fresh.sort(key=lambda it: (it.severity or 1, it.range.start))
    rows = [
        f"{from_server(lines, it.range.start)[0]}: {_LEVELS[it.severity or 1]}: "
        + " ".join(it.message.split())[:400]
        for it in fresh[:MAX_DIAGNOSTICS]
    ]
    return rows + [f"[and {len(fresh) - len(rows)} more]"] * (len(fresh) > len(rows))
