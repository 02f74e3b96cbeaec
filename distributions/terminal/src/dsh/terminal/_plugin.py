"""Chooses between the interactive app and its stand-in for pipes."""

import os

from dsh.agent import Agents
from dsh.core import App, Context, plugin

from ._config import Config


@plugin
def terminal(ctx: Context, agents: Agents, config: Config) -> App:
    """Chat with the agent in this terminal. PROMPT, and any piped input, is the first message."""
    # Only `agents` is injected. All else is looked up at each use, so no reload restarts the app.
    if os.isatty(1) and os.environ.get("TERM") not in ("dumb", "unknown"):
        from ._app import Terminal

        return Terminal(ctx, agents, config)
    from ._piped import Piped

    return Piped(ctx, agents, config)
