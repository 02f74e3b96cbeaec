"""One log file. It only ever holds whole lines, and a lock that dies with its holder guards it."""

import asyncio
import fcntl
import os
from array import array
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from dsh.core import DshError

MAX_LINE_BYTES = 256 * 1024**2
_sync = getattr(os, "fdatasync", os.fsync)


class FileJournal:
    def __init__(self, path: Path, *, write: bool, create: bool = False) -> None:
        self.path = path
        self.repairs: list[str] = []
        self._write = write
        self._offsets = array("Q", [0])  # where each line starts, then where the last one ends
        self._synced = 0
        self._folder_synced = not create
        flags = os.O_RDWR | os.O_APPEND if write else os.O_RDONLY
        try:
            self._fd = os.open(path, flags | (os.O_CREAT | os.O_EXCL if create else 0), 0o600)
        except OSError as error:
            raise DshError(f"cannot open {path}: {error.strerror}.") from None
        if write:
            self._lock()

    def scan(self) -> Iterator[bytes]:
        with open(self._fd, "rb", buffering=1 << 18, closefd=False) as file:
            file.seek(self._offsets[-1])
            while line := file.readline(MAX_LINE_BYTES):
                size, whole = len(line), line.endswith(b"\n")
                if not whole and size == MAX_LINE_BYTES:
                    line = b"\n"  # in its place, so that it counts as a damaged line
                    while not whole and (more := file.readline(1 << 20)):
                        size, whole = size + len(more), more.endswith(b"\n")
                if not whole:
                    if self._write:
                        self._set_aside(file)
                    return
                self._offsets.append(self._offsets[-1] + size)
                yield line

    def line(self, index: int) -> bytes:
        start, end = self._offsets[index], self._offsets[index + 1]
        if self._fd >= 0:
            return os.pread(self._fd, end - start, start)
        with self.path.open("rb") as file:  # a closed session can still be read
            return os.pread(file.fileno(), end - start, start)

    def append(self, line: bytes) -> None:
        if len(line) > MAX_LINE_BYTES:
            raise DshError(f"cannot log an event of over {MAX_LINE_BYTES >> 20} MiB. Use a file.")
        end = self._offsets[-1]
        try:
            written = os.write(self._fd, line)
            while written < len(line):
                written += os.write(self._fd, memoryview(line)[written:])
        except OSError as error:
            with suppress(OSError):
                os.ftruncate(self._fd, end)
            raise self._unwritable(error) from None
        self._offsets.append(end + len(line))

    async def sync(self) -> None:
        if self._synced < (end := self._offsets[-1]):
            try:
                await asyncio.to_thread(self._flush)
            except OSError as error:
                raise self._unwritable(error) from None
            self._synced = end

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1

    def _flush(self) -> None:
        _sync(self._fd)
        if not self._folder_synced:  # a new file is safe only once its name is
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
            self._folder_synced = True

    def _lock(self) -> None:
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise DshError(
                f"session {self.path.stem} is in use by another dsh. Stop that one, or fork it."
            ) from None

    def _set_aside(self, log: BinaryIO) -> None:
        import shutil

        aside = self.path.with_suffix(".torn")
        try:
            with aside.open("ab") as file:
                log.seek(self._offsets[-1])
                shutil.copyfileobj(log, file)
                file.write(b"\n")
            os.ftruncate(self._fd, self._offsets[-1])
        except OSError as error:
            raise self._unwritable(error) from None
        self.repairs.append(f"The log ended in an unfinished line, which is now in {aside}.")

    def _unwritable(self, error: OSError) -> DshError:
        return DshError(
            f"cannot write {self.path}: {error.strerror}. Fix that, then resume the session."
        )
