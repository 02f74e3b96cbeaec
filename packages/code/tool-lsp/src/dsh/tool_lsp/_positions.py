"""The model counts lines and characters from 1. Servers count from 0, and in UTF-16 units."""

import re
from urllib.parse import quote, unquote, urlsplit

import msgspec

from dsh.tools import ToolError


class Position(msgspec.Struct, frozen=True, order=True):
    line: int
    character: int


class Range(msgspec.Struct, frozen=True):
    start: Position


def split_lines(text: str) -> list[str]:
    return re.split(r"\r\n|\r|\n", text)


def to_server(text: str, line: int, character: int | None, symbol: str | None) -> Position:
    lines = split_lines(text)
    if not 1 <= line <= len(lines):
        raise ToolError(f"line must be from 1 to {len(lines)}.")
    row = lines[line - 1]
    if symbol:
        starts = [it.start() for it in re.finditer(rf"(?<!\w){re.escape(symbol)}(?!\w)", row)]
        if not starts:
            raise ToolError(f"{symbol!r} is not on line {line}, which is: {row[:200]}")
        start = min(starts, key=lambda it: abs(it + 1 - (character or 1)))
        character = start + symbol.rfind(".") + 2
    if character is None or not 1 <= character <= len(row) + 1:
        raise ToolError(f"give a symbol, or a character from 1 to {len(row) + 1}, in: {row[:200]}")
    return Position(line - 1, len(row[: character - 1].encode("utf-16-le")) // 2)


def from_server(lines: list[str], position: Position) -> tuple[str, str]:
    """`line:character`, and the text of that line."""
    row = lines[position.line] if 0 <= position.line < len(lines) else ""
    before = row.encode("utf-16-le")[: 2 * position.character].decode("utf-16-le", "ignore")
    return f"{position.line + 1}:{(len(before) if row else position.character) + 1}", row


def uri_of(path: str) -> str:
    return f"file://{quote(path, errors='surrogateescape')}"


def path_of(uri: str) -> str:
    """Servers spell one URI in many ways, so paths are compared. Other schemes stay as they are."""
    if not uri.startswith("file:"):
        return uri
    return unquote(urlsplit(uri).path, errors="surrogateescape")
