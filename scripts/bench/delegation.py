"""Many subagents at once, the step overhead of each way to drive dsh, and what start-up pays."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

from dsh.testing import Answer, Cli, Model, Reply, Request, User, call

ROWS = "subagent-worktree subagents subagent-local tool-subagent tool-workflow command-agents"
FILE = "".join(f"line {n} of a small file\n" for n in range(90))

# Each client is a process of its own, and parses all that it is sent.
RPC_CLIENT = """
import json, os, subprocess, sys
dsh = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
def ask(method, params, done=lambda message: "result" in message):
    dsh.stdin.write(json.dumps({"id": 1, "method": method, "params": params}).encode() + b"\\n")
    dsh.stdin.flush()
    return next(filter(done, map(json.loads, dsh.stdout))).get("result")
text = [{"type": "text", "text": "Go."}]
if sys.argv[2] == "sdk":
    idle = lambda message: message.get("params", {}).get("status") == "idle"
    ask("session/prompt", {"sessionId": "s", "contentBlocks": text}, idle)
else:
    ask("session/prompt", ask("session/new", {"cwd": os.getcwd()}) | {"prompt": text})
dsh.stdin.close()
sys.exit(dsh.wait())
"""
API_CLIENTS = {
    "Python API, run": "from dsh.api import Dsh\nwith Dsh() as dsh: dsh.run('Go.')",
    "Python API, stream": "from dsh.api import Dsh\nwith Dsh() as dsh: list(dsh.stream('Go.'))",
}


class Used(NamedTuple):
    began: float
    ended: float
    cpu: float
    mebibytes: float


@contextmanager
def scene() -> Generator[tuple[Model, User, str]]:
    with tempfile.TemporaryDirectory() as folder, Model(strict=False) as model:
        user = User(Path(folder), model)
        yield model, user, Cli(user).executable


def run(user: User, argv: Sequence[str]) -> Used:
    began = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            argv, env=user.env, cwd=user.workspace, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        if status:
            output.seek(0)
            raise SystemExit(output.read().decode())
    kib = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Used(began, time.perf_counter(), usage.ru_utime + usage.ru_stime, kib / 1024)


def fan_out(count: int) -> tuple[float, Used]:
    """Each child takes three steps of about a second, in 20 pieces each."""

    def respond(request: Request) -> Answer:
        if b"You are a subagent" in request.body:
            calls = [call("read", file_path="a.txt")] if len(request.results) < 2 else []
            return Reply([f"word{n} " for n in range(20)], calls, delay=0.2, pace=0.04)
        if request.results:
            return "Noted."
        return Reply(calls=[call("subagent", prompt=f"Part {n}.") for n in range(count)])

    with scene() as (model, user, dsh):
        model.script = respond
        user.write("a.txt", FILE)
        user.write_patch([{"id": "subagents", "config": {"max_active": count}}])
        used = run(user, [dsh, "headless", "Go."])
        if (reports := model.last.body.count(b") finished.")) != count:
            raise SystemExit(f"{reports} of {count} subagents reported.")
        return used.ended - model.requests[0].arrived, used


def step_gap(way: str, steps: int) -> float:
    with scene() as (model, user, dsh):
        files = [user.write(f"{n}.txt", f"{n}\n{FILE}") for n in range(steps)]
        model.script = [*(call("read", file_path=str(it)) for it in files), "Done."]
        if way == "headless":
            run(user, [dsh, "headless", "Go."])
        else:
            run(user, [sys.executable, "-c", API_CLIENTS.get(way, RPC_CLIENT), dsh, way])
        return median(new.arrived - old.ended for old, new in pairwise(model.requests))


def first_request(with_rows: bool) -> float:
    with scene() as (model, user, dsh):
        model.script = ["Done."]
        user.write_patch([{"id": row, "disabled": not with_rows} for row in ROWS.split()])
        began = run(user, [dsh, "headless", "Go."]).began
        return model.requests[0].arrived - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subagents", type=int, default=200)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    count = options.subagents
    (alone, one), (together, many) = fan_out(1), fan_out(count)
    print(f"1 subagent               {alone:6.2f} s")
    print(f"{count:<4} subagents           {together:6.2f} s    limit {1.25 * alone + 1:.2f}")
    memory = (many.mebibytes - one.mebibytes) / (count - 1)
    print(f"  memory, each           {memory:6.2f} MiB  limit 1")
    print(f"  CPU, each              {(many.cpu - one.cpu) / (count - 1) * 1e3:6.2f} ms")

    ways = ["headless", "sdk", "acp", *API_CLIENTS]
    rounds = [[step_gap(way, options.steps) for way in ways] for _ in range(options.rounds)]
    gaps = [median(column) for column in zip(*rounds, strict=True)]
    for way, gap in zip(ways, gaps, strict=True):
        print(f"step: {way:<18} {gap * 1e3:6.2f} ms   {gap / gaps[0]:.2f}x, limit 1.5")

    pairs = [(first_request(True), first_request(False)) for _ in range(3 * options.rounds)]
    mounted, disabled = (min(column) * 1e3 for column in zip(*pairs, strict=True))
    print(f"start, best             {mounted:7.1f} ms   {disabled:.1f} with these rows disabled")


if __name__ == "__main__":
    main()
