"""Plans a change to a file, so that it can be shown before it is made."""

import difflib
import re
from typing import NamedTuple

from dsh.fs import FileError, FileSystem, inside
from dsh.tools import ToolError, ToolResult

from ._document import NEWLINE, Document, Splice
from ._reading import explained
from ._seen import version

MAX_EDIT = 32 << 20
_MAX_DIFF, _MAX_COMPARED = 100_000, 4000  # characters kept; lines that are matched up
_CONTEXT = 3


class Change(NamedTuple):
    path: str
    real: str
    data: bytes
    diff: str
    summary: str

    async def apply(self, fs: FileSystem) -> ToolResult:
        await fs.write(self.real, self.data)
        seen = {self.real: await version(fs, self.real, self.data)}
        return ToolResult.of(
            self.summary, meta={"path": self.real, "diff": self.diff, "seen": seen}
        )


async def plan_write(fs: FileSystem, path: str, content: str, encoding: str | None) -> Change:
    if path.endswith("/"):
        raise ToolError(f"{path} names a folder. Name a file in it.")
    if await fs.stat(path) is None:
        document = Document(path, b"", encoding)
        return await _change(fs, document, [(0, 0, content)], f"Created {path}.", new=True)
    document = await _load(fs, path, encoding)
    end = len(document.text)
    splice = (0, end, document.fit(content.removeprefix("\ufeff"), 0, end))
    return await _change(fs, document, [splice], f"Replaced {path}.")


async def plan_edit(
    fs: FileSystem, path: str, old: str, new: str, every: bool | None, encoding: str | None
) -> Change:
    """`every` is None for a tool that has no way to replace all matches."""
    if not old:
        raise ToolError("the text to replace is empty. Give some of the file's text.")
    if old == new:
        raise ToolError("the old and the new text are the same, so nothing would change.")
    document = await _load(fs, path, encoding)
    text = document.text
    pattern = re.escape(old) if "\r" in old else NEWLINE.join(map(re.escape, old.split("\n")))
    finder = re.compile(pattern)
    if not (spans := [match.span() for match in finder.finditer(text)]):
        from ._hints import why_not_found

        raise ToolError(f"the text to replace is not in {path}.{why_not_found(document, old)}")
    if len(spans) == 1 and not every and (overlap := finder.search(text, spans[0][0] + 1)):
        spans.append(overlap.span())
    if len(spans) > 1 and not every:
        lines = ", ".join(str(_line_at(text, start)) for start, _ in spans[:10])
        raise ToolError(
            f"the text to replace occurs {len(spans)} times in {path} (lines {lines}). Include "
            f"more of what is around it{'' if every is None else ', or set replace_all'}."
        )
    literal = "\r" in old
    splices = [(a, b, new if literal else document.fit(new, a, b)) for a, b in spans]
    where = f"in {len(spans)} places" if spans[1:] else f"at line {_line_at(text, spans[0][0])}"
    return await _change(fs, document, splices, f"Edited {path} {where}.")


async def plan_insert(
    fs: FileSystem, path: str, after: int, new: str, encoding: str | None
) -> Change:
    document = await _load(fs, path, encoding)
    starts = [0, *(match.end() for match in re.finditer(NEWLINE, document.text))]
    unended = starts[-1] < len(document.text)
    if not 0 <= after <= (count := len(starts) - 1 + unended):
        raise ToolError(f"insert_line must be from 0 to {count}, the number of lines in {path}.")
    at, new = [*starts, len(document.text)][after], new.removesuffix("\n")
    new = f"\n{new}" if unended and after == count else f"{new}\n"
    splice = (at, at, document.fit(new, at, at))
    return await _change(fs, document, [splice], f"Inserted into {path} after line {after}.")


async def _load(fs: FileSystem, path: str, encoding: str | None) -> Document:
    try:
        data = await fs.read(path, 0, MAX_EDIT + 1)
    except FileError as error:
        raise await explained(fs, await fs.resolve(path), error) from None
    if len(data) > MAX_EDIT:
        raise ToolError(f"{path} is over {MAX_EDIT >> 20} MiB. Change it with a command.")
    return Document(path, data, encoding)


def _line_at(text: str, position: int) -> int:
    return text.count("\n" if "\n" in text else "\r", 0, position) + 1


async def _change(
    fs: FileSystem, document: Document, splices: list[Splice], summary: str, new: bool = False
) -> Change:
    data, text = document.spliced(splices)
    real = await fs.resolve(document.path)
    name = real[len(fs.workspace) :] if inside(real, fs.workspace) else real
    header = f"--- {'/dev/null' if new else 'a' + name}\n+++ b{name}\n"
    return Change(document.path, real, data, header + _hunks(document.text, text), summary)


def _hunks(before: str, after: str) -> str:
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", it) for it in (before, after))
    # difflib is quadratic at worst, so it gets only the part that differs, if that is short.
    same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    head = min(len(old), len(new)) if same is None else same
    tail = 0
    while tail < min(len(old), len(new)) - head and old[~tail] == new[~tail]:
        tail += 1
    skip, drop = max(head - _CONTEXT, 0), max(tail - _CONTEXT, 0)
    old, new = old[skip : len(old) - drop], new[skip : len(new) - drop]
    whole = max(len(old), len(new)) <= _MAX_COMPARED
    rows: list[str] = []
    for row in list(difflib.unified_diff(old[:_MAX_COMPARED], new[:_MAX_COMPARED]))[2:]:
        if row.startswith("@@"):
            row = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skip), row)
        rows.append(row if row.endswith("\n") else f"{row}\n\\ No newline at end of file\n")
    text = "".join(rows)
    if len(text) > _MAX_DIFF or not whole:
        text = f"{text[:_MAX_DIFF].rpartition(chr(10))[0]}\n\\ The rest of the diff is left out\n"
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
