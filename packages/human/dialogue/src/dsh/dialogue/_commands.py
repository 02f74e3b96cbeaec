"""The commands that need nothing but a screen."""

from contextlib import closing, suppress

from dsh.agent import Agent, Agents
from dsh.commands import Commands, Invocation
from dsh.core import Context, DshError, plugin
from dsh.history import UserSaid
from dsh.questions import Option, Question, ask
from dsh.session import Session, Sessions, Title

_OFFERED = 20


@plugin
def session_commands(ctx: Context, commands: Commands, agents: Agents, sessions: Sessions) -> None:
    """The commands `/help`, `/new` and `/resume`."""

    @commands.register(ctx, "help")
    async def list_commands(invocation: Invocation) -> str:
        """List the commands."""
        known = sorted(commands.available(invocation.agent).items())
        return "\n".join(
            f"- `{f'/{name} {it.usage}'.strip()}` {' '.join(it.description.split())}"
            for name, it in known
        )

    @commands.register(ctx)
    async def new(invocation: Invocation) -> None:
        """Start a new session in this workspace."""
        await invocation.screen.switch_to(await agents.create(invocation.agent.cwd))

    def ids(agent: Agent) -> list[str]:
        return [it.id for it in sessions.store.list(agent.cwd)[:_OFFERED] if it.id != agent.id]

    @commands.register(ctx, usage="[ID]", complete=ids)
    async def resume(invocation: Invocation) -> None:
        """Go on with an earlier session."""
        if chosen := invocation.argument or await _choose(sessions, invocation.agent):
            await invocation.screen.switch_to(await agents.open(None, resume=chosen, latest=False))


async def _choose(sessions: Sessions, agent: Agent) -> str:
    from dsh.screen import ago

    options: dict[str, tuple[str, Option]] = {}
    for stored in sessions.store.list(agent.cwd):
        with suppress(DshError), closing(sessions.open(stored.id)) as session:
            if stored.id != agent.id and not session.header.parent_session:
                title = _title(session)
                label = f"{title} ({stored.id})" if title in options else title
                options[label] = stored.id, Option(label, f"{ago(stored.modified)} · {stored.id}")
        if len(options) == _OFFERED:
            break
    if not options:
        raise DshError(f"there is no other session in {agent.cwd}. /resume ID opens any session.")
    offered = tuple(option for _, option in options.values())
    for answer in (
        await ask(agent, [Question("session", "Which session?", "Resume", offered)]) or ()
    ):
        return options[answer.selected[0]][0] if answer.selected else answer.text.strip()
    return ""


def _title(session: Session) -> str:
    said = (it.data.message for it in session.read(UserSaid))
    named = session.latest(Title)
    text = named.title if named else next((it.text for it in said if it.source == "user"), "")
    return " ".join(text[:200].split())[:70] or "(empty)"
