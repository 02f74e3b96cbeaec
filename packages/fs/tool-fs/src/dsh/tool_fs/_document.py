"""A file's text, and changes to it that leave every other byte as it was."""

import codecs
import re
from collections.abc import Sequence

from dsh.fs import codec_of
from dsh.tools import ToolError

from ._reading import require_text

Splice = tuple[int, int, str]  # replaces the text between two positions
NEWLINE = r"(?:\r\n|(?<!\r)\n|\r(?!\n))"
_MARKS = {
    "utf-8": {codecs.BOM_UTF8: "utf-8"},
    "utf-8-sig": {codecs.BOM_UTF8: "utf-8", b"": "utf-8"},
    "utf-16": {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"},
    "utf-16-le": {codecs.BOM_UTF16_LE: "utf-16-le"},
    "utf-16-be": {codecs.BOM_UTF16_BE: "utf-16-be"},
    "utf-32": {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be"},
    "utf-32-le": {codecs.BOM_UTF32_LE: "utf-32-le"},
    "utf-32-be": {codecs.BOM_UTF32_BE: "utf-32-be"},
}


class Document:
    def __init__(self, path: str, data: bytes, encoding: str | None) -> None:
        self.path = path
        self.named = bool(encoding)
        self._mark, self.codec = b"", codec_of(encoding)
        require_text(path, data, self.codec)
        for mark, codec in _MARKS.get(self.codec, {}).items():
            if data.startswith(mark) and (mark or data):
                self._mark, self.codec = mark, codec
                break
        if data and self.codec in ("utf-16", "utf-32"):
            raise ToolError(f"{path} has no byte order mark. Name the order, as in utf-16-le.")
        self._body = data[len(self._mark) :]
        try:
            self.text = self._body.decode(self.codec, "surrogateescape")
        except UnicodeError as error:
            raise ToolError(f"{path} is not {self.codec} ({error}). Check `encoding`.") from None
        self.has_escapes = re.search("[\udc80-\udcff]", self.text) is not None

    def newline(self, near: int = 0) -> str:
        """The line ending in use at a position."""
        if (end := self.text.find("\n", near)) < 0:
            end = self.text.rfind("\n")
        if end < 0:
            return "\r" if "\r" in self.text else "\n"
        return "\r\n" if self.text[end - 1 : end] == "\r" else "\n"

    def fit(self, text: str, start: int, end: int) -> str:
        """`text` with the line endings of what it replaces. One that has a CR is left alone."""
        if "\r" in text or "\r" not in self.text:
            return text
        old = re.split(f"({NEWLINE})", self.text[start:end])
        endings: dict[str, list[str]] = {}
        for line, ending in zip(old[::2], old[1::2], strict=False):
            endings.setdefault(line, []).append(ending)
        usual = self.newline(start)
        *lines, last = text.split("\n")
        # In a file of mixed endings, a line that stays keeps its own.
        return "".join(it + (endings.get(it) or [usual]).pop(0) for it in lines) + last

    def spliced(self, splices: Sequence[Splice]) -> tuple[bytes, str]:
        """The new bytes, and the new text."""
        chunks, pieces = [self._mark], list[str]()
        at = offset = 0
        for start, end, text in splices:
            kept = offset + self._length(at, start)
            chunks += [self._body[offset:kept], self._encode(text)]
            pieces += [self.text[at:start], text]
            at, offset = end, kept + self._length(start, end)
        data = b"".join([*chunks, self._body[offset:]])
        wanted = "".join([*pieces, self.text[at:]])
        if data[len(self._mark) :].decode(self.codec, "surrogateescape") != wanted:
            raise ToolError(
                f"in {self.codec}, this change would alter the text around it. Check `encoding`, "
                "or replace whole lines."
            )
        return data, wanted

    def _length(self, start: int, end: int) -> int:
        return len(self.text[start:end].encode(self.codec, "surrogateescape")) if end > start else 0

    def _encode(self, text: str) -> bytes:
        if self.has_escapes and not self.named and not text.isascii():
            raise ToolError(
                f"{self.path} is not UTF-8, so writing non-ASCII text would mix encodings. Pass "
                "the file's `encoding` (such as gbk or cp1252), or utf-8 if that is meant."
            )
        try:
            return text.encode(self.codec)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"{text[error.start]!r} cannot be written in {self.codec}. Use other characters."
            ) from None
