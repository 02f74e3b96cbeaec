"""Checks that the log holds all that the model saw: each request's digest was logged as it left."""

from collections.abc import Iterator
from itertools import islice

import msgspec

from dsh.core import Context, DshError
from dsh.history import RequestSent
from dsh.llm import Body, Models, Request
from dsh.session import Session
from dsh.trajectory import Trajectory, request_at, sent_requests

_WHY = (
    "The log has been changed or damaged, an image is gone, or the provider now has other "
    "settings or code. If the session had a patch, give it with --patch."
)


class Mismatch(msgspec.Struct, frozen=True, rename="camel"):
    step: int
    sent_bytes: int
    rebuilt_bytes: int


class Report(msgspec.Struct, frozen=True, rename="camel"):
    ok: bool
    requests: int
    mismatches: list[Mismatch]
    unsent_steps: int  # imported, or answered by a plugin
    damaged_lines: list[int]


def _encode(ctx: Context, request: Request) -> Body:
    return ctx.require(Models).provider(ctx, request.choice.provider).encode(request)


def verify(ctx: Context, session: Session) -> Report:
    mismatches: list[Mismatch] = []
    requests = 0
    for step, request, sent in sent_requests(session):
        requests += 1
        if (body := _encode(ctx, request)).digest != sent.digest:
            mismatches.append(Mismatch(step, sent.size, len(body.data)))
    steps = session.project(Trajectory).steps
    unsent = sum(1 for step in steps if step.reply and not step.attempts)
    whole = not session.damaged and requests == session.types.count(RequestSent.TYPE)
    return Report(whole and not mismatches, requests, mismatches, unsent, sorted(session.damaged))


def describe(report: Report) -> Iterator[str]:
    matching = report.requests - len(report.mismatches)
    yield f"Requests that match what was sent: {matching:,} of {report.requests:,}."
    for it in islice(report.mismatches, 5):
        yield f"Step {it.step} differs: {it.sent_bytes:,} bytes sent, {it.rebuilt_bytes:,} rebuilt."
    if report.unsent_steps:
        yield f"Steps that dsh sent no request for, such as imported ones: {report.unsent_steps:,}."
    if not report.ok:
        yield _WHY


def exact_request(ctx: Context, session: Session, number: int) -> bytes:
    step = session.project(Trajectory).step(number)
    if not step.attempts:
        raise DshError(f"dsh sent no request in step {number}. --step {number} shows the step.")
    body = _encode(ctx, request_at(session, number))
    sent = session.read(RequestSent, start=session.position(step.seq))
    if body.digest != list(islice(sent, len(step.attempts)))[-1].data.digest:
        raise DshError(f"the request of step {number} cannot be rebuilt as it was sent. {_WHY}")
    return body.data
