"""The list of sessions, and what can be done to a whole session."""

import asyncio

from dsh.agent import Agents
from dsh.core import Context, plugin
from dsh.history import StepStart
from dsh.session import Sessions
from dsh.session_index import SessionIndex
from dsh.trajectory import FORMATS, Format, export, fork
from dsh.web import Download, Form, Logs, Markup, Reply, Visit, Web

from ._files import templates
from ._listing import Listing
from ._prompts import Prompts
from ._rewind import offer_rewind


class _OfSession(Form, frozen=True):
    session: str


class _Rename(_OfSession, frozen=True):
    title: str


class _Fork(_OfSession, frozen=True):
    seq: int | None = None  # of an event in the last step to keep


class _Export(_OfSession, frozen=True):
    format: Format


@plugin
def web_sessions(
    ctx: Context, web: Web, logs: Logs, agents: Agents, sessions: Sessions, index: SessionIndex
) -> None:
    """Lists and searches sessions in the sidebar; renames, forks, rewinds, exports and deletes."""
    listing = Listing(ctx, web, index)
    offer_rewind(ctx, web, logs)

    @web.panel(ctx, slot="sidebar")
    def sidebar(visit: Visit) -> Markup:
        for topic in ("listing", "agents", "prompts"):
            visit.watch(topic)
        listing.want(visit.params.get("session"))
        query, prompts = visit.url.query.get("find", "").strip(), ctx.get(Prompts)
        return templates.draw(
            "sidebar.html",
            visit,
            listing=listing,
            query=query,
            search=lambda: visit.load("search", query, lambda: index.search(query, limit=40)),
            running=frozenset(it.id for it in agents.live.values() if it.phase != "idle"),
            waiting=prompts.waiting if prompts else frozenset[str](),
        )

    @web.panel(ctx, slot="header")
    def menu(visit: Visit) -> Markup | None:
        if "session" not in visit.params or not visit.session_id:
            return None
        session = logs.shown(visit)
        return templates.draw("menu.html", visit, session=session, live=logs.live(session.id))

    @web.action(ctx, "session.rename")
    async def rename(form: _Rename) -> Reply:
        index.rename(form.session, form.title)
        logs.forget(form.session)
        web.changed(form.session)
        return Reply(go=f"/s/{form.session}")

    @web.action(ctx, "session.fork")
    async def fork_session(form: _Fork) -> Reply:
        source, step = logs.read(form.session), None
        if form.seq is not None:
            step = source.types[: source.position(form.seq) + 1].count(StepStart.TYPE)
        copy = fork(sessions, source, step)
        return Reply(go=f"/s/{copy}", toast="Forked. This is the copy.")

    @web.action(ctx, "session.export")
    async def export_session(form: _Export) -> Download:
        def read() -> bytes:
            # A reader of its own: the event loop goes on writing the shared one.
            try:
                return b"".join(export(session, form.format))
            finally:
                session.close()

        session = sessions.open(form.session)
        return Download(f"{session.id}{FORMATS[form.format]}", await asyncio.to_thread(read))

    @web.action(ctx, "session.close")
    async def close(form: _OfSession) -> None:
        if agent := logs.live(form.session):
            await agent.close()

    @web.action(ctx, "session.delete")
    async def delete(form: _OfSession) -> Reply:
        await close(form)
        if any(it.id == form.session for it in sessions.store.list()):  # an unused one went already
            await sessions.delete(form.session)
        return Reply(go="/", toast="The session was deleted.")
