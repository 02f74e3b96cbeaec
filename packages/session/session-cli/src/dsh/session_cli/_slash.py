"""The slash commands on the log. They ask through dsh.questions, so they work on every screen."""

import os
from itertools import count
from pathlib import Path

from dsh.agent import Agent, Agents
from dsh.commands import Commands, Invocation
from dsh.core import Context, DshError, plugin
from dsh.history import title_of
from dsh.rewind import Rewind
from dsh.session import Sessions
from dsh.session_index import SessionIndex


@plugin
def log_commands(ctx: Context, commands: Commands, agents: Agents, sessions: Sessions) -> None:
    """The commands `/fork`, `/rewind`, `/export` and `/title`."""

    @commands.register(ctx, usage="[STEP]")
    async def fork(invocation: Invocation) -> str:
        """Go on in a copy of this session, whole or up to a step."""
        from dsh import trajectory

        source, step = invocation.agent, invocation.argument.strip()
        if step and not step.isdecimal():
            raise DshError("write /fork, or /fork STEP. `dsh session show` numbers the steps.")
        copy = trajectory.fork(sessions, source.session, int(step) if step else None)
        await invocation.screen.switch_to(await agents.open(source.cwd, resume=copy, latest=False))
        return f"This is `{copy}`, a fork of `{source.id}`. No file was changed."

    def targets(agent: Agent) -> list[str]:
        rewinder = agent.ctx.get(Rewind)
        return [*(str(it.turn) for it in (rewinder.points(agent) if rewinder else ())), "undo"]

    @commands.register(ctx, usage="[TURN|undo] [both|conversation|files]", complete=targets)
    async def rewind(invocation: Invocation) -> str:
        """Take the conversation, the files or both back to before a turn."""
        from ._rewinding import converse

        return await converse(invocation)

    @commands.register(ctx, usage="[FILE]")
    async def export(invocation: Invocation) -> str:
        """Save this session as Markdown, or in a .jsonl file as its log."""
        from dsh.trajectory import plain

        from ._saving import save

        agent, name = invocation.agent, invocation.argument.strip().strip("\"'")
        names = (f"dsh-{agent.id}{f'-{number}' if number > 1 else ''}.md" for number in count(1))
        unused = (it for it in names if not os.path.lexists(Path(agent.cwd, it)))
        path = Path(agent.cwd, os.path.expanduser(name) or next(unused))
        save(agent.session, path)
        return f"Saved {plain(str(path))}"

    @commands.register(ctx, usage="[TITLE]")
    async def title(invocation: Invocation) -> str:
        """Show or change this session's title."""
        from dsh.trajectory import plain

        agent = invocation.agent
        if invocation.argument:
            agent.ctx.require(SessionIndex).rename(agent.id, invocation.argument)
        return f"Title: {plain(title_of(agent.session)) or 'none yet'}"
