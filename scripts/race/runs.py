"""Runs a harness once against a script, and times it."""

import gc
import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from time import perf_counter

from peers import Peer

from dsh.testing import Failure, Model, Reply, Request

TIMEOUT = 300
TASK = "Do the scripted task."
KIB = 1024


class RaceError(Exception):
    """A harness did not do the work, so its numbers mean nothing."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise RaceError(problem)


@dataclass
class Run:
    requests: list[Request]
    spawned: float
    exited: float
    cpu: float
    memory: int
    logged: int

    @property
    def first_request(self) -> float:
        return self.requests[0].arrived - self.spawned

    @property
    def gaps(self) -> list[float]:
        return [after.arrived - before.ended for before, after in pairwise(self.requests)]


def tree_memory(pid: int) -> int:
    """The sum of the resident high-water marks of a process and its live descendants."""
    total = 0
    with suppress(OSError, IndexError):
        total += KIB * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(tree_memory(int(child)) for child in children.read_text().split())
    return total


def disk_size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def environment(peer: Peer, url: str) -> dict[str, str]:
    """The peer's whole environment: nothing is inherited."""
    (peer.home / "tmp").mkdir(parents=True, exist_ok=True)
    base = {"HOME": str(peer.home), "TMPDIR": str(peer.home / "tmp"), "LANG": "C.UTF-8"}
    return base | {"PATH": f"{peer.peers_dir}/bwrap/bin:{os.defpath}"} | peer.configure(url)


def play(peer: Peer, workspace: Path, replies: Sequence[Reply], resume: bool = False) -> Run:
    """Run one task to its end. Every reply must be asked for once, and the last one printed."""
    pending = list(reversed(replies))
    memory: list[int] = []

    def script(_: Request) -> Reply | Failure:
        if len(pending) == 1:
            memory.append(tree_memory(process.pid))
        return pending.pop() if pending else Failure(400, "the script has ended")

    size = disk_size(peer.sessions)
    gc.collect()
    gc.disable()  # a collection in the server would count as the harness's time
    model = Model(script, strict=False)
    with model, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        env, argv = environment(peer, model.url), peer.argv(TASK, resume)
        spawned = perf_counter()
        process = subprocess.Popen(
            argv,
            cwd=workspace,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        handle = os.pidfd_open(process.pid)
        try:
            while not select.select([handle], [], [], 0.05)[0]:
                require(perf_counter() - spawned < TIMEOUT, f"still running after {TIMEOUT} s")
                if not pending:
                    memory.append(tree_memory(process.pid))
            exited = perf_counter()
        finally:
            os.close(handle)
            os.killpg(process.pid, signal.SIGKILL)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        printed, errors = out.read(), err.read()[-2000:].decode(errors="replace")

    asked = len(model.requests)
    require(process.returncode == 0, f"exit status {process.returncode}\n{errors}")
    require(asked == len(replies), f"{asked} requests for {len(replies)} replies\n{errors}")
    require("".join(replies[-1].pieces).encode() in printed, "the final text was not printed whole")
    cpu = usage.ru_utime + usage.ru_stime
    return Run(model.requests, spawned, exited, cpu, max(memory), disk_size(peer.sessions) - size)
