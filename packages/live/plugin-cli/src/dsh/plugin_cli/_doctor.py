"""`dsh doctor`: tries each thing that a run needs."""

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

import click
import msgspec

from dsh.core import DshError, Host, explain, printable
from dsh.llm import DefaultModel, Models, Request, Text, UserMessage
from dsh.sandbox import Policies, Sandbox
from dsh.subprocess import Command, Subprocess
from dsh.workplace import Workplace, working_in

from ._running import profile_options, with_tree

_SECONDS = 30


async def _tree(host: Host) -> str:
    mounts = host.tree.mounts.values()
    idle = [host.tree.graph.why(mount) for mount in mounts if mount.state != "active"]
    if problems := [*host.composition.warnings, *idle]:
        raise DshError("\n".join(problems))
    return f"{len(mounts)} plugins of the profile {host.profile} are active"


async def _key(host: Host) -> str:
    ctx = host.tree.ctx
    choice = ctx.require(DefaultModel).choice
    (provider := ctx.require(Models).provider(ctx, choice.provider)).check()
    return f"{provider.key_name} is set" if provider.key_name else f"{choice.provider} needs none"


async def _endpoint(host: Host) -> str:
    ctx = host.tree.ctx
    choice = msgspec.structs.replace(ctx.require(DefaultModel).choice, max_tokens=16)
    await ctx.require(Models).stream(ctx, Request(choice, "", [UserMessage((Text("Say ok."),))]))
    return f"{choice} answered a request of a few tokens"


async def _sandbox(host: Host) -> str:
    ctx = host.tree.ctx
    with tempfile.TemporaryDirectory() as scratch:
        inside, outside = (Path(os.path.realpath(scratch), it) for it in ("inside", "outside"))
        inside.mkdir()
        place = Workplace("doctor", str(inside), "workspace-write")
        if gap := ctx.require(Sandbox).gap(ctx.require(Policies).of(place)):
            raise DshError(f"{gap} Every command will ask first.")
        with working_in(place):
            script = 'echo > allowed; echo > "$0"'
            await ctx.require(Subprocess).run(Command(["sh", "-c", script, str(outside)]))
        if outside.exists() or not (inside / "allowed").exists():
            raise DshError("a command's writes were not held to its workspace.")
    return "a command could write inside its workspace, and not outside"


_CHECKS: dict[str, Callable[[Host], Awaitable[str]]] = {
    "tree": _tree,
    "key": _key,
    "endpoint": _endpoint,
    "sandbox": _sandbox,
}


async def _examine(host: Host) -> list[tuple[str, bool, str]]:
    results: list[tuple[str, bool, str]] = []
    for name, check in _CHECKS.items():
        try:
            async with asyncio.timeout(_SECONDS):
                results.append((name, True, await check(host)))
        except TimeoutError:
            results.append((name, False, f"no answer in {_SECONDS} s."))
        except Exception as error:
            results.append((name, False, explain(error)))
    return results


@click.command
@profile_options
def doctor(profile: str, patches: tuple[Path, ...]) -> int:
    """Check the plugin tree, the key, the model's endpoint and the sandbox."""
    results = with_tree(_examine, profile, patches)
    for name, passed, text in results:
        mark = click.style("ok  ", fg="green") if passed else click.style("FAIL", fg="red")
        click.echo(f"{mark} {name:9}" + printable(text).replace("\n", "\n" + " " * 14))
    return 0 if all(passed for _, passed, _ in results) else 1
