"""A session's trajectory: a timeline, its rows, and an inspector for each."""

from bisect import bisect_right
from pathlib import Path

from dsh.core import Context, plugin
from dsh.session import Sessions
from dsh.trajectory import Trajectory, fork
from dsh.web import Download, Form, Logs, Markup, Reply, Templates, Visit, Web

from ._changes import changes_before
from ._chart import chart_of
from ._request import pretty, preview, wire_request
from ._rows import Window, rows_of, search
from ._timeline import timeline_of

_HERE = Path(__file__).parent
_templates = Templates(_HERE / "templates", pretty=pretty)


class _Step(Form, frozen=True):
    session: str
    step: int


@plugin
def web_trajectory(ctx: Context, web: Web, logs: Logs, sessions: Sessions) -> None:
    """The trajectory of a session: timeline, context over time, and each step's exact request."""
    web.assets(ctx, _HERE / "static")

    @web.page(ctx, "/s/{session}/trajectory", "Trajectory")
    async def page(visit: Visit) -> Markup:
        """The query's `step` (or `seq`) and `row` say what is chosen, and `q` what is sought."""
        session = await logs.open(visit, Trajectory)
        trajectory = session.project(Trajectory)
        steps, number = trajectory.steps, visit.number("step")
        if number is None and (seq := visit.number("seq")) is not None:
            number = bisect_right(steps, seq, key=lambda step: step.seq)
        step = steps[min(max(number, 1), len(steps)) - 1] if steps and number is not None else None
        rows = {row.key: row for row in rows_of(step)} if step else {}
        words = visit.url.query.get("q", "").casefold().split()
        tab, found, request = visit.url.query.get("tab"), None, None
        if words:
            found = visit.load("rows", (words, len(steps)), lambda: search(steps, words))
        if step and tab == "request":
            wanted = step.number
            request = visit.load(
                "request",
                (session.id, wanted, len(step.attempts)),
                lambda: preview(ctx, sessions, session.id, wanted),
            )
        return _templates.draw(
            "trajectory.html",
            visit,
            session=session,
            trajectory=trajectory,
            step=step,
            row=rows.get(visit.url.query.get("row", ""), rows.get("model")),
            window=Window(steps, visit.number("from"), step),
            searching=bool(words),
            found=found,
            request=request if step and request and request.step == step.number else None,
            rows_of=rows_of,
            timeline=lambda: timeline_of(session, steps, step),
            chart=lambda: chart_of(steps),
            changes=lambda: step and changes_before(session, trajectory, step),
        )

    @web.action(ctx, "trajectory.fork")
    async def fork_here(form: _Step) -> Reply:
        copy = fork(sessions, logs.read(form.session), form.step)
        return Reply(go=f"/s/{copy}", toast="Forked. This is the copy.")

    @web.action(ctx, "trajectory.request")
    async def download(form: _Step) -> Download:
        body, _ = await wire_request(ctx, sessions, form.session, form.step)
        return Download(f"{form.session}-step-{form.step}.json", body, "application/json")
