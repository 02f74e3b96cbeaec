"""Approvals and questions, both as ACP permission requests."""

from collections.abc import Sequence

from dsh.approval import DENY, ONCE, ApprovalRequest, Decision
from dsh.core import DshError
from dsh.jsonrpc import Peer
from dsh.llm import Json
from dsh.questions import Answer, Question

from ._updates import diffs, progress, shown, verbatim


async def approve(peer: Peer, session_id: str, request: ApprovalRequest) -> Decision:
    content = verbatim(request.reason)
    if request.command:
        content += verbatim(request.command, "sh")
    if request.detail:
        changes = diffs(request.path, request.detail) if request.path else []
        content += changes or verbatim(request.detail, request.syntax)
    options = [
        _option(it.id, it.label, "reject_once" if not it.allows else _allowing(it == ONCE))
        for it in request.choices
    ]
    agent = request.agent
    own = agent and agent.id == session_id and request.call_id in agent.history.open_calls
    title = f"{request.tool} {request.command or request.path or ''}".strip()
    call = {"toolCallId": request.call_id if own else request.id, "title": title}
    chosen = await _choose(peer, session_id, call | {"content": content}, options, close=not own)
    return Decision(next((it for it in request.choices if it.id == chosen), DENY))


async def answer(
    peer: Peer, session_id: str, questions: Sequence[Question], document: str, key: str
) -> Sequence[Answer] | None:
    """None if one needs words of the user's own: the model then asks in its reply."""
    if not all(question.options for question in questions):
        return None
    answers: list[Answer] = []
    for question in questions:
        labels = [option.label for option in question.options]
        notes = (f"- {it.label}: {it.description}" for it in question.options if it.description)
        call = {
            "toolCallId": f"{key}-{question.id}",
            "title": question.question,
            "content": shown("\n".join([document, "", *notes]).strip()),
        }
        options = [_option(label, label, "allow_once") for label in labels]
        options.append(_option("", "Skip", "reject_once"))
        chosen = await _choose(peer, session_id, call, options, close=True)
        answers.append(Answer(question.id, tuple(it for it in labels if it == chosen)))
    return answers


def _allowing(once: bool) -> str:
    return "allow_once" if once else "allow_always"


def _option(option_id: str, name: str, kind: str) -> Json:
    return {"optionId": option_id, "name": name, "kind": kind}


async def _choose(
    peer: Peer, session_id: str, call: Json, options: list[Json], close: bool
) -> object:
    """`close` is for a card that stands for no call of the session, so no result will end it."""
    params = {"sessionId": session_id, "toolCall": call, "options": options}
    try:
        match await peer.request("session/request_permission", params):
            case {"outcome": {"outcome": "selected", "optionId": str(chosen)}}:
                return chosen
            case _:
                return None
    except DshError:
        return None
    finally:
        if close:
            update = progress(call["toolCallId"], status="completed")
            peer.notify("session/update", {"sessionId": session_id, "update": update})
