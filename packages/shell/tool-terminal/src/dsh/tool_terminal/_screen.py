"""What a terminal shows, as text. pyte emulates it; this adds what pyte lacks of xterm."""

import codecs
import re
import unicodedata
from collections import deque
from collections.abc import Callable
from typing import Any

import pyte
from pyte.screens import Char, Margins
from wcwidth import wcwidth

from dsh.subprocess import Size

SCROLLBACK = 10_000  # rows
_ALTERNATE = {47, 1047, 1049}
_CURSOR_KEYS, _BRACKETED_PASTE = 1 << 5, 2004 << 5  # pyte shifts private modes
_GOES_ON = -1  # the cell that marks a row whose line wraps into the next
# Sequences that pyte would print or misread: device strings, and CSI with marks it does not know.
_FOREIGN = re.compile(
    r"\x1b[P^_X].*?\x1b\\|\x1b\[(?:[<=>][0-?]*[ -/]*|[0-?]*(?:[ -/]+|:[0-?]*))[@-~]", re.DOTALL
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[P^_X][^\x1b]*\x1b?)?\Z")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PLAIN_LINES = re.compile(r"(?<=\n)((?:[^\x00-\x08\x0a-\x1f\x7f-\x9f]*+\r\n)++)")


class _Stream(pyte.Stream):
    csi = {**pyte.Stream.csi, "S": "scroll_up", "T": "scroll_down", "b": "repeat"}  # noqa: RUF012


class Screen(pyte.Screen):
    """A row of text ends with a newline unless its line wraps. Rows are numbered from the first."""

    def __init__(self, size: Size, answer: Callable[[str], None]) -> None:
        self.scrollback: deque[str] = deque(maxlen=SCROLLBACK)
        self.scrolled = 0  # the number of the top row
        self._normal: tuple[dict[int, Any], int, int] | None = None  # kept during full screen
        self._answer = answer
        self._drawing = False
        self._last = " "
        self._held = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        super().__init__(size.columns, size.rows)
        self._stream = _Stream(self)

    @property
    def full_screen(self) -> bool:
        return self._normal is not None

    def feed(self, data: bytes) -> list[Callable[[], None]]:
        """The work of showing `data`, in pieces that are each quick."""
        text = self._held + self._decoder.decode(data)
        cut = _UNFINISHED.search(text, max(len(text) - 4096, 0))
        text, self._held = (text[: cut.start()], cut[0]) if cut else (text, "")
        text = _FOREIGN.sub("", text)
        if text.count("\n") > 3 * self.lines and not self.full_screen:
            text = _COLOUR.sub("", text)
        work: list[Callable[[], None]] = []
        for index, part in enumerate(_PLAIN_LINES.split(text)):
            if index % 2 and part.count("\n") > 3 * self.lines:
                work.append(lambda part=part: self._flood(part))
            else:
                pieces = (part[at : at + 4096] for at in range(0, len(part), 4096))
                work += [lambda piece=piece: self._emulate(piece) for piece in pieces]
        return work

    def rows(self) -> list[str]:
        """The screen, without the blank rows below the cursor."""
        rows = [self._row(y) for y in range(self.lines)]
        while len(rows) > self.cursor.y + 1 and rows[-1] == "\n":
            rows.pop()
        return rows

    def before_cursor(self) -> str:
        row = self.buffer[self.cursor.y]
        return "".join(row[x].data for x in range(self.cursor.x))

    def highlighted(self) -> list[int]:
        """The rows with text in reverse video, as a menu shows its choice; from 1."""
        cells = ((y, cell) for y in range(self.lines) for cell in self.buffer[y].values())
        return sorted({y + 1 for y, cell in cells if cell.reverse and cell.data.strip()})

    def keys(self, text: str) -> str:
        """`text` as a keyboard would send it now."""
        pasted = re.search(r"[\t\n]", text) and not re.search(r"[\x00-\x08\x0b-\x1f]", text)
        if pasted and _BRACKETED_PASTE in self.mode and not self.full_screen and len(text) > 1:
            # Or a line editor would complete at each tab, and indent each line again.
            body = text.removesuffix("\n")
            text = f"\x1b[200~{body}\x1b[201~{text[len(body) :]}"
        if _CURSOR_KEYS in self.mode:
            text = re.sub(r"\x1b\[([ABCDHF])", "\x1bO\\1", text)
        return re.sub(r"\r?\n", "\r", text)

    def _emulate(self, text: str) -> None:
        for piece in re.split("(?=\x1b)", text):
            try:
                self._stream.feed(piece)
            except (TypeError, UnboundLocalError, ValueError):  # parameters that pyte refuses
                self._stream = _Stream(self)
                self._emulate(re.sub(r"^\x1b(\[[0-?]*[@-~])?|^.", "", piece, flags=re.DOTALL))

    def _flood(self, text: str) -> None:
        """Lines that will scroll out of sight anyway skip the emulator, which is slow."""
        lines = text.removesuffix("\r\n").split("\r\n")
        above = self.rows()
        if not (
            self.full_screen or self.margins or self.cursor.x or above[self.cursor.y :] != ["\n"]
        ):
            hidden, lines = lines[: -self.lines], lines[-self.lines :]
            self.scrollback += above[:-1]
            self.scrollback += (f"{it.expandtabs()[:10_000]}\n" for it in hidden[-SCROLLBACK:])
            self.scrolled += len(above) - 1 + len(hidden)
            self.buffer.clear()
            self.cursor.y = 0
        self._emulate("\r\n".join([*lines, ""]))

    def _row(self, y: int) -> str:
        row = self.buffer[y]
        text = "".join([row[x].data for x in range(min(max(row, default=0) + 1, self.columns))])
        wraps = row[_GOES_ON].data != " " and not self.full_screen
        return text if wraps else f"{text.rstrip()}\n"

    # What pyte calls

    def write_process_input(self, data: str) -> None:
        self._answer(data)

    def draw(self, data: str) -> None:
        if not data.isascii():  # pyte drops the rest of the text after a joiner or a selector
            data = "".join(it for it in data if wcwidth(it) > 0 or unicodedata.combining(it))
        self._last, self._drawing = data[-1:] or self._last, True
        super().draw(data)
        self._drawing = False

    def index(self) -> None:
        if self._drawing:
            self.buffer[self.cursor.y][_GOES_ON] = Char("…")
        top, bottom = self.margins or Margins(0, self.lines - 1)
        if self.cursor.y == bottom and top == 0 and not self.full_screen:
            self.scrollback.append(self._row(0))
            self.scrolled += 1
        super().index()

    def erase_in_line(self, how: int = 0, private: bool = False) -> None:
        super().erase_in_line(how, private)
        self.buffer[self.cursor.y].pop(_GOES_ON, None)

    def delete_lines(self, count: int | None = None) -> None:
        for y in range(self.lines):  # pyte does not move a row that was never written
            self.buffer[y] = self.buffer[y]
        super().delete_lines(count)

    def scroll_up(self, count: int = 1, *_: int, **__: bool) -> None:
        self._at_edge(1, count, self.index)

    def scroll_down(self, count: int = 1, *_: int, **__: bool) -> None:
        self._at_edge(0, count, self.reverse_index)

    def repeat(self, count: int = 1) -> None:
        self.draw(self._last * (count or 1))

    def set_mode(self, *numbers: int, **kwargs: Any) -> None:
        if kwargs.get("private") and _ALTERNATE & {*numbers} and not self._normal:
            self._normal = (dict(self.buffer), self.cursor.x, self.cursor.y)
            self.buffer.clear()
        super().set_mode(*numbers, **kwargs)

    def reset_mode(self, *numbers: int, **kwargs: Any) -> None:
        if kwargs.get("private") and _ALTERNATE & {*numbers} and self._normal:
            (rows, self.cursor.x, self.cursor.y), self._normal = self._normal, None
            self.buffer.clear()
            self.buffer.update(rows)
            self.margins = None
        super().reset_mode(*numbers, **kwargs)

    def reset(self) -> None:
        self._normal = None
        super().reset()

    def _at_edge(self, edge: int, count: int, step: Callable[[], None]) -> None:
        row, self.cursor.y = self.cursor.y, (self.margins or (0, self.lines - 1))[edge]
        for _ in range(min(count or 1, self.lines)):
            step()
        self.cursor.y = row
