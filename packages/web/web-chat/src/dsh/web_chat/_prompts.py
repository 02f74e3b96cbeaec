"""Approvals and questions. Each waits, tab or no tab, until someone answers or its turn ends."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dsh.agent import Agent
from dsh.approval import UNAVAILABLE, ApprovalRequest, Decision, approval_request
from dsh.core import Context, DshError, Tree, plugin, service
from dsh.questions import Answer, Question, question_asked
from dsh.web import Form, Markup, Visit, Web

from ._files import templates


class _Prompt(NamedTuple):
    id: str
    agent: Agent | None  # None when it concerns the whole process
    answer: "asyncio.Future[Any]"
    request: ApprovalRequest | None
    questions: Sequence[Question]
    document: str


class _Decide(Form, frozen=True):
    id: str
    choice: str
    note: str = ""


class _Answers(Form, frozen=True):
    id: str
    selected: dict[int, list[int]] = {}  # noqa: RUF012 - a Struct copies its defaults
    text: dict[int, str] = {}  # noqa: RUF012
    skip: bool = False


@service("web-prompts")
class Prompts:
    def __init__(self, ctx: Context, web: Web) -> None:
        self._web = web
        self._open = ctx.keep("open", dict[str, _Prompt])

    @property
    def waiting(self) -> frozenset[str]:
        """The sessions that wait for a person. Its topic is "prompts"."""
        return frozenset(it.agent.root.id for it in self._open.values() if it.agent)

    async def approve(self, request: ApprovalRequest) -> Decision:
        return await self._wait(request.agent, request, (), "") or Decision(UNAVAILABLE)

    async def ask(
        self, agent: Agent, questions: Sequence[Question], document: str
    ) -> Sequence[Answer] | None:
        return await self._wait(agent, None, questions, document)

    async def decide(self, form: _Decide) -> None:
        prompt = self._find(form.id)
        offered = prompt.request.choices if prompt.request else ()
        if (choice := next((it for it in offered if it.id == form.choice), None)) is None:
            raise DshError(f"{form.choice!r} is not one of the choices.")
        prompt.answer.set_result(Decision(choice, form.note.strip()))

    async def answer(self, form: _Answers) -> None:
        prompt = self._find(form.id)
        if prompt.request:
            raise DshError("this is an approval. Make one of its choices.")

        def answer(at: int, question: Question) -> Answer:
            picked = form.selected.get(at, ())
            labels = tuple(it.label for n, it in enumerate(question.options) if n in picked)
            return Answer(question.id, labels, form.text.get(at, "").strip())

        answers = [answer(at, it) for at, it in enumerate(prompt.questions)]
        if form.skip:
            answers = [Answer(it.id) for it in answers]
        elif not any(it.selected or it.text for it in answers):
            raise DshError("choose an answer, write one, or skip.")
        prompt.answer.set_result(answers)

    def draw(self, visit: Visit, session_id: str | None) -> Markup | None:
        """The oldest prompt of that session and its subagents; with None, of the process."""
        visit.watch("prompts")
        own = [
            it
            for it in self._open.values()
            if session_id in ((it.agent.id, it.agent.root.id) if it.agent else (None,))
        ]
        if not own:
            return None
        return templates.draw("prompt.html", visit, prompt=own[0], more=len(own) - 1)

    async def abandon_unless_reloaded(self, tree: Tree) -> None:
        """With no next version to show them, the open prompts would wait for ever."""
        await tree.settled()
        if (successor := tree.ctx.get(Prompts)) is None or successor._open is not self._open:
            for prompt in self._open.values():
                if not prompt.answer.done():
                    prompt.answer.set_result(None)

    def _find(self, prompt_id: str) -> _Prompt:
        if (prompt := self._open.get(prompt_id)) is None or prompt.answer.done():
            raise DshError("that has been answered already, or its turn has ended.")
        return prompt

    async def _wait(
        self,
        agent: Agent | None,
        request: ApprovalRequest | None,
        questions: Sequence[Question],
        document: str,
    ) -> Any:
        prompt = _Prompt(os.urandom(8).hex(), agent, asyncio.Future(), request, questions, document)
        self._open[prompt.id] = prompt
        self._web.changed("prompts")
        try:
            return await prompt.answer
        finally:
            del self._open[prompt.id]
            self._web.changed("prompts")


@plugin
def web_prompts(ctx: Context, web: Web, tree: Tree) -> Iterator[Prompts]:
    """Shows approvals, questions and plan reviews in the browser."""
    prompts = Prompts(ctx, web)
    ctx.on(approval_request)(prompts.approve)
    ctx.on(question_asked)(prompts.ask)
    web.action(ctx, "prompt.decide")(prompts.decide)
    web.action(ctx, "prompt.answer")(prompts.answer)

    @web.panel(ctx, slot="composer")
    def of_session(visit: Visit) -> Markup | None:
        return prompts.draw(visit, visit.session_id)

    @web.panel(ctx, slot="overlay")
    def of_process(visit: Visit) -> Markup | None:
        return prompts.draw(visit, None)

    yield prompts
    tree.ctx.spawn(prompts.abandon_unless_reloaded(tree))
