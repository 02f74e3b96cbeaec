"""System calls on resolved paths.

A running command can swap a folder for a link after its path was checked. On Linux the kernel
says where a descriptor really leads, so that is checked again once it is open.
"""

import errno
import os
import stat
import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from typing import Literal

Kind = Literal["file", "folder", "link", "other"]
_HAS_PROC = sys.platform == "linux" and os.path.isdir("/proc/self/fd")
_OPEN = os.O_NONBLOCK | os.O_NOFOLLOW


def expand(path: str, temp: Callable[[], str]) -> str:
    """Models are told of `$TMPDIR`, and give it to file tools as they do `~`."""
    first, slash, rest = path.partition("/")
    if first in ("$TMPDIR", "${TMPDIR}"):
        return temp() + slash + rest
    return os.path.expanduser(path) if first == "~" else path


def resolve(path: str) -> str:
    if _HAS_PROC:  # a fifth of the time of realpath
        try:
            handle = os.open(path, os.O_PATH)
        except OSError:
            return os.path.realpath(path)
        try:
            if (real := os.readlink(f"/proc/self/fd/{handle}")).startswith("/"):
                return real
        finally:
            os.close(handle)
    return os.path.realpath(path)


def describe(real: str) -> tuple[Kind, int, float]:
    found = os.stat(real)
    return _kind(found.st_mode), found.st_size, found.st_mtime


def entries(real: str) -> dict[str, Kind]:
    with os.scandir(real) as found:
        return {it.name: _kind(it.stat(follow_symlinks=False).st_mode) for it in found}


def open_regular(real: str, flags: int = os.O_RDONLY) -> tuple[int, int]:
    """A descriptor, and the file's size. It never waits on a pipe."""
    file = os.open(real, flags | _OPEN)
    try:
        found = os.fstat(file)
        if stat.S_ISDIR(found.st_mode):
            raise IsADirectoryError
        if not stat.S_ISREG(found.st_mode):
            raise OSError("it is a device, pipe or socket, not a regular file")
        if flags == os.O_RDONLY:
            _confirm(file, real)
    except BaseException:
        os.close(file)
        raise
    return file, found.st_size


def read_and_close(file: int, offset: int, size: int | None, length: int) -> bytes:
    """`length` is a hint only: files grow, and those of /proc say that they are empty."""
    try:
        if offset:
            os.lseek(file, offset, os.SEEK_SET)
        parts: list[bytes] = []
        left, step = sys.maxsize if size is None else size, max(length - offset, 65_536)
        while left and (part := os.read(file, min(left, step))):
            parts.append(part)
            left, step = left - len(part), 65_536
        return b"".join(parts)
    finally:
        os.close(file)


@contextmanager
def pinned(real: str) -> Generator[str]:
    """A spelling of the path whose folder stays the one that was checked."""
    if not _HAS_PROC:
        yield real
        return
    folder, name = os.path.split(real)
    handle = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        _confirm(handle, folder)
        yield f"/proc/self/fd/{handle}/{name}"
    finally:
        os.close(handle)


def replace(real: str, data: bytes) -> None:
    with suppress(FileExistsError):  # a file is in the way, which the next step reports better
        os.makedirs(os.path.dirname(real), exist_ok=True)
    with pinned(real) as path:
        try:
            file, _ = open_regular(path, os.O_RDWR)
        except FileNotFoundError:
            _swap_in(path, data, None)
            return None
        with open(file, "r+b", buffering=0) as existing:
            if not (old := os.fstat(file)).st_mode & 0o222:
                raise OSError("it is marked read-only; if it is meant to change, chmod it first")
            if old.st_nlink == 1:
                with suppress(PermissionError):  # its folder or its owner is not ours
                    return _swap_in(path, data, old)
            before = existing.readall()
            try:
                _overwrite(file, data)
            except OSError:
                _overwrite(file, before)
                raise


def has_names_outside(real: str, roots: tuple[str, ...]) -> bool:
    """Whether the file has hard links that do not lie below `roots`."""
    try:
        found = os.stat(real)
    except OSError:
        return False
    missing, folders = found.st_nlink, list(roots)
    if missing == 1 or not stat.S_ISREG(found.st_mode):
        return False
    while folders and missing:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders += [] if entry.path in roots else [entry.path]
                elif entry.inode() == found.st_ino:
                    missing -= os.path.samestat(entry.stat(follow_symlinks=False), found)
    return missing > 0


def _kind(mode: int) -> Kind:
    kinds: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
    return kinds.get(stat.S_IFMT(mode), "other")


def _confirm(handle: int, real: str) -> None:
    if _HAS_PROC and os.readlink(f"/proc/self/fd/{handle}").removesuffix(" (deleted)") != real:
        raise OSError(errno.ESTALE, "it moved while it was being opened; try again")


def _swap_in(path: str, data: bytes, old: os.stat_result | None) -> None:
    fresh = os.path.join(os.path.dirname(path), f".dsh-{os.urandom(6).hex()}")
    file, named = _draft(fresh, 0o600 if old else 0o666)
    try:
        try:
            _overwrite(file, data)
            if old:
                os.fchown(file, old.st_uid, old.st_gid)
                os.fchmod(file, stat.S_IMODE(old.st_mode))
                _copy_attributes(path, file)
            if not named:  # any `src_dir_fd` makes Python call linkat, which follows the link
                os.link(f"/proc/self/fd/{file}", fresh, src_dir_fd=file)
        finally:
            os.close(file)
        os.replace(fresh, path)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(fresh)
        raise


def _draft(name: str, mode: int) -> tuple[int, bool]:
    """A new file, and whether it has that name yet. Without one, a crash leaves nothing of it."""
    if _HAS_PROC:
        with suppress(OSError):  # not every file system can
            return os.open(os.path.dirname(name), os.O_RDWR | os.O_TMPFILE, mode), False
    return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _OPEN, mode), True


def _copy_attributes(path: str, file: int) -> None:
    """Access lists and labels are extended attributes."""
    if sys.platform == "linux":
        with suppress(OSError):
            for name in os.listxattr(path):
                with suppress(OSError):
                    os.setxattr(file, name, os.getxattr(path, name))


def _overwrite(file: int, data: bytes) -> None:
    os.lseek(file, 0, os.SEEK_SET)
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(file, rest) :]
    os.ftruncate(file, len(data))
