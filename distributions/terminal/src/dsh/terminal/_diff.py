"""A unified diff, with line numbers and the changed part of a line marked."""

import re
from collections.abc import Iterator

from ._lines import Line, Part, row, wrap

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_COLOURS = {"+": "green", "-": "red"}


def diff_lines(diff: str, width: int) -> Iterator[Line]:
    lines = diff.replace("\r\n", "\n").removesuffix("\n").split("\n")
    if lines[0].startswith("--- ") and lines[1:2] and lines[1].startswith("+++ "):
        del lines[:2]
    hunks = [it for it in map(_HUNK.match, lines) if it]
    last = max((int(it[n]) + int(it[n + 1] or 1) for it in hunks for n in (1, 3)), default=0)
    digits = len(str(last))
    old = new = 0
    for at, line in enumerate(lines):
        if hunk := _HUNK.match(line):
            if at:
                yield row((f"  {'⋮':>{digits}}", "dim"))
            old, new = int(hunk[1]), int(hunk[3])
        elif hunks and (sign := line[:1] or " ") in "+- ":
            colour = _COLOURS.get(sign, "dim")
            gutter = f"  {old if sign == '-' else new:>{digits}} {sign} "
            parts = _marked(line[1:], _counterpart(lines, at), colour)
            yield from wrap(*parts, width=width, first=(gutter, colour))
            old, new = old + (sign != "+"), new + (sign != "-")
        else:
            yield from wrap((line, _COLOURS.get(line[:1], "dim")), width=width, first="  ")


def _counterpart(lines: list[str], at: int) -> str:
    """What a line replaces or is replaced by, if it is one for one."""
    start = at - lines[at].startswith("+")
    signs = "".join(
        lines[it][:1] or " " if 0 <= it < len(lines) else " " for it in range(start - 1, start + 3)
    )
    alone = signs[1:3] == "-+" and signs[0] != "-" and signs[3] != "+"
    return lines[2 * start + 1 - at][1:] if alone else ""


def _marked(text: str, other: str, colour: str) -> list[Part]:
    head = _shared(text, other)
    end = len(text) - _shared(text[head:][::-1], other[head:][::-1])
    if end - head > len(text.strip()) * 0.7:
        return [(text, colour)]
    return [(text[:head], colour), (text[head:end], f"reverse {colour}"), (text[end:], colour)]


def _shared(one: str, other: str) -> int:
    """The length of their common start."""
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
