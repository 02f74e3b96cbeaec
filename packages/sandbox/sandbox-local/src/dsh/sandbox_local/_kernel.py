"""The Linux calls that confine one thread, and a thread to spawn from.

A child inherits the limits of the thread that spawns it. That is ten times as fast as confining
the child itself, which would need a full fork of the harness.
"""

import ctypes
import os
import queue
import struct
import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

# The Landlock versions that first covered truncation; signals and abstract sockets; all sockets.
ABI_TRUNCATE, ABI_SCOPES, ABI_SOCKETS = 3, 6, 9
WRITE_FILE, READ_FILE, TRUNCATE, RESOLVE_UNIX = 1 << 1, 1 << 2, 1 << 14, 1 << 16
MAKE_DEVICE = 1 << 6 | 1 << 11
CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14)) & ~MAKE_DEVICE
SCOPE_ABSTRACT_SOCKETS, SCOPE_SIGNALS = 1, 2
AF_UNIX, AF_NETLINK = 1, 16

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PR_SET_DUMPABLE, _PR_SET_NO_NEW_PRIVS = 4, 38
# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID and NET_BIND_SERVICE.
EVERYDAY = 0b100_1111_1011
READ_PROCESSES = 1 << 19  # SYS_PTRACE

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> int:
    function = getattr(_libc, name)
    result = function(*(ctypes.c_long(it) if isinstance(it, int) else it for it in arguments))
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result


@cache
def landlock_abi() -> int:
    try:
        return call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict(handled: int, scopes: int, rules: Iterable[tuple[str, int]]) -> None:
    """Of the `handled` rights, leave this thread only those that `rules` give below a path."""
    attributes = struct.pack("3Q", handled, 0, scopes)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    try:
        for path, rights in rules:
            try:
                handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            except OSError:
                continue
            rule = struct.pack("=Qi", rights & handled, handle)
            # A rule that is refused only leaves its path closed.
            _libc.syscall(_ADD_RULE, ruleset, 1, rule, 0)
            os.close(handle)
        call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def shield_harness() -> None:
    """Keep this thread's children from reading the harness's memory and environment through it."""
    call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)
    keep_capabilities(EVERYDAY)


def keep_capabilities(kept: int) -> None:
    """Leave this thread no others, if it is root's."""
    header, sets = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
    call("capget", header, sets)
    effective, permitted = (it & kept for it in struct.unpack("6I", sets.raw)[:2])
    call("capset", header, struct.pack("6I", effective, permitted, 0, 0, 0, 0))


class ConfinedThread:
    def __init__(self, confine: Callable[[], None]) -> None:
        self._work = queue.SimpleQueue[Callable[[], object] | None]()
        self._done = queue.SimpleQueue[tuple[Any, BaseException | None]]()
        threading.Thread(target=self._serve, name="dsh sandbox", daemon=True).start()
        try:
            self.run(confine)
        except BaseException:
            self.close()
            raise

    def run(self, work: Callable[[], T]) -> T:
        self._work.put(work)
        result, error = self._done.get()
        if error:
            raise error
        return result

    def close(self) -> None:
        self._work.put(None)

    def _serve(self) -> None:
        while work := self._work.get():
            try:
                self._done.put((work(), None))
            except BaseException as error:
                self._done.put((None, error))
            del work  # an idle thread must not keep the last command alive
