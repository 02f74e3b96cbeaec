"""One block of Markdown, laid out by rich."""

from collections.abc import Iterator
from typing import ClassVar

from markdown_it import MarkdownIt
from rich import box, markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.rule import Rule
from rich.segment import Segment
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from ._lines import ACCENT, CONSOLE, Line, breakable, clean, from_segments

# rich drops HTML and link definitions, which would lose text such as `List<int>`.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_PARSER.disable("reference")
_STYLES = {
    "h1": "bold underline",
    **dict.fromkeys(("h2", "h3", "h4", "h5", "h6", "table.header"), "bold"),
    **dict.fromkeys(("item.bullet", "item.number", "hr", "table.border", "link_url"), "dim"),
    "code": ACCENT,
    "code_block": "none",
    "link": "underline",
    "block_quote": "italic",
}
CONSOLE.push_theme(Theme({f"markdown.{name}": style for name, style in _STYLES.items()}))


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(self.text.plain.rstrip(), ACCENT, overflow="fold")


class _Quote(markdown.BlockQuote):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        inner = options.update_width(max(options.max_width - 2, 2))
        for line in console.render_lines(self.elements, inner, style=self.style, pad=False):
            yield from (Segment("│ ", console.get_style("dim")), *line, Segment.line())


class _Rule(markdown.HorizontalRule):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield from console.render(
            Rule(style="dim"), options.update_width(min(options.max_width, 40))
        )


class _List(markdown.ListElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for number, item in enumerate(
            self.items, 1 if self.list_start is None else self.list_start
        ):
            mark = "• " if self.list_type == "bullet_list_open" else f"{number}. "
            inner = options.update_width(max(options.max_width - len(mark), 2))
            for line in console.render_lines(item.elements, inner, pad=False) or [[]]:
                yield from (Segment(mark, console.get_style("dim")), *line, Segment.line())
                mark = " " * len(mark)


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.box, table.show_edge, table.border_style = box.MINIMAL, False, "dim"
                table.style, table.collapse_padding = "none", False
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _Image(markdown.ImageItem):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(f"[image: {self.text.plain} {self.destination}]", "dim", overflow="fold")


class _Prose(markdown.Markdown):
    elements: ClassVar[dict[str, type[markdown.MarkdownElement]]] = {
        **markdown.Markdown.elements,
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "blockquote_open": _Quote,
        "hr": _Rule,
        "bullet_list_open": _List,
        "ordered_list_open": _List,
        "table_open": _Table,
        "image": _Image,
    }

    def __init__(self, text: str) -> None:  # pyright: ignore[reportMissingSuperCall]
        # The base class would build a parser for each block, which costs more than the block.
        self.markup, self.style, self.justify, self.hyperlinks = text, "none", None, False
        self.code_theme = self.inline_code_theme = ""
        self.inline_code_lexer = None
        self.parsed = _PARSER.parse(text)
        for block in self.parsed:
            tokens = block.children or []
            for token in tokens:
                if token.type == "softbreak":  # in a chat, a new line is meant as one
                    token.type = "hardbreak"
                elif token.type == "text":
                    token.content = breakable(clean(token.content))
            # rich keeps only the text of a link, and would show <URL> twice.
            tokens[:] = [it for it in tokens if it.markup != "autolink"]


def prose(text: str, width: int) -> Iterator[Line]:
    options = CONSOLE.options.update_width(max(width, 4))
    started = False
    for segments in Segment.split_lines(CONSOLE.render(_Prose(clean(text)), options)):
        if (line := from_segments(segments)) or started:  # rich leads a list with an empty line
            started = True
            yield line
