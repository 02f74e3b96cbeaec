"""A unified diff, with line numbers and the changed part of a line marked."""

from collections.abc import Iterator

from dsh.screen import diff_rows

from ._lines import Line, Part, row, wrap

_COLOURS = {"add": "green", "del": "red"}


def diff_lines(diff: str, width: int) -> Iterator[Line]:
    rows = diff_rows(diff)
    if rows[0].kind == "file":
        del rows[:2]
    lines = [it.line for it in rows]
    digits = len(str(max((it.new or it.old or 0 for it in rows), default=0)))
    for at, (kind, line, old, new) in enumerate(rows):
        colour = _COLOURS.get(kind, "dim")
        if kind == "hunk":
            if at:
                yield row((f"  {'⋮':>{digits}}", "dim"))
        elif number := new or old:
            gutter = f"  {number:>{digits}} {line[:1] or ' '} "
            parts = _marked(line[1:], _counterpart(lines, at), colour)
            yield from wrap(*parts, width=width, first=(gutter, colour))
        else:
            yield from wrap((line, colour), width=width, first="  ")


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
