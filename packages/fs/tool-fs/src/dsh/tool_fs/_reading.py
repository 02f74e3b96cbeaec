"""A page of a file of any size, in bounded memory."""

import asyncio
import codecs
import os

from dsh.core import nearest
from dsh.fs import UNDECODED, FileError, FileSystem, codec_of, decode
from dsh.tools import ToolError, ToolResult

from ._seen import SMALL, version

MAX_LINES, MAX_LINE, MAX_BYTES = 2000, 2000, 51_200
_LINE_BYTES = MAX_LINE * 4 + 4
_CHUNK = SMALL + 1


def require_text(path: str, start: bytes, codec: str) -> None:
    if codec.startswith(("utf-16", "utf-32")):
        return
    for name, marks in (
        ("utf-32", (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)),
        ("utf-16", (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)),
    ):
        if codec == "utf-8" and start.startswith(marks):
            raise ToolError(f'{path} starts with the mark of {name}. Pass encoding="{name}".')
    if start.find(b"\0", 0, 8192) >= 0:
        raise ToolError(
            f"{path} is a binary file. Use read_image for a picture, a command for other data, or "
            "`encoding` if it is text such as utf-16-le."
        )


async def read_page(
    fs: FileSystem, path: str, first: int, count: int, encoding: str | None, how: str = "offset={}"
) -> ToolResult:
    if first < 1 or count < 1:
        raise ToolError("offset and limit count lines from 1.")
    codec, real = codec_of(encoding), await fs.resolve(path)
    try:
        start = await fs.read(real, 0, _CHUNK)
    except FileError as error:
        raise await explained(fs, real, error) from None
    require_text(path, start, codec)
    lines = _Lines(fs, real, start, codec)
    if (skipped := await lines.skip(first - 1)) < first - 1 or not await lines.any_left():
        if first > 1:
            raise ToolError(f"{path} has only {skipped} lines.")
        text = "(The file is empty.)"
    else:
        text = await _page(lines, first, min(count, MAX_LINES), how)
    return ToolResult.of(text, meta={"seen": {real: await version(fs, real, start)}})


async def explained(fs: FileSystem, real: str, error: FileError) -> FileError:
    """The error, with the likely name if the file is missing."""
    if isinstance(error.__cause__, FileNotFoundError):
        folder, name = os.path.split(real)
        if await fs.stat(folder):
            return FileError(f"{error}{nearest(name, await fs.list(folder))}")
    return error


async def _page(lines: "_Lines", first: int, count: int, how: str) -> str:
    data = await lines.take(count)
    text, escaped = decode(data)
    rows = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    if len(text) > MAX_LINE and max(map(len, rows)) > MAX_LINE:
        cut = f"… [cut at {MAX_LINE} characters]"
        rows = [row[:MAX_LINE] + cut if len(row) > MAX_LINE else row for row in rows]
    page = "\n".join([f"{number}: {row}" for number, row in enumerate(rows, first)])
    shown = len(rows)
    if len(page) * 4 > MAX_BYTES and len(encoded := page.encode(errors="replace")) > MAX_BYTES:
        page = encoded[: encoded.rfind(b"\n", 0, MAX_BYTES)].decode()
        shown = page.count("\n") + 1
    if shown < len(rows) or await lines.any_left():
        total = f" of {lines.total}" if lines.total else ""
        after = first + shown
        page += f"\n[Lines {first}-{after - 1}{total}. Go on with {how.format(after)}.]"
    return f"{page}\n[{UNDECODED}]" if escaped and "\\x" in page else page


class _Lines:
    """A file as bytes whose lines end in LF. Other encodings are passed on as UTF-8."""

    def __init__(self, fs: FileSystem, real: str, start: bytes, codec: str) -> None:
        self._fs, self._real = fs, real
        self._offset, self._ended = 0, False
        self._decoder = None
        if codec != "utf-8":
            self._decoder = codecs.getincrementaldecoder(codec)("backslashreplace")
        self._ends_in_cr = False
        self._buffer = self._convert(start).removeprefix(codecs.BOM_UTF8)
        if b"\n" not in self._buffer and b"\r" in self._buffer:
            self._ends_in_cr = True
            self._buffer = self._buffer.replace(b"\r", b"\n")
        self._whole = self._buffer if self._ended else None

    @property
    def total(self) -> int | None:
        whole = self._whole
        return None if whole is None else whole.count(b"\n") + (not whole.endswith(b"\n"))

    async def any_left(self) -> bool:
        return bool(self._buffer) or await self._more()

    async def skip(self, count: int) -> int:
        """How many lines there were to skip."""
        left, partial = count, False
        while left and await self.any_left():
            if (found := self._buffer.count(b"\n")) < left:
                left, partial, self._buffer = left - found, self._buffer[-1:] != b"\n", b""
            else:
                end = -1
                for _ in range(left):
                    end = self._buffer.index(b"\n", end + 1)
                left, partial, self._buffer = 0, False, self._buffer[end + 1 :]
        return count - left + partial

    async def take(self, count: int) -> bytes:
        """Up to `count` lines, or enough to fill a page. Of a very long line, only its start."""
        if self._ended and len(self._buffer) <= MAX_BYTES and self._buffer.count(b"\n") < count:
            data, self._buffer = self._buffer, b""
            return data
        rows: list[bytes] = []
        size = at = 0
        while len(rows) < count and size < MAX_BYTES:
            if (end := self._buffer.find(b"\n", at, at + _LINE_BYTES)) >= 0:
                row, at = self._buffer[at:end], end + 1
            else:
                self._buffer, at = self._buffer[at:], 0
                if len(self._buffer) < _LINE_BYTES and await self._more():
                    continue
                if not (row := self._buffer[:_LINE_BYTES]):
                    break
                await self.skip(1)
            rows.append(row)
            size += min(len(row), MAX_LINE)
        self._buffer = self._buffer[at:]
        return b"\n".join(rows) + b"\n"

    async def _more(self) -> bool:
        if self._ended:
            return False
        await asyncio.sleep(0)  # a long skip must leave other sessions, and a cancel, their turn
        data = self._convert(await self._fs.read(self._real, self._offset, _CHUNK))
        self._buffer += data.replace(b"\r", b"\n") if self._ends_in_cr else data
        return bool(data)

    def _convert(self, data: bytes) -> bytes:
        self._offset += len(data)
        self._ended = len(data) < _CHUNK
        if self._decoder is None:
            return data
        try:
            return self._decoder.decode(data, self._ended).encode(errors="backslashreplace")
        except UnicodeError as error:
            raise ToolError(f"{error}. Name the byte order, as in utf-16-le.") from None
