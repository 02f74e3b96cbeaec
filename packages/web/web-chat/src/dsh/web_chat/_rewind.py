"""The dialog that shows what a rewind would do, and then does just that."""

from typing import Literal, get_args

from dsh.core import Context, DshError, explain
from dsh.rewind import Preview, Rewind, What
from dsh.web import Form, Logs, Markup, Reply, Visit, Web

from ._files import templates

_WHAT: dict[str, What] = {it: it for it in get_args(What)}


class _Apply(Form, frozen=True):
    session: str
    turn: int | Literal["undo"]
    what: What
    token: str
    overwrite: tuple[str, ...] = ()


def offer_rewind(ctx: Context, web: Web, logs: Logs) -> None:
    """The query's `rewind` is a turn, or `undo`."""

    async def preview(session_id: str, turn: int | None, what: What) -> Preview:
        agent, rewind = await logs.agent(session_id), ctx.require(Rewind)
        return await (rewind.preview(agent, turn, what) if turn else rewind.preview_undo(agent))

    @web.panel(ctx, slot="overlay")
    def rewind_dialog(visit: Visit) -> Markup | None:
        session_id, turn = visit.session_id, visit.number("rewind")
        if not session_id or not (turn or visit.url.query.get("rewind") == "undo"):
            return None
        what = _WHAT.get(visit.url.query.get("what", ""), "both")
        shown, problem = None, ""
        try:
            shown = visit.load("rewind", (turn, what), lambda: preview(session_id, turn, what))
        except Exception as error:
            problem = explain(error)
        values = {"turn": turn, "what": what, "preview": shown, "problem": problem}
        return templates.draw("rewind.html", visit, **values)

    @web.action(ctx, "session.rewind")
    async def apply(form: _Apply) -> Reply:
        now = await preview(form.session, None if form.turn == "undo" else form.turn, form.what)
        if now.token != form.token:
            raise DshError("things have changed since this preview. Close it, and look again.")
        agent = await logs.agent(form.session)
        applied = await ctx.require(Rewind).apply(agent, now, form.overwrite)
        if applied.failed:
            agent.notify(" ".join(applied.failed), warning=True)
        return Reply(go=f"/s/{form.session}", draft=now.prompt if now.dropped_turns else "")
