"""Bytes as text: UTF-8 unless an encoding is named. Nothing is guessed."""

import codecs

from dsh.core import DshError

UNDECODED = (
    "Bytes that do not decode are shown as \\xNN. Pass `encoding` (such as gbk or cp1252) "
    "to see them as text."
)


def codec_of(encoding: str | None) -> str:
    """The standard name of a text encoding."""
    if not encoding:
        return "utf-8"
    try:
        "a".encode(encoding)
        return codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise DshError(
            f"{encoding!r} is not a text encoding. Name one such as utf-16, gbk or cp1252."
        ) from None


def decode(data: bytes, encoding: str | None = None) -> tuple[str, bool]:
    """The text, and whether any bytes had to be escaped."""
    try:
        return data.decode(codec_of(encoding)), False
    except UnicodeDecodeError:
        return data.decode(codec_of(encoding), "backslashreplace"), True
