"""The four ways to call an event's listeners.

Observers (emit, parallel) cannot disturb the caller: one that raises fails its own plugin.
Deciders (serial, waterfall) raise to the caller, which learns from `blame` whose fault it was.
"""

import asyncio
from collections.abc import Sequence
from typing import Any

from ._errors import accuse
from ._events import Listener

Arguments = dict[str, Any]


def emit(listeners: Sequence[Listener], arguments: Arguments) -> None:
    for listener in listeners:
        try:
            listener(arguments)
        except (Exception, SystemExit) as error:
            listener.ctx.fail(error)


async def parallel(listeners: Sequence[Listener], arguments: Arguments) -> None:
    async def observe(listener: Listener) -> None:
        try:
            await listener(arguments)
        except (Exception, SystemExit) as error:
            listener.ctx.fail(error)

    await asyncio.gather(*map(observe, listeners))


async def serial(listeners: Sequence[Listener], arguments: Arguments) -> Any:
    for listener in listeners:
        if (result := await _decide(listener, arguments)) is not None:
            return result
    return None


async def waterfall(listeners: Sequence[Listener], arguments: Arguments, passed: str) -> Any:
    async def run(index: int, value: Any) -> Any:
        if index < len(listeners):

            def rest(value: Any) -> Any:
                return run(index + 1, value)

            return await _decide(listeners[index], {**arguments, passed: value, "next": rest})
        try:
            return await arguments["next"](value)
        except Exception as error:
            accuse(error, None)
            raise

    return await run(0, arguments[passed])


async def _decide(listener: Listener, arguments: Arguments) -> Any:
    try:
        try:
            return await listener(arguments)
        except SystemExit as exit:
            raise RuntimeError("sys.exit was called").with_traceback(exit.__traceback__) from None
    except Exception as error:
        accuse(error, listener.ctx.name)
        raise
