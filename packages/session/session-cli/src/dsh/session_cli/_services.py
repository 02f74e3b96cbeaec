"""Starts as much of a profile as a subcommand needs."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import click

from dsh.core import ConfigError, Context, Host, printable, profile_names
from dsh.session import Session, Sessions
from dsh.session_index import SessionIndex

P = ParamSpec("P")
T = TypeVar("T")
_LOG_ROWS = ("session", "session-persistence-jsonl", "session-index")


def run_async(command: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        return asyncio.run(command(*args, **kwargs))

    return run


def warn(text: str) -> None:
    click.echo(f"dsh: {printable(text)}", err=True)


@asynccontextmanager
async def logs() -> AsyncGenerator[Context]:
    """Sessions and their index. The rest starts only if a replaced store needs it."""
    host = Host("base")
    rows = host.rows(host.compose())
    try:
        await host.start(host.prepare(row for row in rows if row.id in _LOG_ROWS))
        if host.tree.ctx.get(SessionIndex) is None:
            await host.start(host.prepare(rows))
        yield host.tree.ctx
    finally:
        await host.tree.close()


@asynccontextmanager
async def everything(profile: str | None, patches: Sequence[Path] = ()) -> AsyncGenerator[Context]:
    """A whole profile but for its app and the plugins that act."""
    host = Host(profile or "base", patches, inert=True)
    try:
        await host.start()
        yield host.tree.ctx
    finally:
        for failure in filter(None, (mount.failure for mount in host.tree.mounts.values())):
            warn(str(failure))
        await host.tree.close()


def profile_of(ctx: Context, session: Session) -> str:
    """The one that it began under, if that is still there."""
    host, profile = ctx.require(Host), session.header.profile
    return profile if profile and profile in profile_names(host.home, host.installed) else "base"


def here() -> str:
    return os.path.realpath(".")


@contextmanager
def opened(ctx: Context, prefix: str | None) -> Generator[Session]:
    """The session with that id, or else this folder's latest."""
    sessions = ctx.require(Sessions)
    if prefix is None and not sessions.store.list(here()):
        raise ConfigError(f"there is no session in {here()}. `dsh session list --all` shows all.")
    session_id = sessions.latest(here()) if prefix is None else sessions.find(prefix)
    with closing(sessions.open(session_id)) as session:
        yield session
        if session.damaged:
            numbers = ", ".join(map(str, sorted(session.damaged)[:10]))
            warn(f"skipped damaged lines of {session.journal.path}: {numbers}.")
