"""Markdown as it streams.

The text is cut into small blocks that later text cannot change. Each is laid out once, for the
scrollback. Only the unfinished block is laid out again, so the cost is linear in the length.
"""

import re
from collections.abc import Generator, Iterator

from ._code import Highlighter
from ._lines import Line, clean, row
from ._prose import prose

_FENCE = re.compile(r"( *(?:[-*+] +|\d+[.)] +)?)(`{3,}(?=[^`]*$)|~{3,})\s*([\w+#.-]*)")
_ITEM = re.compile(r" *(?:[-*+]|\d{1,9}[.)]) +(?=\S)")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[ |:-]+$")
_BLOCK_SIZE = 1500  # characters
_TABLE_ROWS = 40  # a longer table goes on under its header again
_LIVE_ROWS = 6  # of a table that is still growing
_CODE_BATCH = 24  # lines


class MarkdownStream:
    def __init__(self) -> None:
        self._incoming: list[str] = []
        self._partial = ""  # the line that has not ended
        self._block: list[str] = []
        self._fence: re.Match[str] | None = None
        self._highlighter = Highlighter("")
        self._in_list = False
        self._started = False
        self._gap = False  # an empty line is due before the next block
        self._tail: tuple[int, list[Line]] | None = None

    @property
    def has_news(self) -> bool:
        return bool(self._incoming)

    def feed(self, text: str) -> None:
        self._incoming.append(text)

    def take(self, width: int, *, final: bool = False) -> Iterator[Line]:
        """The lines that have become final. They are laid out only as they are asked for."""
        *lines, self._partial = (self._partial + "".join(self._incoming)).split("\n")
        self._incoming.clear()
        self._tail = None
        if final and self._partial:
            lines.append(self._partial)
            self._partial = ""
        for line in lines:
            yield from self._add(clean(line.removesuffix("\r")), width)
        if not self._fence:
            self._partial = yield from self._shorten(self._partial, width)
        if final or self._fence:
            yield from self._flush(width)

    def tail(self, width: int) -> list[Line]:
        """The unfinished rest, as it looks so far."""
        if self._tail is None or self._tail[0] != width:
            self._tail = width, list(self._unfinished(width))
        return self._tail[1]

    def _unfinished(self, width: int) -> Iterator[Line]:
        partial = clean(self._partial[-_BLOCK_SIZE:].removesuffix("\r"))
        if self._fence:
            if partial.strip(" `~"):
                yield row(*self._highlighter.colour([partial], keep=False)[0], width=width)
        elif self._is_table:
            yield from self._laid_out([*self._block[:2], *self._block[2:][-_LIVE_ROWS:]], width)
        elif block := [*self._block, *([partial] if partial.strip(" `~#*-") else [])]:
            yield from self._laid_out(block, width)

    def _add(self, line: str, width: int) -> Iterator[Line]:
        if fence := self._fence:
            mark = line.strip()
            nested = len(line) - len(line.lstrip()) >= len(fence[1]) + 4
            if mark.startswith(fence[2]) and not mark.strip(fence[2][0]) and not nested:
                yield from self._flush(width)
                self._fence = None
                yield row((line, "dim"))
            else:
                self._block.append(line)
                if len(self._block) >= _CODE_BATCH:
                    yield from self._flush(width)
        elif not line.strip():
            yield from self._flush(width)
            self._gap = self._started
        elif fence := _FENCE.match(line):
            yield from self._flush(width)
            yield from [[]] * self._gap
            yield row((line, "dim"))
            self._fence, self._highlighter = fence, Highlighter(fence[3])
            self._started, self._gap = True, False
        else:
            yield from self._add_prose(line, width)

    def _add_prose(self, line: str, width: int) -> Iterator[Line]:
        is_item = bool(_ITEM.match(line))
        if len(self._block) > 1 and not self._is_table and _TABLE_RULE.match(line):
            header = self._block.pop()  # a table straight after a paragraph
            yield from self._flush(width)
            self._block, self._gap = [header], True
        elif self._is_table and "|" in line:
            if len(self._block) - 2 >= _TABLE_ROWS:
                header = self._block[:2]
                yield from self._flush(width)
                self._block, self._gap = header, True
        elif is_item or line.startswith("#") or sum(map(len, self._block)) > _BLOCK_SIZE:
            yield from self._flush(width)
        if not self._block:
            self._in_list = is_item or (self._in_list and line.startswith(" "))
        line = yield from self._shorten(line, width)
        self._block.append(line)

    def _shorten(self, line: str, width: int) -> Generator[Line, None, str]:
        """Lay out the start of an endless line, and give back the rest."""
        start = 0
        while len(line) - start > _BLOCK_SIZE:
            end = start + _BLOCK_SIZE
            cut = max(line.rfind(it, end - 500, end) for it in (". ", "。")) + 1
            cut = cut or line.rfind(" ", end - 500, end) + 1 or end
            self._block.append(line[start:cut].strip())
            yield from self._flush(width)
            start = cut
        return line[start:].lstrip() if start else line

    def _flush(self, width: int) -> Iterator[Line]:
        block, self._block = self._block, []
        if block and self._fence:
            yield from (row(*parts) for parts in self._highlighter.colour(block))
        elif block:
            yield from self._laid_out(block, width)
            self._started, self._gap = True, False

    def _laid_out(self, block: list[str], width: int) -> Iterator[Line]:
        # A part of a list stands alone here, where its indentation would make it code.
        indent = len(block[0]) - len(block[0].lstrip())
        indent = indent if self._in_list or _ITEM.match(block[0]) else 0
        text = "\n".join(it[:indent].lstrip() + it[indent:] for it in block)
        margin = row(" " * min(indent, width // 2))
        yield from [[]] * self._gap
        for line in prose(text, width - min(indent, width // 2)):
            yield [*margin, *line] if line else []

    @property
    def _is_table(self) -> bool:
        return len(self._block) > 1 and bool(_TABLE_RULE.match(self._block[1]))


def markdown(text: str, width: int) -> Iterator[Line]:
    stream = MarkdownStream()
    stream.feed(text)
    return stream.take(width, final=True)
