"""A question that takes the place of the input until it is answered."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from dsh.questions import Option

from ._display import Frame
from ._lines import ACCENT, DOT, Line, row, wrap


class Picked(NamedTuple):
    indexes: tuple[int, ...] = ()  # of options
    text: str = ""


class Dialog:
    """With a `field` label, a last row takes the person's own words."""

    def __init__(
        self,
        header: str,
        question: str,
        options: Sequence[Option] = (),
        *,
        field: str = "",
        multiple: bool = False,
        secret: bool = False,
        escape: str = "skip",
    ) -> None:
        self.answer: asyncio.Future[Picked | None] = asyncio.Future()  # None if dismissed
        self.header = header
        self.question = question
        self.options = options
        self.field = field
        self.multiple = multiple
        self.secret = secret
        self.escape = escape  # what Esc does, in a word
        self.cursor = 0
        self.ticked: set[int] = set()
        self._digits = ""  # the start of a row's number

    @property
    def typing(self) -> bool:
        return self.cursor == len(self.options)

    def move(self, by: int) -> None:
        self.cursor, self._digits = (self.cursor + by) % self._count, ""

    def press(self, key: str) -> bool:
        """Act on a character. False if it belongs in the field."""
        if self.typing:
            return False
        numbers = [str(at + 1) for at in range(self._count)]
        number = next((it for it in (self._digits + key, key) if it in numbers), "")
        self._digits = number if f"{number}0" in numbers else ""  # 1 may yet become 12
        if number:
            self.cursor = int(number) - 1
            if not self.typing and not self._digits:
                self._toggle() if self.multiple else self.confirm("")
        elif key == " " and self.multiple:
            self._toggle()
        elif self.field:
            self.cursor = len(self.options)
            return False
        return True

    def confirm(self, text: str) -> None:
        """In a single choice, it is either the option or the words."""
        under = () if self.typing else (self.cursor,)
        if self.multiple:
            self.close(Picked(tuple(sorted(self.ticked)) or under, text.strip()))
        else:
            self.close(Picked(under, text.strip() if self.typing else ""))

    def close(self, picked: Picked | None = None) -> None:
        if not self.answer.done():
            self.answer.set_result(picked)

    def frame(self, width: int, height: int, typed: str) -> Frame:
        top, side, bottom = edges("yellow")
        title = [(self.header, "bold yellow"), DOT] if self.header else []
        above = list(
            wrap(
                *title,
                (self.question, "bold"),
                width=width,
                first=top,
                rest=(f"{side[0]} ", side[1]),
            )
        )
        options = [self._option(at, width - 2) for at in range(len(self.options))]
        rows = self._window(options, height - len(above) - 4)
        label = (self.field, "dim" if self.typing else "")
        if self.field and not self.typing:
            rows.append(row(self._lead(len(self.options)), label, width=width - 2))
        if len(above) + len(rows) > (room := height - 1 - self.typing):
            rows = [] if self.typing else options[self.cursor][: max(room - 1, 1)]
        keys = ["↑↓ move"] * bool(self.options) + ["space tick"] * self.multiple
        help = " · ".join([*keys, "enter confirm", f"esc {self.escape}"])
        return Frame(
            [*above, *([*row(side), *line] for line in rows)],
            row(side, self._lead(self.cursor)) if self.typing else None,
            () if typed else row(label, width=width - 9),
            [row(bottom, (help, "dim"), width=width)],
            self.secret,
        )

    @property
    def _count(self) -> int:
        return len(self.options) + bool(self.field)

    def _toggle(self) -> None:
        self.ticked ^= {self.cursor}

    def _lead(self, at: int) -> tuple[str, str]:
        number = f"{at + 1:>{len(str(self._count))}}. " if self.options else ""
        return (f"› {number}", f"bold {ACCENT}") if at == self.cursor else (f"  {number}", "dim")

    def _option(self, at: int, width: int) -> list[Line]:
        option = self.options[at]
        box = ("[x] " if at in self.ticked else "[ ] ") if self.multiple else ""
        label = (box + option.label, f"bold {ACCENT}" if at == self.cursor else "")
        note = [DOT, (option.description, "dim")] if option.description else []
        return list(wrap(label, *note, width=width, first=self._lead(at)))

    def _window(self, options: list[list[Line]], room: int) -> list[Line]:
        """As many options as fit, around the cursor."""
        first, last = 0, len(options)
        while last - first > 1 and sum(map(len, options[first:last])) > room:
            if self.cursor - first >= last - 1 - self.cursor:
                first += 1
            else:
                last -= 1
        lines = [line for option in options[first:last] for line in option]
        hidden = len(options) - (last - first)
        return [*lines, row((f"  … {hidden} more", "dim"))] if hidden else lines


def edges(style: str) -> tuple[tuple[str, str], ...]:
    """The top, side and bottom of the bracket around the input."""
    return ("╭─ ", style), ("│ ", style), ("╰─ ", style)
