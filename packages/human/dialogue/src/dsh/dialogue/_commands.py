"""The commands that need nothing but a screen."""

from dsh.agent import Agent, Agents
from dsh.commands import Commands, Invocation
from dsh.core import Context, DshError, plugin
from dsh.history import ModelSelected
from dsh.jobs import Jobs
from dsh.questions import Option, Question, ask
from dsh.session import Sessions

_OFFERED = 20


@plugin
def session_commands(ctx: Context, commands: Commands, agents: Agents, sessions: Sessions) -> None:
    """The commands `/help`, `/new`, `/resume` and `/jobs`."""

    @commands.register(ctx, "help")
    async def list_commands(invocation: Invocation) -> str:
        """List the commands."""
        known = sorted(commands.available(invocation.agent).items())
        rows = [
            (f"`/{name}`", it.description + (it.usage and f" `{it.usage}`")) for name, it in known
        ]
        cells = (" | ".join(" ".join(it.split()).replace("|", "\\|") for it in row) for row in rows)
        return "\n".join(f"| {it} |" for it in ("Command | What it does", "--- | ---", *cells))

    @commands.register(ctx)
    async def new(invocation: Invocation) -> None:
        """Start a new session, with the same model and permission."""
        old = invocation.agent
        agent = await agents.create(old.cwd, permission=old.workplace.permission)
        if agent.model != old.model:
            agent.session.append(ModelSelected(old.model))
        await invocation.screen.switch_to(agent)

    def ids(agent: Agent) -> list[str]:
        return [it.id for it in sessions.store.list(agent.cwd)[:_OFFERED] if it.id != agent.id]

    @commands.register(ctx, usage="[ID]", complete=ids)
    async def resume(invocation: Invocation) -> None:
        """Go on with an earlier session."""
        if chosen := invocation.argument or await _choose(invocation.agent):
            await invocation.screen.switch_to(await agents.open(None, resume=chosen, latest=False))

    @commands.register(ctx, usage="[kill ID]")
    async def jobs(invocation: Invocation) -> str:
        """List the background jobs, or end one."""
        agent, words = invocation.agent, invocation.argument.split()
        registry = agent.ctx.require(Jobs)
        if words and (len(words) != 2 or words[0] != "kill"):
            raise DshError("write /jobs, or /jobs kill ID.")
        if words and (job := registry.get(agent, words[1])).status == "running":
            await job.kill()
            agent.inject(f"The user has ended the job {job.id}.", source="job")
        listing = "\n".join(map(str, registry.of(agent)))
        return f"```\n{listing}\n```" if listing else "There are no jobs."


async def _choose(agent: Agent) -> str:
    from dsh.screen import ago
    from dsh.session_index import SessionIndex

    options: dict[str, tuple[str, Option]] = {}
    for it in await agent.ctx.require(SessionIndex).list(agent.cwd):
        if it.id != agent.id:
            label = it.title if it.title and it.title not in options else f"{it.title} ({it.id})"
            note = f"{ago(it.modified_at / 1000)} · {it.turns} turn{'s' * (it.turns != 1)}"
            options[label] = it.id, Option(label, note)
    if not options:
        raise DshError(f"there is no other session in {agent.cwd}. /resume ID opens any session.")
    question = Question(
        "session", "Which session?", "Resume", tuple(it for _, it in options.values())
    )
    for answer in await ask(agent, [question]) or ():
        return options[answer.selected[0]][0] if answer.selected else answer.text.strip()
    return ""
