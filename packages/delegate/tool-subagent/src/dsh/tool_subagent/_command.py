"""The user's view of subagents."""

from dsh.commands import Commands, Invocation
from dsh.core import Context, DshError, plugin
from dsh.subagents import Subagents, children_of


@plugin
def command_agents(ctx: Context, commands: Commands, subagents: Subagents) -> None:
    """The command `/agents`."""

    @commands.register(ctx, usage="[stop [ID]]", complete=lambda _: ["stop"])
    async def agents(invocation: Invocation) -> str:
        """List the subagents, or stop one or all."""
        match invocation.argument.split():
            case ["stop", *ids] if len(ids) < 2:
                return f"Stopped {len(await subagents.interrupt(invocation.agent, *ids))}."
            case []:
                children = children_of(invocation.agent.session).values()
                lines = "".join(f"    {child}\n" for child in children)  # code, so not Markdown
                return f"Subagents:\n\n{lines}" if lines else "There are no subagents."
            case _:
                raise DshError("write /agents, /agents stop, or /agents stop ID.")
