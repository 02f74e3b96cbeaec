"""Text and queries as FTS5 takes them.

Chinese and Japanese have no spaces, so each of their characters is indexed as a word, and a query
in them is a phrase.
"""

import re

from dsh.core import ConfigError
from dsh.llm import well_formed

_GAP = "\u2063"  # an invisible separator
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff])"
)
_MAX_QUERY = 1000
_BEFORE, _LENGTH = 40, 160


def indexed(text: str) -> str:
    return text if text.isascii() else _GAP.join(filter(None, _UNSPACED.split(text)))


def terms_of(query: str) -> list[str]:
    if len(query) > _MAX_QUERY:
        raise ConfigError(f"the query is over {_MAX_QUERY:,} characters. Give a few words.")
    found = re.findall(r'"[^"]+"|[^\s"]+', well_formed(query).replace("\0", " "))
    if not (terms := [term for term in found if re.search(r"[^\W_]", term)]):
        raise ConfigError("the query has no letters or digits. Give words to look for.")
    return terms


def expression(terms: list[str]) -> str:
    """Every term is quoted, so nothing in it is an operator."""

    def phrase(term: str) -> str:
        if term.startswith('"'):
            return indexed(term)
        return f'"{indexed(term)}"' + ("" if _UNSPACED.match(term[-1]) else "*")

    return " ".join(map(phrase, terms))


def snippet(stored: str, terms: list[str]) -> str:
    text = stored.replace(_GAP, "")
    words = re.findall(r"[^\W_]+", terms[0])
    found = re.search(r"[\W_]*".join(words), text, re.IGNORECASE)
    start = max(0, found.start() - _BEFORE) if found else 0
    piece = " ".join(text[start : start + _LENGTH].split())
    return f"{'…' if start else ''}{piece}{'…' if start + _LENGTH < len(text) else ''}"
