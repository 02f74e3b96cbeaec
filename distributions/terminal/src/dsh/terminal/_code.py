"""Colours for source code that arrives a few lines at a time."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from pygments import lexers, token

from ._lines import Part

_THEME: dict[Any, str] = {
    token.Comment: "dim italic",
    token.Comment.Preproc: "magenta",
    token.Keyword: "magenta",
    token.Keyword.Type: "cyan",
    token.Keyword.Constant: "yellow",
    token.Operator.Word: "magenta",
    token.Name.Builtin: "cyan",
    token.Name.Class: "bold yellow",
    token.Name.Function: "bold blue",
    token.Name.Decorator: "yellow",
    token.Name.Tag: "cyan",
    token.Name.Attribute: "yellow",
    token.String: "green",
    token.Number: "yellow",
    token.Generic.Inserted: "green",
    token.Generic.Deleted: "red",
    token.Generic.Heading: "bold",
    token.Generic.Subheading: "cyan",
}
_LONGEST = 1000  # characters of a line; some lexers take quadratic time
_CONTEXT, _MOST_CONTEXT = 12, 120  # lines


class Highlighter:
    """Lexers cannot pause, so new lines are lexed behind a bounded run of earlier ones."""

    def __init__(self, language: str) -> None:
        self._lexer = _lexer(language.lower())
        self._context: list[str] = []

    def colour(self, lines: Sequence[str], *, keep: bool = True) -> list[list[Part]]:
        """With `keep`, the next call goes on from these lines."""
        if self._lexer is None:
            return [[line] for line in lines]
        source = [*self._context, *(it if len(it) <= _LONGEST else "" for it in lines)]
        coloured, starts = self._lex(source)
        if keep:
            self._context = source[_restart(source, starts) :]
        pairs = zip(lines, coloured[len(source) - len(lines) :], strict=False)
        return [parts if len(line) <= _LONGEST else [line] for line, parts in pairs]

    def _lex(self, source: list[str]) -> tuple[list[list[Part]], list[int]]:
        """The parts of each line, and the lines that do not begin inside a string or comment."""
        coloured: list[list[Part]] = [[]]
        starts = [0]
        tokens: Iterator[tuple[int, Any, str]]
        tokens = self._lexer.get_tokens_unprocessed("\n".join(source) + "\n")
        for _, kind, text in tokens:
            for index, piece in enumerate(text.split("\n")):
                if index:
                    if kind not in token.String and kind not in token.Comment:
                        starts.append(len(coloured))
                    coloured.append([])
                coloured[-1].append((piece, _style(kind)))
        if ["".join(text for text, _ in it) for it in coloured[:-1]] != source:
            return [[line] for line in source], [len(source)]  # a lexer must not change the text
        return coloured, starts


def _restart(source: list[str], starts: list[int]) -> int:
    """Best an unindented line, where most lexers are in their first state."""
    near = [at for at in starts if len(source) - _CONTEXT <= at < len(source)]
    outer = [at for at in near if source[at][:1].strip()]
    return max(outer[-1] if outer else near[0] if near else starts[-1], len(source) - _MOST_CONTEXT)


@lru_cache(maxsize=64)
def _lexer(language: str) -> Any:
    # An unknown name would make pygments search every installed distribution for plugins.
    known = [(names, patterns) for _, names, patterns, _ in lexers.get_all_lexers(plugins=False)]
    found = [names for names, _ in known if language in names]
    found += [names for names, patterns in known if names and f"*.{language}" in patterns]
    return lexers.find_lexer_class_by_name(found[0][0])() if found else None


@lru_cache(maxsize=256)
def _style(kind: Any) -> str:
    return _THEME[kind] if kind in _THEME else _style(kind.parent) if kind.parent else ""
