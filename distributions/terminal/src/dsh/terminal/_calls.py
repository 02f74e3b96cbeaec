"""How a tool call looks, while it runs and afterwards."""

from collections.abc import Iterator
from itertools import islice

from rich.cells import cell_len

from dsh.screen import ToolSummary, as_displayed, duration

from ._diff import diff_lines
from ._lines import DOT, Line, Part, clean, row, span, wrap

_DIFF_LINES = 60
_OUTPUT_LINES = {"running": 5, "done": 3, "failed": 8}
_BAR = ("  │ ", "dim")
# Colours and the like would only be noise as escapes. What this misses is escaped as usual.


def running(call: ToolSummary, output: str, seconds: float, mark: Part, width: int) -> list[Line]:
    note = (duration(seconds) if seconds >= 2 else "", "dim")
    return [_heading(call, mark, note, width), *_last(_output(output), "running", width)]


def finished(call: ToolSummary, width: int, *, with_diff: bool = True) -> Iterator[Line]:
    failed = call.state == "failed"
    mark = ("✗", "red") if failed else ("●", "green")
    output = _output(call.output[-20_000:]) if call.kind == "execute" else []
    if output[-1:] == [f"[{call.outcome}]"]:
        output.pop()
    if failed and (call.output.startswith("Error: ") or cell_len(call.outcome) > 30):
        yield _heading(call, mark, ("", ""), width)
        yield from wrap((call.outcome, "red"), width=width, first=_BAR, rest=_BAR)
        output = output[call.output.startswith("Error: ") :]
    else:
        repeats = output == [call.outcome] and call.outcome != "(no output)"
        note = "" if repeats else call.outcome
        yield _heading(call, mark, (note, "red" if failed else "dim"), width)
        output = [] if output == [note] else output
    if len(output) > _OUTPUT_LINES[call.state]:
        yield row(_BAR, ("… ctrl+o shows the rest", "dim italic"), width=width)
    yield from _last(output, call.state, width)
    if call.diff and with_diff:
        lines = diff_lines(call.diff, width)
        yield from islice(lines, _DIFF_LINES)
        if next(lines, None):
            yield row(("  … ctrl+o shows the rest", "dim italic"), width=width)


def unfolded(call: ToolSummary, width: int) -> Iterator[Line]:
    yield from wrap((call.name, "bold"), " ", call.title, width=width, first=("▾ ", "dim"))
    if call.diff:
        yield from diff_lines(call.diff, width)
    else:
        yield from map(row, _output(call.output))


def _heading(call: ToolSummary, mark: Part, note: tuple[str, str], width: int) -> Line:
    start = (mark, " ", (call.name, "bold"), call.title and " ", call.title)
    room = min(max(width - span(row(*start)), width // 3), 50)
    end = row(DOT, note, width=room) if note[0] else []
    return [*row(*start, width=width - span(end)), *end]


def _output(text: str) -> list[str]:
    text = as_displayed(text).rstrip()
    return [clean(line) for line in text.split("\n")] if text else []


def _last(lines: list[str], state: str, width: int) -> list[Line]:
    return [row(_BAR, (it[:1000], "dim"), width=width) for it in lines[-_OUTPUT_LINES[state] :]]
