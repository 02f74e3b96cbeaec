"""The chat's two pages: a new session, and one that has begun."""

from pathlib import Path

import attrs

from dsh.agent import Agents
from dsh.commands import Commands
from dsh.core import Context, flag, plugin
from dsh.history import Progress
from dsh.session import Sessions
from dsh.web import Logs, Markup, Visit, Web

from ._composer import Composer
from ._drafts import Drafts
from ._files import STATIC, templates
from ._streams import Streams
from ._transcript import Transcript


@attrs.frozen
class Config:
    workspace: Path | None = flag(
        "--workspace", default=None, type=Path, metavar="DIR", help="The folder to open on."
    )


@plugin
def web_chat(
    ctx: Context,
    web: Web,
    logs: Logs,
    agents: Agents,
    sessions: Sessions,
    commands: Commands,
    config: Config,
) -> None:
    """The chat: streaming replies, tool cards and the message box."""
    web.assets(ctx, STATIC)
    streams = Streams(ctx, web)
    drafts = Drafts(ctx, web, agents, sessions, config.workspace)
    composer = Composer(ctx, web, logs, commands, drafts)

    async def draw(visit: Visit, **values: object) -> Markup:
        session = await logs.open(visit, Progress)
        agent = logs.live(session.id)
        transcript = Transcript(visit, session, agent, streams)
        return templates.draw(
            "chat.html",
            visit,
            session=session,
            transcript=transcript,
            composer=lambda: composer.draw(visit, session, agent),
            **values,
        )

    @web.page(ctx, "/")
    async def new_session(visit: Visit) -> Markup:
        visit.session_id = (await drafts.of(visit.url.query.get("workspace"))).id
        return await draw(visit, fresh=True)

    @web.page(ctx, "/s/{session}", "Chat")
    async def chat(visit: Visit) -> Markup:
        return await draw(visit, fresh=False)
