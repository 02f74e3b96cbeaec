"""Runs real dsh processes under faults, and checks what docs/limits.md promises. Linux only.

A seed is one session. Each of its runs resumes it, works, and meets one fault; a last run meets
none. The seed fixes the tasks, faults and delays, but not how the system schedules them.
"""

import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import checks
import click
import host
from faults import BALLAST, DECK, FAULTS
from forking import ForkingCli, preload
from run import Run
from world import GUESTS, World

from dsh.testing import Cli

Finding = tuple[str, str]  # a check's name, and what it found
_COUNTED = ("tool/result", "subagent/started", "compaction/end", "plugin/reload", "request/error")


def _named(name: str, found: Iterable[str]) -> Iterator[Finding]:
    return ((name, line) for line in found)


def _play(run: Run, patience: float, tally: Counter[str]) -> Iterator[Finding]:
    world = run.world
    try:
        result = run.play()
    except AssertionError as hung:
        yield "orderly", str(hung)
    else:
        tally["dsh ended by the fault"] += result.code != 0
        yield from _named("orderly", checks.orderly(run, result))
        if run.statuses == {0} and not result.stdout:
            yield "reopens", result.stderr
    yield from _named("no-process", host.survivors(patience))
    (world.disk / BALLAST).unlink(missing_ok=True)
    yield from _named("kept", checks.kept(world))
    yield from _named("once", checks.once(world))
    yield from _named("whole", checks.whole(world))


def _session(
    world: World, faults: Sequence[str], plant: str | None, tally: Counter[str]
) -> Iterator[Finding]:
    if plant:
        world.user.write_plugin("planted", (GUESTS / "planted.py").read_text())
        world.user.env["CHAOS_PLANT"] = plant
    for fault in [*world.random.sample(faults, len(faults)), None]:
        run = Run(world)
        if fault:
            FAULTS[fault](run)
        else:
            run.steps = ["mark"]
        found = list(_play(run, 0.5 if plant == "no-process" else 30, tally))
        tally[f"runs: {fault}" if fault else "clean runs"] += 1
        yield from ((name, f"after {fault or 'no fault'}: {line}") for name, line in found)
        if found:
            break
    yield from _named("verifies", checks.verifies(world))
    tally["logs verified"] += len(world.user.logs)
    tally["calls that reached the MCP server"] += world.ledger.read_text().count("mcp")
    for events in world.events().values():
        tally.update(f"events: {it['type']}" for it in events if it["type"] in _COUNTED)


@click.command(help=__doc__)
@click.option("--first", default=1, show_default=True, help="The first seed.")
@click.option("--seeds", default=51, show_default=True, help=f"Each has {len(DECK)} faulty runs.")
@click.option("--fault", "faults", multiple=True, type=click.Choice([*FAULTS]), help="Only these.")
@click.option(
    "--plant", type=click.Choice(checks.NAMES), help="Break dsh so that this check fails."
)
@click.option("--forked", is_flag=True, help="Fork each dsh with its modules loaded: faster.")
def main(first: int, seeds: int, faults: tuple[str, ...], plant: str | None, forked: bool) -> None:
    host.enter_namespace()
    host.adopt_orphans()
    if forked:
        preload()
    tally, failed = Counter[str](), list[int]()
    for seed in range(first, first + seeds):
        folder = Path(tempfile.mkdtemp(prefix=f"dsh-chaos-{seed}-"))
        with (
            host.small_disk(disk := folder / "disk") as mounted,
            closing(World(seed, folder, disk, mounted, ForkingCli if forked else Cli)) as world,
        ):
            if found := list(_session(world, faults or DECK, plant, tally)):
                failed.append(seed)
                shutil.copytree(world.user.dsh_home / "history", folder / "history")
        for name, line in found:
            click.echo(f"seed {seed}: FAILED {name}: {line}")
        click.echo(f"seed {seed}: its logs are in {folder}" if found else f"seed {seed}: ok")
        if not found:
            shutil.rmtree(folder)
    for what, times in sorted(tally.items()):
        click.echo(f"{times:7,}  {what}")
    runs = sum(times for what, times in tally.items() if what.startswith("runs"))
    click.echo(f"{runs:,} runs with a fault. Seeds that failed: {failed or 'none'}.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
