"""Landlock can only allow. So a path is hidden by allowing all that lies beside it and beside
its ancestors, and the rules are made again when one of those folders changes."""

import os
import stat
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from glob import glob
from pathlib import PurePath

from dsh.sandbox import Policy, within

from . import _attributes as attributes
from . import _kernel as kernel
from . import _seccomp as seccomp
from ._backend import Backend, T

_FILE = kernel.READ_FILE | kernel.WRITE_FILE | kernel.TRUNCATE
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")


class _Domain:
    """One thread serves a policy, so that its commands can signal each other."""

    def __init__(self, policy: Policy) -> None:
        above = {str(parent) for path in policy.hidden for parent in PurePath(path).parents}
        above |= {"/", "/dev"}  # root could read any hidden file from its disk's device
        self._ancestors = {it for it in above if not within(it, policy.hidden)}
        # POSIX semaphores, which process pools need, are files in /dev/shm.
        # It stays shut if TMPDIR is there, with the files of dsh and of other sessions.
        shut = "/dev/shm" in self._ancestors or within(policy.temp, ("/dev/shm",))
        self._writable = policy.writable if shut else (*policy.writable, "/dev/shm")
        self._state: list[int | None] = []
        self._thread: kernel.ConfinedThread | None = None

    def thread(self, policy: Policy) -> kernel.ConfinedThread:
        state = [_stamp(folder, "st_ctime_ns") for folder in self._ancestors]
        state += [_stamp(path, "st_ino") for path in (*policy.writable, *policy.shown)]
        if self._thread is None or state != self._state:
            self.close()
            self._state = []
            self._thread = kernel.ConfinedThread(lambda: self._confine(policy))
            if (listener := self._thread.run(attributes.divert)) is not None:
                attributes.supervise(listener, (*self._writable, "/dev/pts"))
            self._state = state
        return self._thread

    def close(self) -> None:
        if self._thread:
            self._thread.close()
            self._thread = None

    def _confine(self, policy: Policy) -> None:
        abi = kernel.landlock_abi()
        handled = _FILE | kernel.CHANGE_FOLDER | kernel.MAKE_DEVICE
        handled |= kernel.RESOLVE_UNIX if abi >= kernel.ABI_SOCKETS else 0
        scopes = kernel.SCOPE_ABSTRACT_SOCKETS | kernel.SCOPE_SIGNALS
        kernel.restrict(handled, scopes if abi >= kernel.ABI_SCOPES else 0, self._rules(policy))
        kernel.shield_harness()
        if not policy.network:
            seccomp.filter_sockets([kernel.AF_UNIX, kernel.AF_NETLINK], allow=True)
        if abi < kernel.ABI_SOCKETS:
            seccomp.filter_sockets([kernel.AF_UNIX], allow=False)

    def _rules(self, policy: Policy) -> Iterator[tuple[str, int]]:
        closed = self._ancestors.union(policy.hidden)
        closed.update(it for it in glob("/dev/*") if stat.S_ISBLK(_stamp(it, "st_mode") or 0))
        for folder in self._ancestors:
            with suppress(OSError), os.scandir(folder) as entries:
                yield from ((it.path, kernel.READ_FILE) for it in entries if it.path not in closed)
        yield from ((path, kernel.READ_FILE) for path in policy.shown)
        yield from ((f"/dev/{name}", _FILE) for name in _DEVICES)
        yield from ((path, _FILE | kernel.CHANGE_FOLDER) for path in self._writable)
        yield policy.temp, kernel.RESOLVE_UNIX | _FILE


def _stamp(path: str, field: str) -> int | None:
    try:
        return getattr(os.stat(path), field)
    except OSError:
        return None


class Landlock(Backend):
    name = "landlock"

    def __init__(self) -> None:
        self._domains = weakref.WeakKeyDictionary[Policy, _Domain]()

    def cannot(self, policy: Policy) -> str | None:
        if holes := policy.holes:
            return f"it cannot hide {holes[0]}, which is inside the workspace"
        if not seccomp.knows_processor():
            return "it cannot filter system calls on this processor"
        return None

    def start(self, policy: Policy, argv: Sequence[str], spawn: Callable[[Sequence[str]], T]) -> T:
        if kernel.landlock_abi() < kernel.ABI_TRUNCATE:
            raise OSError("it needs Linux 6.2 or later, with Landlock switched on")
        if (domain := self._domains.get(policy)) is None:
            domain = self._domains[policy] = _Domain(policy)
            weakref.finalize(policy, domain.close)
        return domain.thread(policy).run(lambda: spawn(argv))

    def close(self) -> None:
        for domain in self._domains.values():
            domain.close()
