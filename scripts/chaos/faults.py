"""The faults. Each sets up a run; `Run.statuses` says whether dsh must still finish its task."""

import os
import resource
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from run import Run

from dsh.testing import Failure, Hold

BALLAST = "ballast"
_BREAKAGES = (
    ("", "def broken(:"),
    ("", "raise SystemExit(3)"),
    ("", "import a_module_that_is_not_there"),
    ("raise RuntimeError('broken')", ""),
    ("raise SystemExit(3)", ""),
)


def _soon(run: Run) -> None:
    """Most work follows a reply within milliseconds, so short delays are the likelier."""
    run.delay = run.random.choice([0.005, 0.02, 0.1]) * run.random.random()


def signals(numbers: list[int], run: Run) -> None:
    def send() -> None:
        for number in numbers:
            run.process.popen.send_signal(number)
            time.sleep(0.002)

    _soon(run)
    if run.random.random() < 0.1:
        run.moment, run.delay = -1, run.random.uniform(0.1, 0.6)
    run.strike, run.signalled = send, True
    run.statuses = {0, 1, 130, *(-number for number in numbers)}


def full_disk(run: Run) -> None:
    if not run.world.mounted:
        file_size_limit(run)
        return
    spare = run.random.choice([0, 0, 4096, 16_384, 200_000])

    def fill() -> None:
        free = os.statvfs(run.world.disk)
        with (run.world.disk / BALLAST).open("wb") as file, suppress(OSError):
            os.posix_fallocate(file.fileno(), 0, max(free.f_bavail * free.f_bsize - spare, 1))

    _soon(run)
    if run.random.random() < 0.2:
        run.moment, run.prepare = -1, fill
    else:
        run.strike = fill
    run.statuses = {0, 1, 2}


def file_size_limit(run: Run) -> None:
    spare = run.random.randrange(6000)

    def limit() -> None:
        size = max((log.stat().st_size for log in run.world.user.logs), default=0) + spare
        with suppress(ProcessLookupError):
            resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE, (size, size))

    _soon(run)
    run.strike = limit
    run.statuses = {0, 1}


def killed_in_mid_write(run: Run) -> None:
    """Of the log, a snapshot, or the file of a tool."""
    logged = max((log.stat().st_size for log in run.world.user.logs), default=0)
    run.steps[run.moment] = step = run.random.choice(["edit", "write"])
    if run.random.random() < 0.5:
        statement = f"die_at({logged + run.random.randrange(100, 10_000)})"
    else:
        size = run.random.randrange(1, 500_000 if step == "edit" else 1000)
        statement = f"die_in(ctx, {step!r}, {size})"
    run.prepare = partial(run.world.save_plugin, statement)
    run.statuses = {0, -signal.SIGXFSZ}


def signal_between_events(numbers: list[int], run: Run) -> None:
    number = int(run.random.choice(numbers))
    _after_some_events(run, "signal_after", number)
    run.statuses = {0, 1, 130, -number}


def failed_writes(run: Run) -> None:
    _after_some_events(run, "fail_writes_after", run.random.choice([0, 0, 0.002, 0.02]))
    run.statuses = {0, 1}


def _after_some_events(run: Run, function: str, argument: float) -> None:
    _no_reloads(run)
    events = run.random.randint(1, 8 * len(run.steps) + 6)
    run.prepare = partial(run.world.save_plugin, f"{function}(ctx, {events}, {argument})")


def _no_reloads(run: Run) -> None:
    run.steps = ["mark" if step == "reload" else step for step in run.steps]


def cut_stream(run: Run) -> None:
    cut = run.random.choice([0, 1, 2, 3, -3, -2, -1])
    run.spoil = lambda reply: replace(reply, cut=cut)


def stalled_stream(run: Run) -> None:
    hold = Hold(run.random.choice([None, 0, 2, -2, -1]))
    _no_reloads(run)
    run.idle_timeout = 0.3
    run.spoil = lambda reply: replace(reply, hold=hold)


def server_error(run: Run) -> None:
    failure = run.random.choice([Failure(429), Failure(500), Failure(503)])
    run.spoil = lambda _: failure


def broken_plugin(run: Run) -> None:
    breakage = run.random.choice(_BREAKAGES)
    _no_reloads(run)
    if run.random.random() < 0.25:
        run.moment, run.prepare = -1, partial(run.world.save_plugin, *breakage)
    else:
        run.watch, run.strike = True, partial(run.save, *breakage)


def dying_mcp_server(run: Run) -> None:
    run.fate = run.random.choice(["before", "during", "after"])
    run.steps[run.moment] = "mcp"
    run.steps += run.random.choice([["mcp"], []])


FAULTS: dict[str, Callable[[Run], None]] = {
    "kill -9": partial(signals, [signal.SIGKILL]),
    "killed in mid-write": killed_in_mid_write,
    "kill -9 between events": partial(signal_between_events, [signal.SIGKILL]),
    "signal between events": partial(signal_between_events, [signal.SIGINT, signal.SIGTERM]),
    "SIGINT": partial(signals, [signal.SIGINT]),
    "SIGTERM": partial(signals, [signal.SIGTERM]),
    "SIGHUP": partial(signals, [signal.SIGHUP]),
    "SIGINT twice": partial(signals, [signal.SIGINT, signal.SIGINT]),
    "full disk": full_disk,
    "file size limit": file_size_limit,
    "failed writes": failed_writes,
    "cut stream": cut_stream,
    "stalled stream": stalled_stream,
    "server error": server_error,
    "broken plugin": broken_plugin,
    "dying MCP server": dying_mcp_server,
}
# Each seed plays these, in an order of its own.
DECK = [*FAULTS, "kill -9", "kill -9 between events", "full disk", "failed writes"]
