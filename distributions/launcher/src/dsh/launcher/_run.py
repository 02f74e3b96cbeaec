"""Runs a profile: mounts its rows, runs its app, and stops it all on the way out."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click

from dsh.core import App, ConfigError, DshError, Home, Host, Installed, Spec, explain, printable

from ._flags import launcher_flags, plugin_flags
from ._preload import rows_while_preloading

STOP_SECONDS = 5.0


def run_profile(arguments: Sequence[str], home: Home, installed: Installed) -> int:
    own = launcher_flags(arguments)
    host = Host(own["profile"], own["patch"], home=home, installed=installed, safe=own["safe"])
    host.trust.everything = own["trust"]
    if os.isatty(0) and os.isatty(2):
        host.trust.ask = _ask_to_trust
    composition = host.composition
    if own["dump_config"]:
        from ._dump import dump

        host.check(composition.rows)
        click.echo(dump(composition.rows), nl=False)
        return 0
    with _stdout_reserved():
        specs = host.prepare(rows_while_preloading(host))
    for warning in composition.warnings:
        _warn(warning)
    try:
        host.flags = plugin_flags(arguments, host.profile, specs)
    except click.UsageError:  # the flag may be that of a plugin that did not load
        for failure in filter(None, (spec.failure for spec in specs)):
            _warn(str(failure))
        raise
    # Not asyncio.run: it would wait for threads that plugins left blocked.
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(_report_stray)
    main = loop.create_task(_live(host, [*map(host.with_flags, specs)]))
    while not main.done():
        try:
            loop.run_until_complete(main)
        except SystemExit as error:  # asyncio lets this one out of any task or timer
            _warn(f"a plugin's background work tried to exit: {explain(error)}")
    return main.result()


def _report_stray(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """For the tasks and timers that plugins start without their context."""
    if isinstance(error := context.get("exception"), Exception):
        _warn(f"background work failed: {explain(error)}")
    elif error is None:
        _warn(context["message"])


def _ask_to_trust(path: Path, content: bytes) -> bool:
    click.echo(printable(content.decode(errors="backslashreplace")), err=True)
    _warn(f"{path}, above, is in a workspace, and you have not approved it as it is now.")
    return click.confirm("Run it, outside the sandbox?", err=True)


@contextmanager
def _stdout_reserved() -> Generator[None]:
    """What plugins print as they load goes to stderr: a program may be reading the app's output."""
    if sys.__stdout__ is None or sys.__stderr__ is None or os.isatty(1):
        yield
        return
    real = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.__stdout__.flush()
        os.dup2(real, 1)
        os.close(real)


def _warn(text: str) -> None:
    click.echo(f"dsh: {printable(text)}", err=True)


async def _live(host: Host, specs: Sequence[Spec]) -> int:
    work = asyncio.create_task(_serve(host, specs))
    received: list[int] = []

    def on_signal(number: int) -> None:
        if received:
            os._exit(received[0])
        received.append(130 if number == signal.SIGINT else 1)
        work.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    await asyncio.wait([work])
    closing = asyncio.create_task(host.tree.close())
    await asyncio.wait([closing], timeout=STOP_SECONDS if received else None)
    return received[0] if work.cancelled() else work.result()


async def _serve(host: Host, specs: Sequence[Spec]) -> int:
    starting = ExitStack()
    starting.enter_context(_stdout_reserved())
    for warning in await host.start(specs):
        _warn(warning)
    gc.freeze()
    gc.set_threshold(20_000)  # at Python's 700, a tenth of the time of many agents went there
    gc.enable()
    tree = host.tree
    while True:
        mount = tree.graph.provider("app", tree.scope, {})
        if mount is None or mount.ctx is None:
            cause = tree.graph.why(mount) if mount else "none of its rows is an app."
            raise ConfigError(f"the profile {host.profile!r} cannot run: {cause}")
        task = mount.ctx.spawn(_contained(tree.ctx.require(App), starting))
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()  # after a signal, the app goes first
        if not task.cancelled():
            if isinstance(result := task.result(), Exception):
                raise result
            return result or 0
        # A reload replaced the app, or it failed. If there is a next version, that one takes over.
        await tree.settled()
        if mount.failure:
            raise DshError(f"the app failed: {mount.failure}")


async def _contained(app: App, starting: ExitStack) -> int | Exception:
    starting.close()
    try:
        return await app.run()
    except (DshError, BrokenPipeError) as error:
        return error
    except Exception as error:
        return DshError(f"the app failed: {explain(error)}")
