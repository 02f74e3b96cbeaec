"""Keeps changes of mode, owner, times and extended attributes inside the writable folders.

Landlock has no rights for these. So seccomp hands each such call to a thread of ours, which opens
the file, sees where it really is, and makes the change on that same handle. The command's own
call never goes ahead, so it cannot swap the path after the check.
"""

import errno
import fcntl
import os
import re
import select
import stat
import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from dsh.sandbox import within

from . import _kernel as kernel
from . import _seccomp as seccomp


class _Call(NamedTuple):
    x86_64: int
    generic: int | None  # its number on the other processors
    function: str  # of libc, which does the same to a path
    parameters: str


# d: a descriptor; p: a path; l: a path whose last link is not followed; f: AT_ flags; i: a number;
# s: a string; v: a buffer, with its size next; t and T: 16 and 32 bytes of times, or null.
_CALLS = (
    _Call(90, None, "chmod", "pi"),
    _Call(91, 52, "chmod", "di"),
    _Call(268, 53, "chmod", "dpi"),
    _Call(452, 452, "chmod", "dpif"),
    _Call(92, None, "chown", "pii"),
    _Call(93, 55, "chown", "dii"),
    _Call(94, None, "chown", "lii"),
    _Call(260, 54, "chown", "dpiif"),
    _Call(132, None, "utime", "pt"),
    _Call(235, None, "utimes", "pT"),
    _Call(261, None, "utimes", "dpT"),
    _Call(280, 88, "utimensat", "dpTf"),
    _Call(188, 5, "setxattr", "psvii"),
    _Call(189, 6, "setxattr", "lsvii"),
    _Call(190, 7, "setxattr", "dsvii"),
    _Call(197, 14, "removexattr", "ps"),
    _Call(198, 15, "removexattr", "ls"),
    _Call(199, 16, "removexattr", "ds"),
)
_NEWER = (463, 466, 469)  # setxattrat, removexattrat, file_setattr: programs fall back without them
_BY_NUMBER = {
    number: call
    for call in _CALLS
    if (number := call.x86_64 if os.uname().machine == "x86_64" else call.generic)
}
# From seccomp_unotify(2).
_RECEIVE, _SEND, _STILL_VALID, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40082104
_REQUEST = struct.Struct("QI4xi12x6Q")
_AT_FDCWD, _AT_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000
_OWN = re.compile(rb"/proc/(?:thread-)?self(?=/)|/dev(?=/fd/)")


def divert() -> int | None:
    """Hand over the calls of this thread's children. The result is for `supervise`."""
    try:
        return seccomp.listen(list(_BY_NUMBER), _NEWER)
    except OSError as error:
        if error.errno == errno.EBUSY:  # a process has one supervisor: this dsh runs under another
            return None
        raise


def supervise(listener: int, writable: tuple[str, ...]) -> None:
    """Answer until the last confined process has gone. Call it from a thread that is free."""
    threading.Thread(
        target=_serve, args=(listener, writable), name="dsh attributes", daemon=True
    ).start()


def _serve(listener: int, writable: tuple[str, ...]) -> None:
    try:
        kernel.keep_capabilities(kernel.EVERYDAY | kernel.READ_PROCESSES)
        with suppress(OSError):
            fcntl.ioctl(listener, _SET_FLAGS, 1)  # from Linux 6.6: wake us on the caller's core
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        while waiting.poll()[0][1] & (select.POLLIN | select.POLLERR):
            with suppress(OSError):  # the caller was killed
                _answer(listener, writable)
    finally:
        os.close(listener)


def _answer(listener: int, writable: tuple[str, ...]) -> None:
    fcntl.ioctl(listener, _RECEIVE, request := bytearray(_REQUEST.size))
    key, pid, number, *arguments = _REQUEST.unpack(request)
    call, failure = _BY_NUMBER[number], 0
    try:
        handle, values = _fetch(pid, call, arguments)
        try:
            fcntl.ioctl(listener, _STILL_VALID, struct.pack("Q", key))  # `pid` was the caller
            _change(handle, call.function, values, writable)
        finally:
            os.close(handle)
    except OSError as error:
        failure = error.errno or errno.EACCES
    except OverflowError:
        failure = errno.EFAULT
    fcntl.ioctl(listener, _SEND, struct.pack("QqiI", key, 0, -failure, 0))


def _fetch(pid: int, call: _Call, arguments: Sequence[int]) -> tuple[int, list[object]]:
    """A handle on the file that the caller means, and the call's other arguments."""

    def read(address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    folder, path, flags, values = _AT_FDCWD, None, 0, list[object]()
    for at, (letter, value) in enumerate(zip(call.parameters, arguments, strict=False)):
        if letter == "d":
            folder = (value + 2**31) % 2**32 - 2**31
        elif letter in "pl":
            path = _string(read, value) if value else None
            flags = _AT_NOFOLLOW if letter == "l" else 0
        elif letter == "f":
            flags = value
        elif letter == "i":
            values.append(value % 2**32)
        elif letter == "s":
            values.append(_string(read, value))
        else:
            size = {"t": 16, "T": 32}.get(letter) or min(arguments[at + 1], 65_536)
            values.append(read(value, size).ljust(size, b"\0") if value else None)
    return _open(pid, folder, path, flags), values


def _string(read: Callable[[int, int], bytes], address: int) -> bytes:
    text, ended, _ = read(address, 4096).partition(b"\0")
    if not ended:
        raise OSError(errno.ENAMETOOLONG, "")
    return text


def _open(pid: int, folder: int, path: bytes | None, flags: int) -> int:
    process = b"/proc/%d" % pid
    start = process + (b"/cwd" if folder == _AT_FDCWD else b"/fd/%d" % folder)
    if path is None and folder < 0:
        raise OSError(errno.EBADF, "")
    if path is None or (not path and flags & _AT_EMPTY_PATH):
        return os.open(start, os.O_PATH)
    if own := _OWN.match(path):  # as in the C library's lchmod
        path = process + path[own.end() :]
    whole = path and os.path.join(start, path)
    return os.open(whole, os.O_PATH | (os.O_NOFOLLOW if flags & _AT_NOFOLLOW else 0))


def _change(handle: int, function: str, values: list[object], writable: tuple[str, ...]) -> None:
    path = f"/proc/self/fd/{handle}"
    if (real := os.readlink(path)).startswith("/") and not within(real, writable):
        found = os.fstat(handle)
        touches_device = function.startswith("utime") and stat.S_ISCHR(found.st_mode)
        if found.st_nlink and not touches_device:
            raise OSError(errno.EACCES, "")
    if function == "utimensat":
        kernel.call(function, _AT_FDCWD, path.encode(), *values, 0)
    else:
        kernel.call(function, path.encode(), *values)
