"""What each harness is asked to do, and the checks that it did."""

import json
import random
import subprocess
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median

from peers import Peer
from runs import KIB, play, require

from dsh.testing import Call, Reply, Request

STEPS, SHELL_STEPS, CHUNKS, FAN, WINDOW, GIT_FILES = 300, 50, 50_000, 10, 20, 5000
DONE = Reply("The scripted task is done.")
MS, MIB = 1000, 1024**2

Measures = Iterator[tuple[str, float | bool]]


def words(seed: int, count: int) -> list[str]:
    """Repeatable filler from a vocabulary of 4,096 seven-letter words."""
    rng = random.Random(seed)
    return [f"{rng.randrange(4096) * 2654435761 % 16**7:07x}" for _ in range(count)]


def reads(peer: Peer, workspace: Path, count: int) -> tuple[list[Call], dict[str, str]]:
    """Write `count` files of 2 KiB; return the calls that read them and the text each must give."""
    calls: list[Call] = []
    expected: dict[str, str] = {}
    for index in range(count):
        filler = words(index, 256)
        text = "".join(" ".join(filler[at : at + 8]) + "\n" for at in range(0, 256, 8))
        path = workspace / f"file{index:03}.txt"
        path.write_text(text)
        calls.append(Call(*peer.read(path), f"call_{index}"))
        expected[f"call_{index}"] = text
    return calls, expected


def require_results(request: Request, expected: dict[str, str]) -> None:
    results = request.results
    for call_id, text in expected.items():
        result = results.get(call_id, "")
        whole = all(line in result for line in text.splitlines())
        require(whole, f"wrong or missing result for {call_id}: {result[:500]!r}")


def append_only(requests: Sequence[Request]) -> bool:
    return all(new.extends(old) for old, new in pairwise(requests))


def make_repository(folder: Path) -> None:
    """A git repository with one commit of small source files, 50 to a folder."""
    for index in range(GIT_FILES):
        path = folder / f"src/part{index // 500}/package{index // 50}/module{index}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"name_{word} = {index}\n" for word in words(index, 40)))
    git = [
        "git",
        "-c",
        "user.name=race",
        "-c",
        "user.email=race@example.invalid",
        "-c",
        "gc.auto=0",
    ]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start", "--no-gpg-sign"]):
        subprocess.run([*git, *command], cwd=folder, check=True)


def start(peer: Peer, workspace: Path) -> Measures:
    run = play(peer, workspace, [DONE])
    request = run.requests[0]
    tools = request.json["tools"]
    yield "start: spawn to first request (ms)", run.first_request * MS
    yield "start: one-reply task, wall (ms)", (run.exited - run.spawned) * MS
    yield "start: CPU (ms)", run.cpu * MS
    yield "start: peak memory (MiB)", run.memory / MIB
    prompt = len(
        (request.system + json.dumps(tools, separators=(",", ":"), ensure_ascii=False)).encode()
    )
    yield "prompt: system and tool schemas (bytes)", prompt
    yield "prompt: whole first request (bytes)", len(request.body)
    yield "prompt: tools", sum(len(tool.get("tools", [tool])) for tool in tools)


def steps(peer: Peer, workspace: Path) -> Measures:
    calls, expected = reads(peer, workspace, STEPS)
    run = play(peer, workspace, [*(Reply(calls=[call]) for call in calls), DONE])
    require_results(run.requests[-1], expected)
    yield f"steps: gap, first {WINDOW} (ms)", median(run.gaps[:WINDOW]) * MS
    yield f"steps: gap, last {WINDOW} of {STEPS} (ms)", median(run.gaps[-WINDOW:]) * MS
    yield "steps: all gaps (ms)", sum(run.gaps) * MS
    yield "steps: CPU (ms)", run.cpu * MS
    yield "steps: peak memory (MiB)", run.memory / MIB
    yield "steps: each request is a prefix of the next", append_only(run.requests)
    if run.logged:
        yield "steps: session on disk (KiB)", run.logged / KIB
    if peer.can_resume:
        again = play(peer, workspace, [DONE], resume=True)
        require_results(again.requests[0], expected)
        yield "resume: spawn to first request (ms)", again.first_request * MS
        yield "resume: prefix kept", append_only([run.requests[-1], again.requests[0]])


def shell(peer: Peer, workspace: Path) -> Measures:
    # The sum proves that a shell ran: a result that only quotes the command does not hold it.
    calls = [Call(*peer.shell(f"echo sum$(({n}+1000))"), f"call_{n}") for n in range(SHELL_STEPS)]
    run = play(peer, workspace, [*(Reply(calls=[call]) for call in calls), DONE])
    require_results(run.requests[-1], {f"call_{n}": f"sum{n + 1000}" for n in range(SHELL_STEPS)})
    yield "shell: gap (ms)", median(run.gaps) * MS
    yield "shell: CPU (ms)", run.cpu * MS


def stream(peer: Peer, workspace: Path) -> Measures:
    first, *rest = words(0, CHUNKS)
    run = play(peer, workspace, [Reply([first, *(f" {word}" for word in rest)])])
    yield "stream: first chunk to exit (ms)", (run.exited - run.requests[0].began) * MS
    yield "stream: CPU (ms)", run.cpu * MS
    if run.logged:
        yield "stream: session on disk (KiB)", run.logged / KIB


def fan_out(peer: Peer, workspace: Path) -> Measures:
    # One read goes first, so that loading the tool is not taken for the cost of fanning out.
    (first, *calls), expected = reads(peer, workspace, 1 + FAN)
    run = play(peer, workspace, [Reply(calls=[first]), Reply(calls=calls), DONE])
    require_results(run.requests[-1], expected)
    yield "fan-out: first tool call of a run, gap (ms)", run.gaps[0] * MS
    yield f"fan-out: {FAN} reads in one reply, gap (ms)", run.gaps[1] * MS


SCENARIOS: dict[str, Callable[[Peer, Path], Measures]] = {
    "start": start,
    "steps": steps,
    "shell": shell,
    "stream": stream,
    "fan-out": fan_out,
}
