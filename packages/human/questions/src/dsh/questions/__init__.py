"""Questions for a person. A screen listens to `question/ask`; anything else calls `ask`."""

from collections.abc import Sequence

import msgspec

from dsh.agent import Agent
from dsh.core import Gate, event


class Option(msgspec.Struct, frozen=True):
    label: str
    description: str = ""


class Question(msgspec.Struct, frozen=True):
    id: str
    question: str
    header: str = ""
    options: tuple[Option, ...] = ()
    multi_select: bool = False


class Answer(msgspec.Struct, frozen=True):
    id: str
    selected: tuple[str, ...] = ()  # labels
    text: str = ""  # the person's own words; with nothing selected either, they declined


@event("question/ask", "serial")
async def question_asked(
    agent: Agent, questions: Sequence[Question], document: str
) -> Sequence[Answer] | None:
    """Show `document` (Markdown, such as a plan; often empty), then ask each question."""


async def ask(
    agent: Agent, questions: Sequence[Question], document: str = ""
) -> Sequence[Answer] | None:
    """One answer for each question, or None if nobody is there."""
    async with agent.ctx.require(Gate).paused():
        return await agent.root.ctx.serial(question_asked, agent, questions, document)
