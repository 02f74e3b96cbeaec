"""Scripts in pydantic-monty's worker processes, of which none starts before the first script."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

import attrs

from dsh.core import DshError, bounded, explain
from dsh.scripts import Function, ScriptError

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty

_PRELUDE = "import asyncio, json, re"
_SCRIPT = "<python-input-1>"  # Monty's name for what is fed after the prelude
_SLEEP = 600.0
_WORKERS = 256  # scripts nest through subagents, so a small pool would deadlock


@attrs.frozen
class Limits:
    timeout: float = bounded(30.0, above=0)
    memory_mib: int = bounded(256, above=0)
    max_calls: int = bounded(1000, above=0)


class MontyRunner:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._pool: AsyncMonty | None = None
        self._opening = asyncio.Lock()
        self._exits = AsyncExitStack()

    async def run(
        self,
        code: str,
        functions: Mapping[str, Function],
        inputs: Mapping[str, object],
        show: Callable[[str], None],
    ) -> object:
        import pydantic_monty as monty

        limits, calls = self._limits, _Calls(self._limits.max_calls)
        checkout = (await self._open()).checkout(
            limits={
                "max_feed_duration_secs": limits.timeout,
                "max_memory": limits.memory_mib << 20,
                "max_suspensions": 4 * limits.max_calls + 1000,
                "max_total_sleep_secs": _SLEEP,
            },
            os_policy={"sleep_system_max": float("inf")},
        )
        try:
            async with checkout as session:
                await session.feed_run(_PRELUDE)
                value = await session.feed_run(
                    code,
                    inputs=dict(inputs),
                    external_lookup={name: calls.wrap(name, it) for name, it in functions.items()},
                    print_callback=lambda _, text: show(text),
                )
            await calls.finish()
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            raise ScriptError(error.display().replace(_SCRIPT, "script")) from None
        except monty.MontyError as error:
            raise ScriptError(f"the script was stopped: {error}") from None
        finally:
            await calls.cancel()
        return value

    async def close(self) -> None:
        await self._exits.aclose()

    async def _open(self) -> "AsyncMonty":
        from pydantic_monty import AsyncMonty

        async with self._opening:
            if self._pool is None:
                pool = AsyncMonty(min_processes=0, max_processes=_WORKERS)
                self._pool = await self._exits.enter_async_context(pool)
            return self._pool


class _Calls:
    """A script's calls, as tasks of ours: Monty leaves its own running when a script ends."""

    def __init__(self, limit: int) -> None:
        self._left = self._limit = limit
        self._running: dict[asyncio.Future[object], str] = {}

    def wrap(self, name: str, function: Function) -> Function:
        def start(*args: object, **kwargs: object) -> Awaitable[object]:
            if not self._left:
                raise RuntimeError(f"a script may make {self._limit} calls. Split up the work.")
            self._left -= 1
            task = asyncio.ensure_future(_translated(function, args, kwargs))
            self._running[task] = name
            task.add_done_callback(self._forget)
            return _outcome(task)

        start.__name__ = name
        return start

    async def finish(self) -> None:
        """A call that the script did not await has begun, so see it through."""
        for task, name in list(self._running.items()):
            try:
                await task
            except RuntimeError as error:
                raise ScriptError(
                    f"a call of {name} was not awaited, and failed: {error}"
                ) from None

    async def cancel(self) -> None:
        if running := [task for task in self._running if task.cancel()]:
            await asyncio.wait(running)

    def _forget(self, task: asyncio.Future[object]) -> None:
        del self._running[task]
        if not task.cancelled():
            task.exception()  # it is the script's to handle, not asyncio's to report


async def _translated(
    function: Function, args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    try:
        return await function(*args, **kwargs)
    except DshError as error:
        raise RuntimeError(str(error)) from None
    except Exception as error:
        raise RuntimeError(explain(error)) from None


async def _outcome(task: asyncio.Future[object]) -> object:
    return await task
