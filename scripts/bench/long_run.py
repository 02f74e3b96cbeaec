"""A long run of the real command: a small window, and a strict model that fails now and then.

It exits 1 unless the run finishes, no request is refused, the log verifies, and the prefix breaks
only at compactions.
"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

from dsh.testing import Answer, Call, Cli, Failure, Model, Reply, Request, User, call

FILES = 400
FAULTS: list[Answer] = [
    Failure(429, headers={"retry-after": "0"}),
    Failure(500),
    Failure(503),
    Reply("half", [call("get_goal")], cut=-1),
    Reply("half", error="overloaded"),
    Reply(reasoning="Only thinking."),
    Reply("Cut off", finish="length"),
    Reply(calls=[Call("read", '{"file_path": ')]),
    Reply(calls=[Call("get_goal", id="same"), Call("job_list", id="same")]),
]


class Script:
    """Answers the requests, and takes the measurements as they arrive."""

    def __init__(self, model: Model, steps: int, fail_share: float) -> None:
        self.pid = 0
        self.steps = 0
        self.faults = 0
        self.breaks = 0
        self.gaps: list[float] = []
        self.cpu: list[float] = []  # unlike the gaps, this holds on a busy machine
        self.memory: list[float] = []
        self._spent = 0.0
        self._model = model
        self._goal = steps
        self._fail_share = fail_share
        self._random = random.Random(1)
        self._last: Request | None = None
        self._calm = False  # whether the last answer was a plain read

    def __call__(self, request: Request) -> Answer:
        self._model.requests.clear()  # thousands of them would fill the memory
        summary = "replaced by your summary" in request.user_texts[-1]
        if not request.tools and not summary:
            return "A title"
        if not summary:
            self._measure(request)
        self._calm = False
        if self._random.random() < self._fail_share:
            self.faults += 1
            return self._random.choice(FAULTS)
        return f"Read files for {self.steps} steps. " * 40 if summary else self._step()

    def _measure(self, request: Request) -> None:
        spent = int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[0]) / 1e6
        if last := self._last:
            kept = request.units[: len(last.units)] == last.units
            self.breaks += not kept
            if kept and self._calm:
                self.gaps.append((request.arrived - last.ended) * 1000)
                self.cpu.append(spent - self._spent)
        self._last, self._spent = request, spent
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        self.memory.append(pages * 4096 / 1e6)

    def _step(self) -> Answer:
        if (step := self.steps) == self._goal:
            return "Finished."
        self.steps += 1
        if step % 100 == 0:
            return call("todo_write", todos=[{"content": f"part {step}", "status": "in_progress"}])
        self._calm = True
        return Reply(calls=[call("read", file_path=f"{step % FILES}.txt")], reasoning="Next file.")


def settings(window: int, name: str) -> list[dict[str, object]]:
    provider, _, model = name.partition("/")
    models = {"models": {model: {"context_window": window}}}
    return [
        {"id": "llm-retry", "config": {"first_wait": 0.001}},
        {"id": "llm-deepseek", "config": models if provider.startswith("deepseek") else {}},
        {"id": "llm-anthropic", "config": {"providers": {"anthropic": models}}},
        {"id": "llm-openai", "config": {"providers": {"openai": {"api": "responses", **models}}}},
    ]


def ends(values: list[float]) -> str:
    """The medians of the second tenth, when all is warm, and of the last."""
    tenth = max(len(values) // 10, 1)
    return f"{median(values[tenth : 2 * tenth]):.2f}, then {median(values[-tenth:]):.2f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--window", type=int, default=64_000)
    parser.add_argument("--fail", type=float, default=0.05, help="the share of requests that fail")
    parser.add_argument("--model", default="deepseek/deepseek-flash", help="it sets the dialect")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Model(aside_script=None) as model:
        user = User(Path(folder), model)
        sizes = random.Random(2)
        for number in range(FILES):
            lines = 600 if number % 40 == 0 else sizes.randint(5, 80)
            user.write(f"{number}.txt", f"line of file {number}, with some words\n" * lines)
        user.write("AGENTS.md", "Read every file.")
        user.write_patch(settings(options.window, options.model))
        model.script = script = Script(model, options.steps, options.fail)
        model.context_window = options.window
        cli = Cli(user)
        try:
            process = cli.start("headless", "--model", options.model, "Read the files.")
            script.pid = process.pid
            result = process.wait(timeout=3600)
            session = user.logs[-1].stem
            verified, shown = (cli.run("session", it, session) for it in ("verify", "show"))
        finally:
            cli.close()
        edits = Counter(it["data"]["reason"] for it in user.events("history/edit"))
        rows = {
            "ending": f"exit {result.code}, {result.stdout.strip() or result.stderr[-300:]}",
            "steps, and requests made to fail": f"{script.steps}, {script.faults}",
            "requests refused": len(model.refusals),
            "dsh session verify": f"exit {verified.code}",
            "prefix breaks": script.breaks,
            "summaries, prunings": f"{edits['compaction']}, {edits['pruning']}",
            "step gap (ms)": ends(script.gaps),
            "CPU a step (ms)": ends(script.cpu),
            "memory (MB)": ends(script.memory),
            "log (MB)": f"{user.logs[-1].stat().st_size / 1e6:.1f}",
        }
        for name, value in rows.items():
            print(f"{name:34}{value}")
        lines = shown.stdout.splitlines()
        totals = (line for line in lines if line.startswith(("Cache hits", "Prefix breaks")))
        print("dsh session show:", "; ".join(totals))
        unfinished = result.code or not result.stdout.endswith("Finished.\n")
        faults = (unfinished, model.refusals, verified.code, script.breaks != edits.total())
        return int(any(faults))


if __name__ == "__main__":
    sys.exit(main())
