"""A step's request as it went on the wire, rebuilt from the log and checked against its digest."""

import asyncio
from contextlib import closing
from typing import NamedTuple

import msgspec

from dsh.core import Context, DshError
from dsh.history import RequestSent
from dsh.llm import Models, Request
from dsh.session import Sessions
from dsh.trajectory import Trajectory, request_at

_SHOWN = 9000  # characters from each end


class Preview(NamedTuple):
    step: int
    problem: str = ""
    size: int = 0
    exact: bool = False
    head: str = ""
    tail: str = ""  # empty if the head is all of it


async def wire_request(
    ctx: Context, sessions: Sessions, session_id: str, number: int
) -> tuple[bytes, bool]:
    """The bytes, and whether they are those that were sent."""

    def rebuild() -> tuple[Request, str]:
        # A reader of its own: the event loop goes on writing the shared one.
        with closing(sessions.open(session_id)) as session:
            step = session.project(Trajectory).step(number)
            stop = session.position(step.end_seq) if step.end_seq else None
            sent = list(session.read(RequestSent, start=session.position(step.seq), stop=stop))
            return request_at(session, number), sent[-1].data.digest if sent else ""

    request, digest = await asyncio.to_thread(rebuild)
    provider = ctx.require(Models).provider(ctx, request.choice.provider)
    body = await asyncio.to_thread(provider.encode, request)
    return body.data, body.digest == digest


async def preview(ctx: Context, sessions: Sessions, session_id: str, number: int) -> Preview:
    try:
        data, exact = await wire_request(ctx, sessions, session_id, number)
    except DshError as error:
        return Preview(number, str(error))
    text = msgspec.json.format(data).decode()
    ends = (text, "") if len(text) <= 2 * _SHOWN else (text[:_SHOWN], text[-_SHOWN:])
    return Preview(number, "", len(data), exact, *ends)


def pretty(arguments: str) -> str:
    """JSON with line breaks. What a model wrote may not be JSON, and then stays as it is."""
    try:
        return msgspec.json.format(arguments)
    except (msgspec.DecodeError, RecursionError):
        return arguments
