"""`dsh session`. A subcommand imports what only it needs, so that listing starts quickly."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from dsh.core import ConfigError, DshError, printable
from dsh.history import title_of
from dsh.session import Sessions
from dsh.session_index import SessionIndex

from . import _listing
from ._services import everything, here, logs, opened, profile_of, run_async, warn

if TYPE_CHECKING:
    from dsh.trajectory import Format

F = TypeVar("F", bound=Callable[..., Any])
_id = click.argument("prefix", metavar="[ID]", required=False)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_all = click.option("--all", "anywhere", is_flag=True, help="Of every workspace, not just this.")
_limit = click.option(
    "-n", "--limit", type=click.IntRange(0), default=20, metavar="N", help="At most N; 0 for all."
)


def _tree(command: F) -> F:
    profile = click.option("--profile", metavar="NAME", help="By default, the session's own.")
    patch = click.option(
        "--patch", "patches", multiple=True, type=Path, metavar="FILE", help="Lay a patch over it."
    )
    return profile(patch(command))


def _print(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{printable(line)}\n" for line in lines)


def _print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
def session() -> None:
    """Work with session logs. ID is the start of an id; left out, this folder's latest."""


@session.command("list")
@_all
@_limit
@click.option("--subagents", is_flag=True, help="Those of subagents too.")
@_json
@run_async
async def list_sessions(anywhere: bool, limit: int, subagents: bool, as_json: bool) -> None:
    """List sessions, newest first."""
    async with logs() as ctx:
        found = await ctx.require(SessionIndex).list(
            None if anywhere else here(), limit=limit + 1 if limit else None, subagents=subagents
        )
    shown = found[: limit or None]
    if as_json:
        return _print_json(shown)
    _print(_listing.table(shown, anywhere))
    if len(found) > len(shown):
        warn("there are more. --limit 0 shows all.")
    if not found:
        warn("there are no sessions." if anywhere else "no sessions in this folder. Try --all.")
    return None


@session.command()
@click.argument("words", nargs=-1, required=True)
@_all
@_limit
@_json
@run_async
async def search(words: tuple[str, ...], anywhere: bool, limit: int, as_json: bool) -> None:
    """Find sessions by their text. One message, call, result or title must hold all words."""
    async with logs() as ctx:
        hits = await ctx.require(SessionIndex).search(
            " ".join(words), None if anywhere else here(), limit=limit + 1 if limit else None
        )
    shown = hits[: limit or None]
    if as_json:
        return _print_json(shown)
    _print(_listing.hits(shown, anywhere))
    if len(hits) > len(shown):
        warn("there are more. --limit 0 shows all.")
    if not hits:
        warn("nothing matches." if anywhere else "nothing matches in this folder. Try --all.")
    return None


@session.command()
@run_async
async def reindex() -> None:
    """Rebuild the index of `list` and `search` from the logs."""
    async with logs() as ctx:
        click.echo(f"Sessions indexed: {await ctx.require(SessionIndex).rebuild():,}.")


@session.command()
@_id
@click.option("--step", type=int, metavar="N", help="That step, in full.")
@click.option("--request", type=int, metavar="N", help="That step's request, as it was sent.")
@_tree
@_json
@run_async
async def show(
    prefix: str | None,
    step: int | None,
    request: int | None,
    profile: str | None,
    patches: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Show what happened. The prompt, turns, steps, calls, timing, tokens and prefix breaks."""
    from dsh.trajectory import Trajectory

    from . import _show, _verify

    if step is not None and request is not None:
        raise ConfigError("give either --step or --request, not both.")
    async with logs() as ctx:
        with opened(ctx, prefix) as found:
            if request is not None:
                async with everything(profile or profile_of(ctx, found), patches) as whole:
                    sys.stdout.buffer.write(_verify.exact_request(whole, found, request) + b"\n")
            elif step is not None:
                one = found.project(Trajectory).step(step)
                _print_json(one) if as_json else _print(_show.step_in_full(one))
            else:
                _print_json(_show.as_data(found)) if as_json else _print(_show.overview(found))


@session.command()
@_id
@click.option("--format", type=click.Choice(["markdown", "jsonl"]), help="By default, Markdown.")
@click.option("-o", "--output", type=Path, metavar="FILE", help="A new file, in place of stdout.")
@run_async
async def export(prefix: str | None, format: "Format | None", output: Path | None) -> None:
    """Write a session as Markdown, or as its JSONL log."""
    from dsh import trajectory

    from ._saving import save

    async with logs() as ctx:
        with opened(ctx, prefix) as found:
            if output:
                save(found, output, format)
            else:
                sys.stdout.buffer.writelines(trajectory.export(found, format or "markdown"))


@session.command()
@click.argument("prefix", metavar="ID")
@click.argument("title", nargs=-1, required=True)
@run_async
async def rename(prefix: str, title: tuple[str, ...]) -> None:
    """Give a session a title."""
    async with logs() as ctx:
        ctx.require(SessionIndex).rename(ctx.require(Sessions).find(prefix), " ".join(title))


@session.command()
@_id
@click.option("--step", type=int, metavar="N", help="Up to the end of that step.")
@run_async
async def fork(prefix: str | None, step: int | None) -> None:
    """Start a new session from the steps of another, and print its id."""
    from dsh import trajectory

    async with logs() as ctx:
        with opened(ctx, prefix) as found:
            click.echo(copy := trajectory.fork(ctx.require(Sessions), found, step))
    warn(f"go on with: dsh --resume {copy}")


@session.command()
@click.argument("prefixes", metavar="ID...", nargs=-1, required=True)
@click.option("-y", "--yes", is_flag=True, help="Do not ask, also on a terminal.")
def delete(prefixes: tuple[str, ...], yes: bool) -> None:
    """Delete sessions. Their subagents' sessions, spills, snapshots and index rows go too."""
    titles = _titles(prefixes)
    if not yes and sys.stdin.isatty():  # outside the event loop, which would swallow Ctrl-C
        _print(f"{session_id}  {title}" for session_id, title in titles.items())
        if not click.confirm("Delete for good?"):
            raise DshError("nothing was deleted.")
    _delete(list(titles))


@run_async
async def _titles(prefixes: Iterable[str]) -> dict[str, str]:
    titles: dict[str, str] = {}
    async with logs() as ctx:
        for prefix in prefixes:
            with opened(ctx, prefix) as found:
                titles[found.id] = title_of(found)
    return titles


@run_async
async def _delete(session_ids: list[str]) -> None:
    async with everything("base") as ctx:  # any plugin may keep something beside a log
        for deleted in await ctx.require(Sessions).delete(*session_ids):
            click.echo(f"Deleted {printable(deleted)}.")


@session.command()
@_id
@_tree
@_json
@run_async
async def verify(
    prefix: str | None, profile: str | None, patches: tuple[Path, ...], as_json: bool
) -> int:
    """Check the log against what was sent. Each request is rebuilt from it."""
    from . import _verify

    async with logs() as ctx:
        with opened(ctx, prefix) as found:
            async with everything(profile or profile_of(ctx, found), patches) as whole:
                report = _verify.verify(whole, found)
    _print_json(report) if as_json else _print(_verify.describe(report))
    return 0 if report.ok else 1


@session.command()
@click.argument("source", metavar="[ID|FILE]", required=False)
@_tree
@click.option(
    "--live",
    multiple=True,
    metavar="NAME",
    help="Really run this read-only tool, or compare fact:NAME.",
)
@click.option("--workspace", type=Path, metavar="DIR", help="In place of the recorded folder.")
@_json
@run_async
async def replay(
    source: str | None,
    profile: str | None,
    patches: tuple[Path, ...],
    live: tuple[str, ...],
    workspace: Path | None,
    as_json: bool,
) -> int:
    """Run a session against today's plugins, with no model. Shows the first difference."""
    from contextlib import nullcontext

    from dsh.replay import read_log, replay

    is_file = source and ("/" in source or source.endswith(".jsonl"))
    async with logs() as ctx:
        with (
            nullcontext(read_log(Path(source)))
            if source and is_file
            else opened(ctx, source) as found
        ):
            profile = profile or profile_of(ctx, found)
            played = await replay(
                found, profile=profile, patches=patches, live=live, workspace=workspace
            )
    same = f"No difference. Steps replayed: {played.steps:,}."
    _print_json(played) if as_json else _print([str(played.difference or same)])
    return 1 if played.difference else 0


@session.command("import")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=Path)
@click.option("--workspace", type=Path, metavar="DIR", help="In place of the recorded folder.")
@_json
@run_async
async def import_logs(paths: tuple[Path, ...], workspace: Path | None, as_json: bool) -> int:
    """Import logs of the original DeepSeek Harness. By default, all in $DSH_HOME/sessions."""
    from ._import import import_all

    async with logs() as ctx:
        reports = import_all(ctx, paths, workspace)
    for report in reports:
        for note in report.notes:
            warn(f"{report.path}: {note}")
    if as_json:
        _print_json(reports)
    else:
        _print(f"{it.id}  {it.status}  {it.title}" for it in reports if it.id)
    return 1 if any(report.status == "failed" for report in reports) else 0
