"""`dsh batch` with a paced model: CPU against the original, memory by size, Temporal's overhead.

Each task has its own copy of a small project, reads 8 files, runs a command that changes one, and
answers: 10 steps. Ours also makes the diff and runs a check. The original, started once for each
task, gets its copy for nothing. CPU is that of the command and all that it started.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from dsh.testing import Answer, Cli, Model, Reply, Request, User, call

TASK = "Read the files, and add a line."


class Cost(NamedTuple):
    tasks: int
    wall: float
    cpu: float
    peak_mb: float

    def __str__(self) -> str:
        return (
            f"{self.tasks:7,}{self.wall:9.1f}{self.cpu / self.tasks * 1000:13.1f}"
            f"{self.tasks / self.cpu:13.2f}{self.peak_mb:9.0f}"
        )


class Bench:
    def __init__(self, user: User, model: Model, pace: float) -> None:
        self.user = user
        self.pace = pace
        self._model = model
        self._steps = 0
        model.script = self._answer
        for number in range(20):
            user.write(f"project/{number}.txt", f"line of file {number}, with some words\n" * 55)

    def _answer(self, request: Request) -> Answer:
        self._model.requests.clear()
        self._steps += 1
        if (step := len(request.results)) == 9:
            return Reply(
                "Added." if "line of file 7" in str(request.results) else "", delay=self.pace
            )
        change = call("bash", description="Add a line", command="echo added >> 0.txt")
        chosen = call("read", file_path=f"{step}.txt") if step < 8 else change
        return Reply(calls=[chosen], delay=self.pace)

    def ours(self, count: int, concurrency: int, *options: str) -> Cost:
        task = {"task": TASK, "workspace": "project", "check": "grep -q added 0.txt"}
        self.user.write(
            "t.jsonl", "".join(f"{json.dumps({'id': it, **task})}\n" for it in range(count))
        )
        shutil.rmtree(out := self.user.workspace / "out", ignore_errors=True)
        command = [Cli(self.user).executable, "batch", "t.jsonl", "--out", "out"]
        cost = self._measure([*command, "-j", str(concurrency), *options], self.user.workspace)
        results = [json.loads(it) for it in (out / "results.jsonl").read_bytes().splitlines()]
        if [(it["passed"], it["steps"]) for it in results] != [(True, 10)] * count:
            sys.exit(f"the batch did not do the work: {results[0]}")
        return cost._replace(tasks=count)

    def original(self, program: Path, count: int) -> Cost:
        """After one run that is not measured, in which it unpacks itself."""
        reporters = ("session-log-deepseek", "plugin-package-inventory-deepseek")
        self.user.write_patch(
            [{"id": it, "disabled": True} for it in reporters], "cordis.patch.yml"
        )
        costs: list[Cost] = []
        for number in range(count + 1):
            copy = self.user.folder / f"copy{number}"
            shutil.copytree(self.user.workspace / "project", copy)
            before = self._steps
            costs.append(self._measure([str(program), "--profile", "headless", TASK], copy))
            if self._steps - before != 10 or "added" not in (copy / "0.txt").read_text():
                sys.exit("the original did not do the work.")
        _, walls, cpus, peaks = zip(*costs[1:], strict=True)
        return Cost(count, sum(walls), sum(cpus), max(peaks))

    def _measure(self, command: list[str], cwd: Path) -> Cost:
        began, env = time.monotonic(), self.user.env | {"DSH_TELEMETRY_DISABLED": "1"}
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
            if process.returncode:
                output.seek(0)
                sys.exit(output.read().decode(errors="replace")[-2000:])
        cpu = usage.ru_utime + usage.ru_stime
        return Cost(1, time.monotonic() - began, cpu, usage.ru_maxrss / 1024)


def cpu_of(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def cluster(user: User, program: str) -> Generator[tuple[list[str], list[int]]]:
    """A dev server and one worker. Gives the options for a batch, and their process ids."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{(port := free.getsockname()[1])}"
    options, cli = ["--address", address, "--store", str(user.folder / "store")], Cli(user)
    temporal = Cli(user, program)
    try:
        start = ("server", "start-dev", "--headless", "--ip", "127.0.0.1", "-p", str(port))
        server = temporal.start(*start, "--db-filename", user.folder / "temporal.db")
        while temporal.run("workflow", "list", "--address", address).code:
            time.sleep(0.2)
        (worker := cli.start("worker", *options, "-j", "100")).expect("serving")
        yield ["--engine", "temporal", *options], [server.pid, worker.pid]
    finally:
        cli.close()
        temporal.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, nargs="+", default=[1000], help="try: 1000 10000")
    parser.add_argument("--pace", type=float, default=0.2, help="seconds before each reply")
    parser.add_argument("--temporal", metavar="PROGRAM", default=shutil.which("temporal"))
    parser.add_argument("--peers-dir", type=Path, default=Path.home() / ".cache/dsh-race/peers")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Model(strict=False) as model:
        bench = Bench(user := User(Path(folder), model), model, options.pace)
        print(
            f"{'':32}{'tasks':>7}{'wall s':>9}{'CPU ms/task':>13}{'tasks/CPU-s':>13}{'peak MB':>9}"
        )
        costs: list[Cost] = []
        for count in options.tasks:
            costs.append(bench.ours(count, 100))
            print(f"{'embedded, 100 at once':32}{costs[-1]}", flush=True)
        runtime = "dsh-bin/lib/*/site-packages/*/runtime/deepseek-harness-sdk-runtime-*64"
        if program := next(options.peers_dir.glob(runtime), None):
            user.env["PATH"] += f"{os.pathsep}{options.peers_dir}/bwrap/bin"
            print(f"{'the original, once a task':32}{(theirs := bench.original(program, 5))}")
            ratio = theirs.cpu / theirs.tasks / (costs[0].cpu / costs[0].tasks)
            print(f"tasks for each CPU-second: {ratio:.1f} times the original's")
        else:
            print("the original is left out: run scripts/race/install-peers")
        if not options.temporal:
            print("Temporal is left out: give --temporal PROGRAM")
            return
        bench.pace = 0
        with cluster(user, options.temporal) as (engine, pids):
            bench.ours(2, 1, *engine)
            alone = bench.ours(40, 1)
            before = sum(map(cpu_of, pids))
            remote = bench.ours(40, 1, *engine)
            remote = remote._replace(cpu=remote.cpu + sum(map(cpu_of, pids)) - before)
        print(f"{'embedded, unpaced, in turn':32}{alone}")
        print(f"{'Temporal, with server, worker':32}{remote}")
        wall, cpu = ((remote[at] - alone[at]) / alone.tasks * 1000 for at in (1, 2))
        print(f"Temporal's overhead for each task: {wall:.0f} ms, and {cpu:.0f} ms of CPU")


if __name__ == "__main__":
    main()
