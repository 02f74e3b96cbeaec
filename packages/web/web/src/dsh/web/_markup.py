"""Text from models, tools and files, as HTML in which it stays text and loads nothing."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import msgspec
from markupsafe import Markup, escape

from dsh.core import printable

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# Past these sizes, text is shown plain: parsing it would hold up every session.
MARKDOWN_LIMIT = 100_000
HIGHLIGHT_LIMIT = 20_000
_SCHEMES = ("http://", "https://", "mailto:")
_COPY = '<button type="button" class="copy" data-copy></button>'


def markdown(text: str, *, highlight: bool = True) -> Markup:
    """HTML in it is shown as written, and an image becomes a link."""
    if len(text) > MARKDOWN_LIMIT:
        return code(text)
    return Markup(_parser().render(text, {"highlight": highlight}))


def code(text: str, language: str = "") -> Markup:
    """A block of code, with control characters made visible."""
    text = printable(text).rstrip("\n")
    coloured = language and len(text) <= HIGHLIGHT_LIMIT and _highlight(text, language.lower())
    return Markup(
        f'<div class="code">{_COPY}<pre><code>{coloured or escape(text)}</code></pre></div>'
    )


def json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=str).decode())


def diff(text: str) -> Markup:
    """A unified diff, with the line numbers of both sides."""
    rows: list[str] = []
    old = new = 0
    lines = printable(text).rstrip("\n").split("\n")
    for at, line in enumerate(lines):
        before, after = lines[at - 1] if at else "", "".join(lines[at + 1 : at + 2])
        names = (line[:4], after[:4]) == ("--- ", "+++ ") or (
            (before[:4], line[:4], after[:2]) == ("--- ", "+++ ", "@@")
        )
        kind = "file" if names else {"+": "add", "-": "del", " ": "same"}.get(line[:1], "hunk")
        if line.startswith("@@"):
            old, new = _first_lines(line)
        left = right = ""
        if kind in ("del", "same") and old:
            left, old = old, old + 1
        if kind in ("add", "same") and new:
            right, new = new, new + 1
        rows.append(f'<span class="{kind}"><i>{left}</i><i>{right}</i>{escape(line)}\n</span>')
    return Markup(f'<pre class="diff"><code>{"".join(rows)}</code></pre>')


def _first_lines(hunk: str) -> tuple[int, int]:
    try:
        old, new = (int(word[1:].partition(",")[0]) for word in hunk.split()[1:3])
    except ValueError:
        return 0, 0
    return old, new


@lru_cache(maxsize=256)
def _highlight(text: str, language: str) -> str:
    from pygments import highlight  # pyright: ignore[reportUnknownVariableType]
    from pygments.formatters.html import HtmlFormatter

    if (lexer := _lexer(language)) is None:
        return ""
    return highlight(text, lexer, HtmlFormatter[str](nowrap=True)).rstrip("\n")


@lru_cache(maxsize=256)
def _lexer(language: str) -> Any:
    from pygments import lexers

    # An unknown name would send Pygments through every installed distribution.
    if any(language in aliases for _, aliases, *_ in lexers.get_all_lexers(plugins=False)):
        return lexers.find_lexer_class_by_name(language)(stripnl=False)
    return None


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    def opening(url: object) -> str:
        if not str(url).lower().startswith(_SCHEMES):
            return f'<a title="{escape(url)}">'
        return f'<a href="{escape(url)}" target="_blank" rel="noopener noreferrer">'

    def link(_: Any, tokens: "Sequence[Token]", at: int, *__: Any) -> str:
        return opening(tokens[at].attrs["href"])

    def image(_: Any, tokens: "Sequence[Token]", at: int, *__: Any) -> str:
        url = tokens[at].attrs["src"]
        return f"{opening(url)}[{escape(tokens[at].content or url)}]</a>"

    def block(_: Any, tokens: "Sequence[Token]", at: int, options: Any, env: Any) -> str:
        language = "".join(tokens[at].info.split()[:1]) if env["highlight"] else ""
        return str(code(tokens[at].content, language))

    def cell(_: Any, tokens: "Sequence[Token]", at: int, *__: Any) -> str:
        # The content security policy forbids `style`.
        side = str(tokens[at].attrs.get("style", "")).partition(":")[2]
        return f'<{tokens[at].tag} class="{side}">'

    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    rules = {"link_open": link, "image": image, "fence": block, "code_block": block}
    for name, rule in (rules | {"th_open": cell, "td_open": cell}).items():
        parser.add_render_rule(name, rule)
    return parser
