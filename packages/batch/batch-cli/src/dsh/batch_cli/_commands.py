"""The command lines."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, get_args

import click

from dsh.batch import FORMAT, Batch, Plan, Variant, read_tasks, variant_of
from dsh.budget import Limits, parse_seconds
from dsh.core import ConfigError
from dsh.llm import Effort
from dsh.workplace import PERMISSIONS

from ._engine import Engine
from ._figures import Figures
from ._html import write_report
from ._terminal import Progress, print_report

F = TypeVar("F", bound=Callable[..., Any])
DEFAULT_VARIANT = "default"
_HELP = {"help_option_names": ["-h", "--help"], "show_default": True}
_ENGINE_OPTIONS = ("store", "address", "queue", "heartbeat_timeout", "checkpoint_every")
_NAME = r"[a-z0-9_][a-z0-9_.-]{0,59}"


def _shared_options(command: F) -> F:
    options = (
        click.option(
            "--concurrency",
            "-j",
            type=click.IntRange(1, 1000),
            default=8,
            metavar="N",
            help="How many tasks run at once.",
        ),
        click.option("--trust", is_flag=True, help="Run plugins from workspaces, unasked."),
        click.option("--store", metavar="URL", help="Temporal: the fsspec URL of the store."),
        click.option("--address", metavar="HOST:PORT", help="Temporal: the server."),
        click.option("--queue", metavar="NAME", help="Temporal: the task queue."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def _flags(values: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    given = {name: values.pop(name, None) for name in names}
    return {f"--{name.replace('_', '-')}": it for name, it in given.items() if it is not None}


def _variants(given: Sequence[str], shared: Sequence[Path]) -> tuple[Variant, ...]:
    found: dict[str, Variant] = {}
    for word in given or [DEFAULT_VARIANT]:
        name, patches = DEFAULT_VARIANT, []
        if word != DEFAULT_VARIANT:
            named = None if os.path.exists(word) else re.fullmatch(r"([\w.-]+)=(.+)", word)
            patches = [Path(named[2] if named else word).expanduser()]
            name = (named[1] if named else patches[0].stem).lower()
            name = re.sub(r"[^a-z0-9_.-]+", "-", name).strip(".-")
        if name in found or not re.fullmatch(_NAME, name):
            raise ConfigError(f"the variant {word} needs a name of its own: --variant NAME=PATCH.")
        found[name] = variant_of(name, [*shared, *patches])
    return tuple(found.values())


@click.command(context_settings=_HELP)
@click.argument("tasks", type=click.File("rb"), metavar="TASKS.jsonl")
@click.option(
    "--out",
    required=True,
    type=Path,
    metavar="DIR",
    help="For results, diffs, logs and the report.",
)
@click.option(
    "--variant",
    "variants",
    multiple=True,
    metavar="[NAME=]PATCH",
    help="A composition to compare; `default` has no patch. The first is the baseline.",
)
@click.option(
    "--repeats", type=click.IntRange(1, 1000), default=1, metavar="N", help="Runs of each task."
)
@click.option(
    "--patch", "patches", multiple=True, type=Path, metavar="FILE", help="For all variants."
)
@click.option("--model", metavar="PROVIDER/MODEL", help="The model, for all variants.")
@click.option("--effort", type=click.Choice(get_args(Effort)), help="How hard the model thinks.")
@click.option("--preset", metavar="NAME", help="The work mode.")
@click.option("--permission", type=click.Choice(PERMISSIONS), help="What tools may change.")
@click.option("--max-steps", type=int, metavar="N", help="For each task: model requests.")
@click.option("--max-tokens", type=int, metavar="N", help="For each task: tokens, in and out.")
@click.option("--max-cost", type=float, metavar="USD", help="For each task: cost.")
@click.option("--max-time", metavar="TIME", help="For each task: time, as in 90s, 30m, 2h.")
@click.option("--check-timeout", default="10m", metavar="TIME", help="For each check.")
@click.option("--retry-errors", is_flag=True, help="Run again the tasks whose status is `error`.")
@click.option("--engine", default="embedded", metavar="NAME", help="embedded, or temporal.")
@_shared_options
@click.option(
    "--heartbeat-timeout", metavar="TIME", help="Temporal: when a silent worker is given up on."
)
def batch(
    tasks: BinaryIO,
    out: Path,
    variants: Sequence[str],
    repeats: int,
    patches: Sequence[Path],
    check_timeout: str,
    retry_errors: bool,
    engine: str,
    concurrency: int,
    trust: bool,
    **others: Any,
) -> int:
    """Run many tasks, each in its own copy of its workspace, and compare compositions.

    Each line of TASKS.jsonl has `id` and `task`, and may have `workspace` (a folder or a git URL),
    `revision` and `check` (a command that exits 0 for a pass). The same command goes on after an
    interruption. Without any --max option, a task gets 250 steps and an hour.
    """
    runner = Engine(engine, _flags(others, _ENGINE_OPTIONS), trust)
    seconds = None if others["max_time"] is None else parse_seconds(others["max_time"])
    Limits(others["max_steps"], others["max_tokens"], others["max_cost"], seconds)
    if not (check_seconds := parse_seconds(check_timeout)):
        raise ConfigError("--check-timeout must be above 0.")
    flags = _flags(others, list(others))
    plan = Plan(
        FORMAT, os.urandom(8).hex(), _variants(variants, patches), repeats, flags, check_seconds
    )
    name = str(tasks.name)
    on_disk = os.path.isfile(name) and not name.startswith(("/dev/", "/proc/"))
    try:
        opened = Batch(out, plan, read_tasks(tasks, name, Path(name).parent if on_disk else Path()))
    except OSError as error:
        raise ConfigError(f"cannot use {out}: {error.strerror}. Give another --out.") from None
    with closing(opened):
        if retry_errors:
            opened.forget_errors()
        return _run(runner, opened, concurrency, out)


def _run(engine: Engine, batch: Batch, concurrency: int, out: Path) -> int:
    status = 0
    if any(batch.pending()):
        with redirect_stdout(sys.stderr), closing(Progress(batch)) as progress:
            status = engine.drive(
                lambda runner: runner.run(batch, concurrency),
                lambda: progress.note("stopping. Ctrl-C again ends it at once."),
            )
    figures = Figures(batch)
    write_report(batch, figures)
    if status:
        click.echo(f"dsh: {figures.progress}. The same command goes on.", err=True)
        return status
    print_report(figures, out)
    return 1 if figures.errors else 0


@click.command(context_settings=_HELP)
@click.option("--engine", default="temporal", metavar="NAME", help="Where tasks come from.")
@_shared_options
@click.option(
    "--checkpoint-every", metavar="TIME", help="Temporal: the least time between checkpoints."
)
def worker(engine: str, concurrency: int, trust: bool, **others: Any) -> int:
    """Run the tasks of `dsh batch --engine temporal` on this machine, with its keys."""
    return Engine(engine, _flags(others, _ENGINE_OPTIONS), trust).drive(
        lambda runner: runner.serve(concurrency),
        lambda: click.echo("dsh: handing the tasks back.", err=True),
    )
