"""Filters on the system calls of one thread and its children, for what Landlock leaves open."""

import ctypes
import errno
import os
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ._kernel import call


class _Machine(NamedTuple):
    audit_arch: int
    socket: int
    seccomp: int


_Step = tuple[int, int, int, int]
_MACHINES = {
    "x86_64": _Machine(0xC000003E, 41, 317),
    "aarch64": _Machine(0xC00000B7, 198, 277),
    "riscv64": _Machine(0xC00000F3, 198, 277),
}
_LOAD, _EQUAL, _AT_LEAST, _ANSWER = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _FIRST_ARGUMENT = 0, 4, 16
_PERMIT, _NOTIFY = 0x7FFF0000, 0x7FC00000
_DENY, _MISSING = 0x00050000 | errno.EACCES, 0x00050000 | errno.ENOSYS
_NEW_LISTENER, _WAIT_KILLABLE = 1 << 3, 1 << 5
_IO_URING_SETUP = 425


def knows_processor() -> bool:
    return os.uname().machine in _MACHINES


def filter_sockets(families: list[int], *, allow: bool) -> None:
    """Let this thread make sockets only of `families`, or of all but those."""
    listed, other = (_PERMIT, _DENY) if allow else (_DENY, _PERMIT)
    steps = [
        *_when([_IO_URING_SETUP], _MISSING),  # a ring makes sockets without the call
        (_EQUAL, 1, 0, _MACHINES[os.uname().machine].socket),
        (_ANSWER, 0, 0, _PERMIT),
        (_LOAD, 0, 0, _FIRST_ARGUMENT),
        *_when(families, listed),
        (_ANSWER, 0, 0, other),
    ]
    _install(steps, _DENY, 0)


def listen(numbers: Iterable[int], missing: Iterable[int]) -> int:
    """A descriptor on which those calls wait for an answer. `missing` ones fail with ENOSYS."""
    steps = [*_when(numbers, _NOTIFY), *_when(missing, _MISSING), (_ANSWER, 0, 0, _PERMIT)]
    return _install(steps, _PERMIT, _NEW_LISTENER | _WAIT_KILLABLE)


def _when(values: Iterable[int], answer: int) -> Iterator[_Step]:
    for value in values:
        yield from ((_EQUAL, 0, 1, value), (_ANSWER, 0, 0, answer))


def _install(steps: list[_Step], foreign: int, flags: int) -> int:
    """`steps` begin with the call's number loaded. `foreign` answers 32-bit programs."""
    machine = _MACHINES[os.uname().machine]
    program = [
        (_LOAD, 0, 0, _ARCH),
        (_EQUAL, 1, 0, machine.audit_arch),
        (_ANSWER, 0, 0, foreign),
        (_LOAD, 0, 0, _NUMBER),
        (_AT_LEAST, 0, 1, 0x40000000),  # the x32 numbers
        (_ANSWER, 0, 0, _MISSING),
        *steps,
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    return call("syscall", machine.seccomp, 1, flags, described)
