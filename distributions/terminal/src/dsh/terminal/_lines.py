"""Styled lines. All text reaches the terminal through here, and so without control characters."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from rich.cells import cell_len, set_cell_size
from rich.color import ANSI_COLOR_NAMES
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from dsh.core import printable
from dsh.llm import well_formed

Part = str | tuple[str, str]  # text, or text and a rich style
Line = list[tuple[str, str]]  # prompt_toolkit's fragments: its own style, then text

# Only the terminal's own palette is used, so every theme, light or dark, stays readable.
ACCENT = "cyan"
DOT = (" · ", "dim")
CONSOLE = Console(file=io.StringIO(), width=80, color_system=None)  # lays out; never prints

_COLOURS = {number: name for name, number in ANSI_COLOR_NAMES.items() if 0 < number < 7}
_ATTRIBUTES = ("bold", "dim", "italic", "underline", "reverse", "strike")
_BREAK = "\x1f"  # to rich, a space without width
_WIDE = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef"
_WIDE_GAP = re.compile(
    rf"(?:(?<=[{_WIDE}])|(?=[{_WIDE}]))(?<=[^\s（《「『【“(])(?=[^\s，。、；：？！）》」』】”,.)])"
)


def clean(text: str) -> str:
    return printable(well_formed(text)).expandtabs(4)


def breakable(text: str) -> str:
    """Lets a line end between Chinese or Japanese characters, though not before punctuation."""
    return text if text.isascii() else _WIDE_GAP.sub(_BREAK, text)


def row(*parts: Part, width: int | None = None) -> Line:
    """One line, cut with an ellipsis at `width`. With no width, the terminal wraps it."""
    line = [(_style(style), clean(text).replace("\n", " ")) for text, style in _pairs(parts)]
    if width is None or span(line) <= width:
        return line
    cut: Line = []
    room = max(width - 1, 0)
    for style, text in line:
        if (size := cell_len(text)) >= room:
            return [*cut, (style, set_cell_size(text, room).rstrip() + "…")]
        cut.append((style, text))
        room -= size
    return cut


def wrap(*parts: Part, width: int, first: Part = "", rest: Part | None = None) -> Iterator[Line]:
    """Wrapped at words. `first` leads the first line; `rest`, by default blanks, the others."""
    lead = row(first)
    indent = span(lead)
    text = Text.assemble(*((breakable(clean(text)), style) for text, style in _pairs(parts)))
    for paragraph in text.split(allow_blank=True):
        for line in paragraph.wrap(CONSOLE, max(width - indent, 2)):
            yield [*lead, *from_segments(line.render(CONSOLE))]
            lead = row(" " * indent if rest is None else rest)


def from_segments(segments: Iterable[Segment]) -> Line:
    """A line that rich has laid out, without the blanks that it pads with."""
    line = [(_style(it.style), printable(it.text.replace(_BREAK, ""))) for it in segments]
    while line and not line[-1][1].strip():
        line.pop()
    if line:
        line[-1] = (line[-1][0], line[-1][1].rstrip())
    return line


def span(line: Line) -> int:
    return sum(cell_len(text) for _, text in line)


def joined(parts: Iterable[Part], separator: Part = DOT) -> list[Part]:
    """Those that hold text, with `separator` between them."""
    return [it for part in _pairs(list(parts)) for it in (separator, part)][1:]


def first_line(text: str) -> str:
    return text.lstrip()[:400].partition("\n")[0].strip()


def _pairs(parts: Sequence[Part]) -> list[tuple[str, str]]:
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return [pair for pair in pairs if pair[0]]


@lru_cache(maxsize=512)
def _style(style: Style | str | None) -> str:
    """rich's style in prompt_toolkit's words."""
    if not style:
        return ""
    parsed = Style.parse(style) if isinstance(style, str) else style
    words = [name for name in _ATTRIBUTES if getattr(parsed, name)]
    if parsed.color and (colour := _COLOURS.get(parsed.color.number or 0)):
        words.append(f"ansi{colour}")
    return " ".join(words)
