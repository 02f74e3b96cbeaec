"""The four ways to call an event's listeners.

Observers (emit, parallel) cannot disturb the caller: one that raises fails its own plugin.
Deciders (serial, waterfall) raise to the caller, which learns from `blame` whose fault it was.
"""

import asyncio
from collections.abc import Sequence
from typing import Any

from ._errors import accuse
from ._events import Event, Listener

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


async def waterfall(
    event: Event[..., Any], listeners: Sequence[Listener], arguments: Arguments
) -> Any:
    passed = event.parameters[1]

    async def run(index: int, value: Any) -> Any:
        if index < len(listeners):

            def rest(value: Any) -> Any:
                return run(index + 1, value)

            result = await _decide(listeners[index], {**arguments, passed: value, "next": rest})
            if result is None and event.needs_result:
                raise _no_result(event, listeners[index])
            return result
        try:
            return await arguments["next"](value)
        except Exception as error:
            accuse(error, None)
            raise

    return await run(0, arguments[passed])


def _no_result(event: Event[..., Any], listener: Listener) -> TypeError:
    error = TypeError(
        f"listener {listener.function.__name__} of {event.name!r} returned None. "
        "End it with `return await next(...)`."
    )
    accuse(error, listener.ctx.name)
    return error


async def _decide(listener: Listener, arguments: Arguments) -> Any:
    try:
        try:
            return await listener(arguments)
        except SystemExit as exit:
            raise RuntimeError("sys.exit was called").with_traceback(exit.__traceback__) from None
    except Exception as error:
        accuse(error, listener.ctx.name)
        raise
