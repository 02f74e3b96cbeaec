"""bubblewrap: a read-only view of the machine, with the writable folders mounted over it."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath

from dsh.sandbox import Policy, within

from ._backend import Backend, T

# bwrap dies of these, and would take the command's answer to them with it.
_SIGNALS = "INT,TERM,HUP,QUIT,TSTP"
# A socket that is mounted in from another network namespace is not in /proc/net/unix.
_USUAL_SOCKETS = (
    "/run/docker.sock",
    "/var/run/docker.sock",
    "/run/podman/podman.sock",
    "/run/containerd/containerd.sock",
    "/run/dbus/system_bus_socket",
)


class Bubblewrap(Backend):
    name = "bubblewrap"

    @cached_property
    def _program(self) -> str | None:
        return (found := shutil.which("bwrap")) and os.path.realpath(found)

    def cannot(self, policy: Policy) -> str | None:
        if self._program and policy.lets_write(self._program):
            return f"commands could replace {self._program}"
        return None

    def start(self, policy: Policy, argv: Sequence[str], spawn: Callable[[Sequence[str]], T]) -> T:
        from . import _kernel as kernel

        if self._program is None:
            raise OSError("bwrap is not installed")
        outer = ["/usr/bin/env", f"--ignore-signal={_SIGNALS}", self._program]
        inner = ["/usr/bin/env", f"--default-signal={_SIGNALS}", "--"]
        whole = [*outer, *_arguments(policy), "--", *inner, *argv]
        if kernel.landlock_abi() < kernel.ABI_SCOPES:
            return spawn(whole)
        # Abstract sockets have no path to mount over.
        scope = kernel.SCOPE_ABSTRACT_SOCKETS
        thread = kernel.ConfinedThread(lambda: kernel.restrict(0, scope, ()))
        try:
            return thread.run(lambda: spawn(whole))
        finally:
            thread.close()


def _arguments(policy: Policy) -> Iterator[str]:
    yield from ("--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")
    yield from () if policy.network else ("--unshare-net",)
    yield from ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
    # A mount point cannot be renamed, which keeps a hidden path from being moved and replaced.
    pins = {str(it) for hole in policy.holes for it in PurePath(hole).parents}
    for path in sorted({*policy.writable, *filter(policy.lets_write, pins)}):
        yield from ("--bind-try", path, path)
    for hooks in (os.path.join(folder, "hooks") for folder in policy.git_folders):
        if os.path.isdir(hooks) and not os.path.islink(hooks):
            yield from ("--ro-bind", hooks, hooks)
    for path in policy.hidden:
        if within(os.path.dirname(path), policy.hidden):
            continue
        if os.path.isdir(path):
            yield from ("--tmpfs", path)
            for shown in policy.shown:
                yield from ("--ro-bind-try", shown, shown) if within(shown, (path,)) else ()
            yield from ("--remount-ro", path)
        elif os.path.exists(path):
            yield from ("--ro-bind", "/dev/null", path)
    for path in _sockets():
        if not within(path, (policy.temp, "/dev", *policy.hidden)):
            yield from ("--ro-bind", "/dev/null", path)


def _sockets() -> set[str]:
    """Sockets that are bound now: a read-only mount does not stop a connection."""
    rows = os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines()
    named = {row.split(None, 7)[-1] for row in rows}.union(_USUAL_SOCKETS)
    found: set[str] = set()
    for path in named:
        with suppress(OSError):
            if path.startswith("/") and stat.S_ISSOCK(os.stat(path).st_mode):
                found.add(os.path.realpath(path))
    return found
