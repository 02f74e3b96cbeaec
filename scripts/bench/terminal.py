"""The terminal app: time until it takes keys, key echo during a stream, and the cost of drawing.

With `--peers-dir` holding pi (see scripts/race), pi's start is measured in the same run.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from time import perf_counter, process_time, sleep

from dsh.terminal._stream import MarkdownStream
from dsh.testing import Cli, Hold, Model, Reply, Tty, User

RUNS = 9
WORDS = ("the", "parser", "keeps", "each", "`field`", "**never**", "[it](https://x.org)", "数据")
END = "THE-END"


def sentence(words: int) -> str:
    return " ".join(random.choices(WORDS, k=words)) + ". "


def code() -> str:
    return f"def f{random.randrange(99)}(x: int) -> str:\n    return str(x * 2)  # twice\n\n"


def table_row() -> str:
    return f"| {sentence(2)} | {sentence(5)} | {random.randrange(999)} |\n"


def mixed() -> str:
    items = "".join(f"- {sentence(12)}\n" for _ in range(4))
    table = "| a | b | c |\n|---|---|--:|\n" + "".join(table_row() for _ in range(5))
    return f"## A heading\n\n{sentence(70)}\n\n{items}\n```python\n{code() * 5}```\n\n{table}\n"


SHAPES: dict[str, tuple[str, Callable[[], str]]] = {
    "mixed": ("", mixed),
    "one paragraph": ("", lambda: sentence(15)),
    "one code block": ("```python\n", code),
    "one table": ("| a | b | c |\n|---|---|---|\n", table_row),
}


def reply(shape: str, size: int) -> list[str]:
    """In deltas of 16 characters."""
    random.seed(1)
    text, more = SHAPES[shape]
    while len(text) < size:
        text += more()
    return [*(text[at : at + 16] for at in range(0, len(text), 16)), f"\n\n{END}"]


@contextmanager
def running(user: User, *argv: str, env: dict[str, str] | None = None) -> Generator[Tty]:
    cli = Cli(user, argv[0] if argv else None)
    tty = Tty(partial(cli.start, *argv[1:], env={"TERM": "xterm-256color", **(env or {})}), 100, 40)
    try:
        yield tty
    finally:
        cli.close()
        tty.close()


def wait_for(tty: Tty, text: str, start: int = 0) -> None:
    tty.until(lambda: tty.raw.find(text.encode(), start) >= 0, repr(text))


def ready(user: User, sign: str, *argv: str, env: dict[str, str] | None = None) -> float:
    """From the start until the model's name is shown and a key typed after that is too."""
    began = perf_counter()
    with running(user, *argv, env=env) as tty:
        wait_for(tty, sign)
        tty.type("§")
        wait_for(tty, "§")
        return (perf_counter() - began) * 1000


def start_times(user: User, model: Model, peers: Path) -> None:
    starters = {"dsh": partial(ready, user, "deepseek-flash")}
    script = peers / "pi/node_modules/@mariozechner/pi-coding-agent/dist/cli.js"
    if script.exists():
        provider = {"baseUrl": model.url, "api": "openai-completions", "apiKey": "key"}
        models = {"providers": {"race": {**provider, "models": [{"id": "race-model"}]}}}
        state = user.write(user.home / "pi/models.json", json.dumps(models)).parent
        env = {"PI_CODING_AGENT_DIR": str(state), "PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
        argv = [
            str(peers / "node/bin/node"),
            str(script),
            "--provider",
            "race",
            "--model",
            "race-model",
        ]
        starters["pi"] = partial(ready, user, "race-model", *argv, env=env)
    rounds = [{name: start() for name, start in starters.items()} for _ in range(RUNS + 1)][1:]
    times = {name: median(it[name] for it in rounds) for name in starters}
    for name, time in times.items():
        print(f"ready for typing, {name} | {time:.0f} ms | {time / times.get('pi', time):.2f}")


def echo(user: User, model: Model, shape: str, pace: float) -> None:
    hold = Hold(after=2)  # or a quick reply is over before the first key
    model.script = [Reply(reply(shape, 200_000), pace=pace, hold=hold)]
    with running(user) as tty:
        wait_for(tty, "deepseek-flash")
        sleep(1)  # as long as a short message takes to type
        tty.send("go")
        wait_for(tty, "Writing")
        hold.release()
        began = perf_counter()
        delays: list[float] = []
        while END.encode() not in tty.raw[-200_000:] or len(delays) < 2:
            key, seen = chr(0x0410 + len(delays) % 32), len(tty.raw)  # no reply holds Cyrillic
            pressed = perf_counter()
            tty.type(f"\x15{key}")  # in place of the last
            wait_for(tty, key, seen)
            delays.append((perf_counter() - pressed) * 1000)
            pause = perf_counter() + random.uniform(0.005, 0.03)
            while perf_counter() < pause:
                tty.read(0.002)
        p95, seconds = quantiles(delays, n=20, method="inclusive")[-1], perf_counter() - began
        print(
            f"key echo, 200 KB, {shape}, {'paced' if pace else 'at once'} | "
            f"median {median(delays):.1f} ms, p95 {p95:.1f}, max {max(delays):.1f} | "
            f"{len(delays)} keys in {seconds:.1f} s"
        )


def render_cost(shape: str) -> None:
    """CPU time to lay a reply out, with a frame after every 400 characters."""
    costs: list[str] = []
    for size in (2_000, 50_000, 100_000, 200_000):
        deltas, stream, began = reply(shape, size), MarkdownStream(), process_time()
        for at in range(0, len(deltas), 25):
            stream.feed("".join(deltas[at : at + 25]))
            list(stream.take(100))
            stream.tail(100)
        costs.append(f"{size // 1000} KB: {(process_time() - began) * 1e6 / size:.1f}")
    print(f"layout, ms for each KB, {shape} | {', '.join(costs[1:])}")  # the first warms up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers-dir", type=Path, default=Path.home() / ".cache/dsh-race/peers")
    parser.add_argument("--only", choices=["ready", "echo", "layout"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Model() as model:
        user = User(Path(folder), model)
        if options.only in (None, "ready"):
            start_times(user, model, options.peers_dir)
        if options.only in (None, "echo"):
            echo(user, model, "mixed", 0.0003)
            for shape in SHAPES:
                echo(user, model, shape, 0)
    for shape in SHAPES if options.only in (None, "layout") else ():
        render_cost(shape)


if __name__ == "__main__":
    main()
