"""Looks at the standard streams, and chooses the interactive app or its stand-in for pipes."""

import asyncio
import importlib
import os
import sys
from typing import NamedTuple

from dsh.agent import Agents
from dsh.core import App, ConfigError, Context, plugin

from ._config import Config

MAX_INPUT_BYTES = 16 * 1024**2


class _Streams(NamedTuple):
    interactive: bool
    piped_text: str


async def _take_streams() -> _Streams:
    interactive = os.isatty(1) and os.environ.get("TERM") not in ("dumb", "unknown")
    if os.isatty(0):
        return _Streams(interactive, "")
    data = await asyncio.to_thread(sys.stdin.buffer.read, MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise ConfigError(f"the input is over {MAX_INPUT_BYTES >> 20} MiB. Name a file instead.")
    if interactive:  # the pipe is used up, so keys come from the output's terminal
        with open(os.ttyname(1), "rb") as keyboard:
            os.dup2(keyboard.fileno(), 0)
    return _Streams(interactive, data.decode("utf-8-sig", "backslashreplace"))


@plugin
def terminal(ctx: Context, agents: Agents, config: Config) -> App:
    """Chat with the agent in this terminal. PROMPT, and any piped input, is the first message."""
    # Only `agents` is injected. All else is looked up at each use, so no reload restarts the app.
    taken = ctx.keep("streams", list[_Streams])

    def build(streams: _Streams) -> App:
        pieces = " ".join(config.prompt), streams.piped_text
        prompt = "\n\n".join(it.rstrip() for it in pieces if it.strip())
        if streams.interactive:
            from ._app import Terminal

            return Terminal(ctx, agents, config, prompt, piped=bool(streams.piped_text))
        from ._piped import Piped

        return Piped(ctx, agents, config, prompt)

    class FirstStart:
        """The launcher hands the real stdout over only when the app runs."""

        async def run(self) -> int:
            taken.append(await _take_streams())
            return await build(taken[0]).run()

    if os.isatty(1):  # a guess as yet, so as to import while the garbage collector is still off
        importlib.import_module("._app", __package__)
    return build(taken[0]) if taken else FirstStart()
