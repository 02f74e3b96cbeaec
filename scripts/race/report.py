"""The race's tables: every median, then the targets."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

Samples = dict[str, dict[str, list[float | bool]]]  # by measure, then by harness
ORIGINALS = ("dsh-npm", "dsh-bin")
ALL = (*ORIGINALS, "pi", "codex", "deepagents")


class Target(NamedTuple):
    """Ours is to be at most `share` of the best of `rivals`."""

    measure: str
    share: float
    rivals: Sequence[str]


TARGETS = (
    Target("start: spawn to first request (ms)", 1 / 3, ORIGINALS),
    Target("resume: spawn to first request (ms)", 1 / 2, ["pi"]),
    Target("steps: gap, first 20 (ms)", 1 / 2, ["pi"]),
    Target("steps: gap, last 20 of 300 (ms)", 1 / 2, ["pi"]),
    Target("fan-out: 10 reads in one reply, gap (ms)", 1 / 2, ["pi"]),
    Target("shell: gap (ms)", 1, ["pi"]),
    Target("stream: first chunk to exit (ms)", 1, ["codex"]),
    Target("start: peak memory (MiB)", 1 / 2, ALL),
    Target("steps: peak memory (MiB)", 1 / 2, ALL),
    Target("prompt: system and tool schemas (bytes)", 1 / 2, ORIGINALS),
)


def medians(samples: Samples, names: Sequence[str]) -> str:
    """Each with its ratio to the first harness."""

    def cell(row: dict[str, list[float | bool]], name: str) -> str:
        if not (values := row.get(name)):
            return "-"
        if isinstance(values[0], bool):
            return "yes" if all(values) else "no"
        value, base = median(values), row.get(names[0])
        ratio = f" ({value / median(base):.2f}x)" if base and name != names[0] else ""
        return _number(value) + ratio

    rows = [[measure, *(cell(row, name) for name in names)] for measure, row in samples.items()]
    return _table(["measure", *names], rows)


def targets(samples: Samples) -> str:
    rows: list[list[str]] = []
    for measure, share, rivals in TARGETS:
        row = {name: median(values) for name, values in samples.get(measure, {}).items()}
        raced = [name for name in rivals if name in row]
        if "ours" not in row or not raced:
            rows.append([measure, "-", "-", "-", f"{share:.2f}", "not measured"])
            continue
        best = min(raced, key=row.__getitem__)
        ours, ratio = row["ours"], row["ours"] / row[best]
        absent = ", ".join(name for name in rivals if name not in raced)
        verdict = ("met" if ratio <= share else "MISSED") + (absent and f" (without {absent})")
        rival = f"{best} {_number(row[best])}"
        rows.append([measure, _number(ours), rival, f"{ratio:.2f}", f"{share:.2f}", verdict])
    return _table(["measure", "ours", "against", "ratio", "target", "result"], rows)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---", *["---:"] * (len(head) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
