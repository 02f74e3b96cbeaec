"""Text from models, tools and files, as HTML in which it stays text and loads nothing."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any
from unicodedata import east_asian_width

import msgspec
from markupsafe import Markup, escape

from dsh.core import printable
from dsh.screen import diff_rows

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

# Past these sizes, text is shown plain: parsing it would hold up every session.
MARKDOWN_LIMIT = 100_000
HIGHLIGHT_LIMIT = 20_000  # for all the code of one text
_MARKS = 12_000  # places where the parser stops, and the elements that it makes
_DEPTH = 60  # a list takes two levels
_SCHEMES = ("http://", "https://", "mailto:")
_COPY = '<button type="button" class="copy" data-copy></button>'


class _TooIntricateError(Exception):
    pass


def markdown(text: str, *, highlight: bool = True) -> Markup:
    """HTML in it is shown as written, and an image becomes a link."""
    if len(text) <= MARKDOWN_LIMIT:
        with suppress(_TooIntricateError):
            left = {"marks": _MARKS, "highlight": HIGHLIGHT_LIMIT if highlight else 0}
            return Markup(_parser().render(text, left))
    return code(text)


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
    rows = (
        f'<span class="{"hunk" if kind == "note" else kind}"><i>{old or ""}</i><i>{new or ""}</i>'
        f"{escape(line)}\n</span>"
        for kind, line, old, new in diff_rows(printable(text))
    )
    return Markup(f'<pre class="diff"><code>{"".join(rows)}</code></pre>')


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


def _meter(state: "StateBlock | StateInline", *_: object) -> bool:
    """A rule that matches nothing. It ends a parse that is too long, or that would drop text."""
    state.env["marks"] -= 1
    if len(state.tokens) > state.env["marks"] or state.level > _DEPTH:
        raise _TooIntricateError
    return False


def _emphasis(state: "StateInline", silent: bool) -> bool:
    """CommonMark wants a space after `**Note:**`, but Chinese is written without spaces."""
    from markdown_it.rules_inline.emphasis import tokenize

    start, known = state.pos, len(state.delimiters)
    if not tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start], state.src[state.pos : state.pos + 1]
    if state.src[start] == "*" and any(east_asian_width(it) in "WF" for it in before + after):
        for delimiter in state.delimiters[known:]:
            delimiter.open, delimiter.close = bool(after.strip()), bool(before.strip())
    return True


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
        content, language = tokens[at].content, "".join(tokens[at].info.split()[:1])
        if not language or len(content) > env["highlight"]:
            return str(code(content))
        env["highlight"] -= len(content)
        return str(code(content, language))

    def cell(_: Any, tokens: "Sequence[Token]", at: int, *__: Any) -> str:
        # The content security policy forbids `style`.
        side = str(tokens[at].attrs.get("style", "")).partition(":")[2]
        return f'<{tokens[at].tag} class="{side}">'

    # Past `maxNesting` the parser skips the rest of the text, so the meter must stop it first.
    options = {"html": False, "maxNesting": _DEPTH + 4}
    parser = MarkdownIt("commonmark", options).enable(["table", "strikethrough"])
    # As one that may end a quotation, it is also asked at each row of a table.
    parser.block.ruler.before("table", "meter", _meter, {"alt": ["blockquote"]})
    parser.inline.ruler.before("text", "meter", _meter)
    parser.inline.ruler.at("emphasis", _emphasis)
    rules = {"link_open": link, "image": image, "fence": block, "code_block": block}
    for name, rule in (rules | {"th_open": cell, "td_open": cell}).items():
        parser.add_render_rule(name, rule)
    return parser
