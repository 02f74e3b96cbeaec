"""Chooses a backend. None is trusted until a forbidden write has failed under it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from dsh.sandbox import Policy

from ._backend import Backend
from ._bubblewrap import Bubblewrap
from ._seatbelt import Seatbelt


class Backends:
    def __init__(self, wanted: str) -> None:
        self._wanted = wanted
        self._candidates = [it for it in _best_first() if wanted in ("auto", it.name)]
        self._faults: dict[str, str | None] = {}
        self._chosen = WeakKeyDictionary[Policy, tuple[Backend | None, str]]()

    def choose(self, policy: Policy) -> tuple[Backend | None, str]:
        """A backend, or else why there is none."""
        if policy not in self._chosen:
            self._chosen[policy] = self._search(policy)
        return self._chosen[policy]

    def close(self) -> None:
        for backend in self._candidates:
            backend.close()

    def _search(self, policy: Policy) -> tuple[Backend | None, str]:
        reasons: list[str] = []
        for backend in self._candidates:
            if not (why := backend.cannot(policy)) and backend.name not in self._faults:
                self._faults[backend.name] = probe(backend)
            if not (why := why or self._faults[backend.name]):
                return backend, ""
            reasons.append(f"{backend.name}: {why}")
        found = "; ".join(reasons) or f"backend {self._wanted!r} on {sys.platform}"
        return None, f"no sandbox can confine it ({found})"


def _best_first() -> list[Backend]:
    if sys.platform == "darwin":
        return [Seatbelt()]
    if sys.platform != "linux":
        return []
    from ._kernel import ABI_SOCKETS, landlock_abi
    from ._landlock import Landlock

    # Landlock is the faster, but an older one can only shut out Unix sockets altogether.
    both: list[Backend] = [Landlock(), Bubblewrap()]
    return both if landlock_abi() >= ABI_SOCKETS else both[::-1]


def probe(backend: Backend) -> str | None:
    """What is wrong with the backend on this machine, if anything."""

    def run(argv: Sequence[str]) -> "subprocess.CompletedProcess[bytes]":
        return subprocess.run(argv, cwd=top, env={}, input=b"", capture_output=True, timeout=20)

    try:
        with tempfile.TemporaryDirectory(prefix="dsh-probe-") as made:
            top = os.path.realpath(made)
            os.mkdir(inner := os.path.join(top, "inner"))
            policy = Policy("probe", inner, inner, (inner,), (), (), (), True, {})
            script = "echo >no; command -p chmod 700 inner && echo >inner/yes"
            done = backend.start(policy, ["/bin/sh", "-c", script], run)
            if os.path.exists(os.path.join(top, "no")):
                return "it let a forbidden write through"
            if not os.path.exists(os.path.join(inner, "yes")):
                return done.stderr.decode(errors="replace").strip()[:200] or "it ran nothing"
    except (OSError, subprocess.SubprocessError) as error:
        return str(error)
    return None
