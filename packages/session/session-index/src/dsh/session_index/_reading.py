"""What the index takes from a log."""

from collections.abc import Iterator
from typing import Any, cast

from dsh.history import (
    AssistantSaid,
    Progress,
    RequestHeader,
    StepStart,
    ToolReturned,
    UserSaid,
    title_of,
)
from dsh.llm import Call, Json
from dsh.session import Event, Record, Session, Stored, Title

from ._values import Summary


def summarize(session: Session, stored: Stored) -> Summary:
    header, progress = session.header, session.project(Progress)
    request = session.latest(RequestHeader)
    return Summary(
        session.id,
        title_of(session),
        header.cwd,
        header.created_at,
        round(stored.modified * 1000),
        turns=progress.turn,
        steps=progress.steps,
        tokens=progress.usage.total_tokens,
        cost=progress.cost,
        model=str(request.choice) if request else "",
        ending="open" if progress.in_turn else progress.reason.kind if progress.reason else "",
        parent_session=header.parent_session,
        forked_from=header.forked_from,
    )


def texts(session: Session, first_seq: int) -> Iterator[tuple[Event[Record], int, str]]:
    """Each searchable event from that one on, with its step and its text."""
    start = session.position(first_seq)
    step = session.types[:start].count(StepStart.TYPE)
    for event in session.read(StepStart, UserSaid, AssistantSaid, ToolReturned, Title, start=start):
        match record := event.data:
            case StepStart():
                step += 1
            case UserSaid(message):
                if not message.source.startswith("fact:"):  # the same in every session
                    yield event, step, message.text
            case AssistantSaid(message):
                calls = (f"{call.name} {_words(call.arguments)}" for call in message.calls)
                yield event, step, "\n".join([message.text, *calls, message.reasoning]).strip()
            case ToolReturned(message):
                yield event, step, message.text
            case Title():
                yield event, step, record.title


def _words(arguments: str) -> str:
    r"""The values as text: in JSON, `\n` joins the next word and Chinese may be escaped."""
    try:
        return " ".join(map(_plain, Call("", "", arguments).parse().values()))
    except (ValueError, RecursionError):
        return arguments


def _plain(value: Any) -> str:
    match value:
        case dict():
            return " ".join(map(_plain, cast("Json", value).values()))
        case list():
            return " ".join(map(_plain, cast("list[Any]", value)))
        case _:
            return str(value)
