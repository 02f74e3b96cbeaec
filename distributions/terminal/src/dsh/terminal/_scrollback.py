"""What is to be printed for good. It is laid out in slices, so keys are never kept waiting."""

import io
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from dsh.core import explain

from ._lines import Line, Part, row, wrap

Render = Callable[[int], Iterable[Line]]
"""Takes the width."""

CALL = "call"
_LEVELS = {
    "success": ("✓ ", "green"),
    "info": ("• ", "dim"),
    "warning": ("! ", "yellow"),
    "error": ("✗ ", "red"),
}


class Scrollback:
    """Entries are set apart by an empty line, unless they are of one `group`.

    Of calls, only those of a single line stay together.
    """

    def __init__(self) -> None:
        self.changed: Callable[[], object] = lambda: None  # may be called from any thread
        self._queue: deque[tuple[Render, object]] = deque()
        self._current: Iterator[Line] | None = None
        self._group: object = None

    @property
    def busy(self) -> bool:
        return bool(self._queue or self._current)

    def add(self, render: Render, group: object = None) -> None:
        self._queue.append((render, group or object()))
        self.changed()

    def say(self, *parts: Part, first: Part = "", group: object = None) -> None:
        self.add(lambda width: wrap(*parts, width=width, first=first), group)

    def notice(self, text: str, level: str = "info") -> None:
        mark, style = _LEVELS[level]
        self.say((text.strip(), style), first=(mark, style), group="notice")

    def markdown(self, text: str) -> None:
        from ._stream import markdown

        self.add(lambda width: markdown(text, width))

    def follows(self, group: object) -> bool:
        """Whether the last line printed was of that group."""
        return self._group == group

    def take(self, width: int, seconds: float) -> list[Line]:
        lines: list[Line] = []
        deadline = time.perf_counter() + seconds
        while self.busy and time.perf_counter() < deadline:
            self._current = self._current or self._lines(*self._queue.popleft(), width)
            if (line := next(self._current, None)) is None:
                self._current = None
            else:
                lines.append(line)
        return lines

    def _lines(self, render: Render, group: object, width: int) -> Iterator[Line]:
        try:
            count = 0
            for line in render(width):
                if self._group != group and line:
                    yield []
                self._group, count = group, count + 1
                yield line
            if group == CALL and count > 1:
                self._group = None
        except Exception as error:  # one odd text must not end the session
            yield row((f"✗ This could not be shown: {explain(error)}", "red"))


class Captured(io.TextIOBase):
    """Stands in for stdout and stderr, so that what plugins print cannot tear the screen."""

    def __init__(self, scrollback: Scrollback) -> None:
        self._scrollback = scrollback
        self._partial = ""

    def fileno(self) -> int:
        return 2  # for a library that hands its stderr to a child process

    def write(self, text: str, /) -> int:
        whole, newline, self._partial = (self._partial + text).rpartition("\n")
        if newline:
            self._scrollback.say((whole, "dim"), group="printed")
        return len(text)
