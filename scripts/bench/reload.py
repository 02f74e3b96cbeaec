"""Hot reload: time from a save to new behaviour, leaks, scale, and the eager loop."""

import asyncio
import gc
import os
import random
import tempfile
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median
from time import perf_counter

from dsh.core import Context, known_events, plugin
from dsh.reload import Reloader, reload_done
from dsh.testing import Call, Harness, Model, Reply, User
from dsh.tools import Tools

PLUGIN = '''
import asyncio
from dsh.agent import agent_status
from dsh.core import Context, plugin
from dsh.tools import Tools

@plugin
def it(ctx: Context, tools: Tools) -> None:
    @tools.register(ctx, name="{name}")
    async def tool() -> str:
        """Say which version this is."""
        return "{version}"

    @ctx.on(agent_status)
    def listen() -> None: ...

    {more}
'''
RESOURCES = "ctx.spawn(asyncio.sleep(999)); ctx.enter(open(__file__))"


def source(name: str, version: object = 0, more: str = "") -> str:
    return PLUGIN.format(name=name, version=version, more=more)


@asynccontextmanager
async def fresh() -> AsyncGenerator[tuple[Harness, Model]]:
    with tempfile.TemporaryDirectory() as folder, Model([]) as model:
        harness = Harness(User(Path(folder), model))
        os.environ.update(harness.user.env)
        yield harness, model
        await harness.close()
    del os.environ["TMPDIR"]


async def save_to_behaviour(count: int) -> None:
    async with fresh() as (harness, _):
        paths = [harness.user.write_plugin(f"p{n}", source(f"p{n}")) for n in range(count)]
        await harness.start(agent=False, flags={"--watch/--no-watch": True})
        host = harness.host
        specs = [mount.spec for mount in host.tree.mounts.values()]
        await host.tree.apply([spec for spec in specs if not spec.row.path])
        began = perf_counter()
        await host.tree.apply(specs)
        print(f"{count:,} plugins: mount, once imported | {(perf_counter() - began) * 1000:.0f} ms")
        await harness.new_agent()
        done = asyncio.Event()
        harness.ctx.on(reload_done)(lambda: done.set())
        await asyncio.sleep(1.5)
        times: list[float] = []
        for version in range(1, 22):
            await asyncio.sleep(random.uniform(0.05, 0.1))
            done.clear()
            began = perf_counter()
            paths[0].write_text(source("p0", version))
            await done.wait()
            assert (await harness.call("p0")).text == str(version)
            times.append((perf_counter() - began) * 1000)
        print(
            f"{count:,} plugins: save to new behaviour | {median(times):.0f} ms, "
            f"at most {max(times):.0f}"
        )


async def cold_start(count: int) -> None:
    async with fresh() as (harness, _):
        for n in range(count):
            harness.user.write_plugin(f"p{n}", source(f"p{n}"))
        began = perf_counter()
        await harness.start(agent=False)
        print(
            f"{count:,} plugins: read, compile and mount | {(perf_counter() - began) * 1000:.0f} ms"
        )


def census(harness: Harness) -> tuple[int, int, int, float]:
    gc.collect()
    listeners = sum(len(it.listeners(harness.ctx.scope)) for it in known_events().values())
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    return len(asyncio.all_tasks()), len(os.listdir("/dev/fd")), listeners, resident / 1024**2


async def leaks() -> None:
    async with fresh() as (harness, _):
        path = harness.user.write_plugin("p", source("p", 0, RESOURCES))
        await harness.start()
        reloader = harness.get(Reloader)
        await reloader.reload()
        before, faults = census(harness), ("def (", f"{RESOURCES}; 1 / 0", "pass\nraise SystemExit")
        for n in range(1, 1001):
            fails = n % 3 == 0
            path.write_text(source("p", n, faults[n // 3 % 3] if fails else RESOURCES))
            assert (await reloader.reload()).succeeded != fails
        tasks, files, listeners, memory = (
            b - a for a, b in zip(before, census(harness), strict=True)
        )
        print(
            f"1,000 reloads, a third failing | {tasks:+} tasks, {files:+} descriptors, "
            f"{listeners:+} listeners, {memory:+.1f} MiB"
        )


@plugin
def slow_reads(ctx: Context, tools: Tools) -> None:
    @tools.register(ctx, read_only=True)
    async def fetch(seconds: float) -> str:
        """Read slowly."""
        await asyncio.sleep(seconds)
        return "data"


async def loops() -> None:
    """Each of 5 replies streams 5 reads over 0.5 s. A read takes from 0.05 to 0.4 s."""
    for loop in ("loop-react", "loop-eager"):
        rng = random.Random(0)
        async with fresh() as (harness, model):
            await harness.start(slow_reads, patch=[{"id": "agent-loop", "name": loop}])
            steps = [
                [Call("fetch", {"seconds": rng.uniform(0.05, 0.4)}) for _ in range(5)]
                for _ in range(5)
            ]
            model.script = ["warm", *(Reply(calls=calls, pace=0.04) for calls in steps), "done"]
            await harness.run("warm up")
            began = perf_counter()
            assert (await harness.run("go")).answer == "done"
            print(f"{loop}: 5 paced replies of 5 slow reads | {perf_counter() - began:.2f} s")


async def main() -> None:
    await leaks()
    await loops()
    await cold_start(4000)
    for count in (40, 4000):
        await save_to_behaviour(count)


if __name__ == "__main__":
    asyncio.run(main())
