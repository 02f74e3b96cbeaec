"""Times `dsh session`, resume and snapshots through the real command.

Each figure is a median, of wall time and of the command's CPU time. `--keep DIR` leaves the data.
"""

import argparse
import asyncio
import random
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import accumulate, repeat
from pathlib import Path

from dsh.core import Home, Host
from dsh.history import (
    AssistantSaid,
    Entry,
    HistoryEdited,
    Reason,
    RequestSent,
    Splice,
    StepEnd,
    StepStart,
    ToolCalled,
    ToolReturned,
    TurnEnd,
    TurnStart,
    UserSaid,
)
from dsh.llm import AssistantMessage, Call, Text, ToolMessage, Usage, UserMessage
from dsh.session import Session, Sessions
from dsh.testing import Cli, Model, Tty, User, call

RANDOM = random.Random(1)
WORDS = ["the", "数据库", *("".join(RANDOM.choices("abcdefghijklm", k=6)) for _ in range(20_000))]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def prose(words: int) -> str:
    return " ".join(RANDOM.choices(WORDS, cum_weights=WEIGHTS, k=words))


def converse(session: Session, steps: int, results: list[str], compact_every: int = 0) -> None:
    session.append(TurnStart(1))
    for step in range(1, steps + 1):
        session.append(StepStart(1, step))
        if step == 1:
            session.append(UserSaid(UserMessage((Text(prose(12)),))))
        if compact_every and step % compact_every == 0:
            summary = Entry(0, UserMessage((Text(prose(300)),), "summary"))
            session.append(HistoryEdited("compaction", (Splice(0, session.next_seq, (summary,)),)))
        read = Call(f"call_{step}", "read", f'{{"file_path": "src/f{step}.py"}}')
        result = ToolMessage(read.id, read.name, (Text(RANDOM.choice(results)),))
        session.append(RequestSent("0" * 32, 1000))
        session.append(AssistantSaid(AssistantMessage((Text(prose(6)), read)), Usage(100, 10, 900)))
        session.append(ToolCalled(read.id, read.name, read.arguments))
        session.append(ToolReturned(result))
        session.append(StepEnd(1, step))
    session.append(TurnEnd(1, Reason("completed")))


async def fill(user: User, count: int, steps: int) -> None:
    host = Host("base", home=Home(user.dsh_home))
    await host.start()
    sessions, cwd = host.tree.ctx.require(Sessions), str(user.workspace)
    short, long = [prose(25) for _ in range(5000)], [prose(300) for _ in range(200)]
    for _ in range(count):
        with closing(sessions.create(cwd)) as session:
            converse(session, 4, short)
    for name, results, every in (("whole", short, 0), ("compacted", long, 1100)) if steps else ():
        with closing(sessions.create(cwd, session_id=name)) as session:
            converse(session, steps, results, every)
    await host.tree.close()


def cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(cli: Cli, runs: int, expected: str, *arguments: str) -> tuple[float, float]:
    def samples() -> Iterator[tuple[float, float]]:
        for _ in range(runs):
            began, used = time.perf_counter(), cpu()
            done = subprocess.run(
                [cli.executable, *arguments],
                env=cli.user.env,
                cwd=cli.user.workspace,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
            yield (time.perf_counter() - began) * 1000, (cpu() - used) * 1000
            if done.returncode or expected.encode() not in done.stdout:
                raise SystemExit(f"dsh {arguments} did not do the work: {done.stderr[-500:]!r}")

    walls, cpus = zip(*samples(), strict=True)
    return statistics.median(walls), statistics.median(cpus)


def in_terminal(user: User, name: str, runs: int) -> tuple[float, float]:
    """Until the end of the conversation is drawn, and a key typed after that is too."""

    def sample() -> tuple[float, float]:
        cli, began, used = Cli(user), time.perf_counter(), cpu()
        tty = Tty(partial(cli.start, "--resume", name, env={"TERM": "xterm-256color"}), 100, 40)
        tty.until(lambda: b"done" in tty.raw)
        tty.type("§")
        tty.until(lambda: "§".encode() in tty.raw)
        wall = time.perf_counter() - began
        tty.process.kill()
        tty.wait()
        tty.close()
        return wall * 1000, (cpu() - used) * 1000

    walls, cpus = zip(*(sample() for _ in range(runs)), strict=True)
    return statistics.median(walls), statistics.median(cpus)


def row(name: str, times: tuple[float, ...], base: tuple[float, ...] = ()) -> None:
    over = "".join(f"{mine - bare:>+10.0f}" for mine, bare in zip(times, base, strict=False))
    print(f"{name:<46}{''.join(f'{it:>10.1f}' for it in times)}{over}", flush=True)


def listing(user: User, count: int, runs: int) -> None:
    cli = Cli(user)
    row("dsh --version", bare := measure(cli, runs, "dsh", "--version"))
    row("list, no sessions", measure(cli, runs, "", "session", "list"), bare)
    asyncio.run(fill(user, count, 0))
    row(f"list of {count:,}, no index yet", measure(cli, 1, "TITLE", "session", "list"), bare)
    row("the first search, which indexes all", measure(cli, 1, "step", "session", "search", "the"))
    row("list", measure(cli, runs, "TITLE", "session", "list"), bare)
    queries = {"a rare word": WORDS[400], "a word in every session": "the", "Chinese": "数据"}
    for name, query in queries.items():
        row(f"search for {name}", measure(cli, runs, query, "session", "search", query), bare)


def resuming(user: User, model: Model, steps: int, runs: int) -> None:
    cli, model.script = Cli(user), repeat("done")
    asyncio.run(fill(user, 0, steps))
    row("a new session, to the answer", measure(cli, runs, "done", "headless", "go"))
    for name in ("whole", "compacted"):
        times = measure(cli, runs, "done", "headless", "--resume", name, "go")
        row(f"resume {steps:,} steps, {name}, to the answer", times)
        row(f"resume {steps:,} steps, {name}, in the terminal", in_terminal(user, name, runs))
    row(f"show {steps:,} steps", measure(cli, 1, "Cache hits", "session", "show", "compacted"))


def snapshots(user: User, model: Model, files: int) -> None:
    for number in range(files):
        user.write(f"p{number // 500}/m{number // 25}/f{number}.py", prose(600).encode())
    user.write(".gitignore", "\n".join(f"*.{it}\n{it}/" for it in WORDS[2:52]))
    subprocess.run(["git", "init", "-q"], cwd=user.workspace, check=True)
    time.sleep(2)  # a file that is fresher than this is read again by the next snapshot
    off = user.write_patch([{"id": "rewind", "disabled": True}], "off.yml")
    for name in ("first snapshot", "next snapshot", "rewind off"):
        model.script = [*[call("bash", command=f"echo $(({n}+1))") for n in range(50)], "done"]
        patch = ("--patch", str(off)) if name == "rewind off" else ()
        measure(Cli(user), 1, "done", "headless", *patch, "go")
        if not patch and not user.events("workspace/snapshot")[0]["data"].get("id"):
            raise SystemExit("no snapshot was taken.")
        pairs = zip(user.events("assistant/message"), user.events("request/sent")[1:], strict=False)
        gaps = [sent["time"] - reply["time"] for reply, sent in pairs]
        row(f"{files:,} files, {name}: first shell step", (gaps[0],))
        row("  the median shell step", (statistics.median(gaps),))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--keep", type=Path, metavar="DIR")
    options = parser.parse_args()
    print(f"{'ms':<46}{'wall':>10}{'CPU':>10}  over bare start-up")
    with tempfile.TemporaryDirectory() as temporary, Model(strict=False) as model:
        folder = options.keep or Path(temporary)
        if options.sessions:
            listing(User(folder / "many", model), options.sessions, options.runs)
        if options.steps:
            resuming(User(folder / "long", model), model, options.steps, options.runs)
        if options.files:
            snapshots(User(folder / "files", model), model, options.files)


if __name__ == "__main__":
    main()
