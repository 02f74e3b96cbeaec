"""The lines of a unified diff, each with what it is and where it lies."""

import re
from typing import Literal, NamedTuple

_HUNK = re.compile(r"@@ -(\d{1,12})(?:,(\d{1,12}))? \+(\d{1,12})(?:,(\d{1,12}))? @@")
_Kind = Literal["file", "hunk", "add", "del", "same", "note"]
_KINDS: dict[str, _Kind] = {"+": "add", "-": "del", " ": "same", "": "same"}


class DiffRow(NamedTuple):
    kind: _Kind
    line: str  # with its sign
    old: int | None = None  # its number on each side that has it, if a hunk's header tells
    new: int | None = None


def diff_rows(diff: str) -> list[DiffRow]:
    lines = diff.replace("\r\n", "\n").removesuffix("\n").split("\n")
    rows: list[DiffRow] = []
    old = new = old_end = new_end = names_end = 0
    numbered = False
    for at, line in enumerate(lines):
        # Within a hunk, `--- x` is the removal of `-- x`.
        within = old < old_end or new < new_end
        if not within and [it[:4] for it in lines[at : at + 2]] == ["--- ", "+++ "]:
            names_end = at + 2
        if at < names_end:
            rows.append(DiffRow("file", line))
        elif hunk := _HUNK.match(line):
            old, new, numbered = int(hunk[1]), int(hunk[3]), True
            old_end, new_end = old + int(hunk[2] or 1), new + int(hunk[4] or 1)
            rows.append(DiffRow("hunk", line))
        elif (kind := _KINDS.get(line[:1], "note")) == "note" or not numbered:
            rows.append(DiffRow(kind, line))
        else:
            left, right = kind != "add", kind != "del"
            rows.append(DiffRow(kind, line, old if left else None, new if right else None))
            old, new = old + left, new + right
    return rows
