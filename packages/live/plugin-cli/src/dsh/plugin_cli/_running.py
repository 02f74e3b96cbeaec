"""A profile's tree, started for a look at it. Its app is mounted, and not run."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, TypeVar

import click

from dsh.core import Host

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
DEFAULT_PROFILE = "headless"


def profile_options(command: F) -> F:
    profile = click.option("--profile", default=DEFAULT_PROFILE, show_default=True, metavar="NAME")
    patch = click.option("--patch", "patches", multiple=True, type=Path, metavar="FILE")
    return profile(patch(command))


def with_tree(
    use: Callable[[Host], Awaitable[T]],
    profile: str = DEFAULT_PROFILE,
    patches: Sequence[Path] = (),
) -> T:
    async def run() -> T:
        host = Host(profile, patches)
        try:
            await host.start()
            return await use(host)
        finally:
            await host.tree.close()

    with redirect_stdout(sys.stderr):  # plugins may print
        return asyncio.run(run())
