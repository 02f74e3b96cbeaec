"""A step as rows: its inputs, the model's reply, and each call."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from dsh.llm import UserMessage
from dsh.trajectory import CallTrace, Step

MAX_FOUND = 200
_PAGE = 40
_WRAPPER = re.compile(r"^<context [^>]*>|</context>$")


class Row(NamedTuple):
    step: Step
    key: str
    lane: Literal["input", "model", "tool"]
    label: str
    text: str  # how it begins
    started: float
    ended: float | None  # None while it runs
    failed: bool = False
    message: UserMessage | None = None
    call: CallTrace | None = None

    def holds(self, words: Sequence[str]) -> bool:
        if call := self.call:
            texts = (call.arguments, call.result.text if call.result else "")
        elif self.message:
            texts = (self.message.text,)
        else:
            texts = (reply.reasoning, reply.text) if (reply := self.step.reply) else ()
        whole = " ".join((self.label, self.text, *texts)).casefold()
        return all(word in whole for word in words)


def rows_of(step: Step) -> Iterator[Row]:
    for at, it in enumerate(step.inputs):
        began, text = step.started, _WRAPPER.sub("", it.text[:300])
        yield Row(step, f"input-{at}", "input", it.source, text, began, began, message=it)
    reply, attempts = step.reply, step.attempts
    error = attempts[-1].error if attempts and not reply else None
    said = reply and (
        reply.text.strip() or reply.reasoning or ", ".join(it.name for it in reply.calls)
    )
    started = attempts[0].started if attempts else step.started
    ended = (attempts[-1].ended if attempts else None) or step.ended
    label = reply.model if reply and reply.model else "model"
    yield Row(
        step, "model", "model", label, (said or error or "")[:200], started, ended, bool(error)
    )
    for at, call in enumerate(step.calls):
        failed = bool(call.result and call.result.is_error) or bool(
            (call.meta or {}).get("exitCode")
        )
        began = call.started or call.ended or ended or started
        yield Row(
            step, f"call-{at}", "tool", call.name, call.title, began, call.ended, failed, call=call
        )


async def search(steps: Sequence[Step], words: Sequence[str]) -> list[Row]:
    """The first rows that hold all the words. It gives way to other work as it goes."""
    found: list[Row] = []
    for step in steps:
        found += (row for row in rows_of(step) if row.holds(words))
        if len(found) >= MAX_FOUND:
            break
        if step.number % 100 == 0:
            await asyncio.sleep(0)
    return found[:MAX_FOUND]


class Window:
    """The steps that are listed: from `start`, or else around the chosen one or the last."""

    def __init__(self, steps: Sequence[Step], start: int | None, chosen: Step | None) -> None:
        if start is None:
            start = ((chosen.number if chosen else len(steps)) - 1) // _PAGE * _PAGE - _PAGE
        start = max(0, min(start, len(steps) - 1))
        self.steps = steps[start : start + 3 * _PAGE]
        self.earlier = max(0, start - _PAGE) if start else None
        self.later = start + _PAGE if start + 3 * _PAGE < len(steps) else None
