"""What the app hears from the rest of the tree."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dsh.agent import Agent, Phase, agent_delta, agent_status
from dsh.approval import ApprovalRequest, Decision, approval_request
from dsh.core import Context, Failure, plugin_failed, plugins_changed
from dsh.llm import Delta
from dsh.questions import Answer, Question, question_asked
from dsh.reload import Reloaded, reload_done, reload_pending
from dsh.session import Session, session_event
from dsh.tools import ToolCall, tools_output

if TYPE_CHECKING:
    from ._app import Terminal

_RELOAD_LEVELS = {
    "committed": "success",
    "unchanged": "success",
    "rolled-back": "error",
    "broken": "error",
}


def listen(ctx: Context, app: "Terminal") -> None:
    kept, out = app.kept, app.kept.out

    @ctx.on(session_event)
    def logged(session: Session) -> None:
        if kept.transcript and kept.transcript.agent.session is session:
            kept.transcript.catch_up()
        app.display.refresh()

    @ctx.on(agent_delta)
    def streamed(agent: Agent, delta: Delta) -> None:
        if kept.transcript and kept.transcript.agent is agent:
            kept.transcript.on_delta(delta)
            app.display.refresh()

    @ctx.on(tools_output)
    def printed(call: ToolCall, text: str) -> None:
        if kept.transcript and kept.transcript.agent is call.agent:
            kept.transcript.on_output(call.id, text)

    @ctx.on(agent_status)
    def entered(agent: Agent, phase: Phase) -> None:
        if agent is app.agent and phase == "idle":
            app.on_idle(agent)
        app.display.refresh()

    @ctx.on(approval_request)
    async def approve(request: ApprovalRequest) -> Decision:
        if kept.transcript and request.syntax == "diff":
            kept.transcript.diff_shown(request.call_id, request.detail)
        return await kept.asker.approve(request, lambda: kept.interrupt())

    @ctx.on(question_asked)
    async def answer(questions: Sequence[Question], document: str) -> Sequence[Answer]:
        return await kept.asker.answer(questions, document)

    @ctx.on(reload_pending)
    def waits(blockers: Sequence[str], overdue: bool) -> None:
        app.view.reload_note = "Reload pending"
        if overdue:
            app.view.reload_note += (
                f": it waits for {', '.join(blockers)}. /reload force applies it now."
            )
        app.display.refresh()

    @ctx.on(reload_done)
    def reloaded(report: Reloaded) -> None:
        app.view.reload_note = ""
        out.notice(report.text, _RELOAD_LEVELS.get(report.outcome, "warning"))

    @ctx.on(plugins_changed)
    def changed() -> None:
        app.view.reload_note = ""
        app.display.refresh()

    @ctx.on(plugin_failed)
    def failed(failure: Failure) -> None:
        out.notice(f"Plugin {failure}", "error")
