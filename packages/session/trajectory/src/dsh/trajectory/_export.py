"""A session as a document. The text of models and tools stays text in it."""

import re
import time
from collections.abc import Iterator
from typing import Literal, get_args

from dsh.core import printable
from dsh.history import title_of
from dsh.llm import Image, Part, Text
from dsh.session import Session, encode_line

from ._trajectory import CallTrace, Step, Trajectory

Format = Literal["markdown", "jsonl"]
FORMATS: dict[Format, str] = dict(zip(get_args(Format), (".md", ".jsonl"), strict=True))


def export(session: Session, format: Format) -> Iterator[bytes]:
    """The document, in pieces. JSONL is the log itself, without its damaged lines."""
    if format == "jsonl":
        yield encode_line(session.header)[0] if 1 in session.damaged else session.journal.line(0)
        yield from session.lines()
    else:
        yield from (f"{printable(block)}\n\n".encode() for block in _markdown(session) if block)


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that `text` cannot break out of."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip(chr(10))}\n{fence}"


def plain(text: str) -> str:
    """One line of Markdown that shows `text` as it is."""
    return re.sub(r"([\\`*_\[\]<>&#|~!])", r"\\\1", " ".join(text.split()))


def _markdown(session: Session) -> Iterator[str]:
    trajectory, header = session.project(Trajectory), session.header
    began = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(header.created_at / 1000))
    yield f"# {plain(title_of(session) or session.id)}"
    yield (
        f"Session {plain(session.id)} in {plain(header.cwd)}, begun {began}. "
        f"Steps: {len(trajectory.steps):,}. Tokens: {trajectory.usage.total_tokens:,}."
    )
    for turn in trajectory.turns:
        yield f"## Turn {turn.number}{' (rewound)' if turn.rewound else ''}"
        for number in turn.steps:
            yield from _step(trajectory.step(number))
        if turn.reason and turn.reason.kind != "completed":
            yield f"The turn ended: {turn.reason.kind}. {plain(turn.reason.message)}".rstrip()


def _step(step: Step) -> Iterator[str]:
    for message in step.inputs:
        yield "### User" if message.source == "user" else f"### Context: {plain(message.source)}"
        yield fenced(_content(message.content), "text")
    if step.reply:
        yield f"### Assistant, step {step.number}"
        if step.reply.reasoning:
            yield f"Reasoning:\n\n{fenced(step.reply.reasoning, 'text')}"
        yield _prose(step.reply.text)
    for call in step.calls:
        yield from _call(call)


def _prose(text: str) -> str:
    """A reply keeps its Markdown, quoted so that an open code block ends with it.

    One with HTML or an image, which a viewer would run or fetch, is shown as source.
    """
    if re.search(r"<[A-Za-z/!?]|!\[", text):
        return fenced(text, "markdown")
    return "\n".join(f"> {line}".rstrip() for line in text.strip().splitlines())


def _call(call: CallTrace) -> Iterator[str]:
    yield f"#### {plain(call.name)}{' (failed)' if call.result and call.result.is_error else ''}"
    yield fenced(call.arguments, "json")
    if call.result:
        yield fenced(_content(call.result.content), "text")
    if isinstance(diff := (call.meta or {}).get("diff"), str):
        yield fenced(diff, "diff")


def _content(parts: tuple[Part, ...]) -> str:
    def shown(part: Text | Image) -> str:
        return part.text if isinstance(part, Text) else f"[image {part.name or part.digest[:12]}]"

    return "\n".join(map(shown, parts))
