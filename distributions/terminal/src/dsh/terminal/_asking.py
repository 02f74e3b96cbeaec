"""Approvals, questions and the first run, each as a series of dialogs."""

import asyncio
from collections.abc import Callable, Iterator, Sequence

from dsh.agent import Agent
from dsh.approval import DENY, ONCE, ApprovalRequest, Decision
from dsh.core import ConfigError
from dsh.credentials import Credentials
from dsh.history import title_of
from dsh.questions import Answer, Option, Question
from dsh.screen import ProviderOption, provider_options, set_up

from ._dialog import Dialog, Picked
from ._diff import diff_lines
from ._lines import ACCENT, DOT, Line, clean, wrap
from ._scrollback import CALL, Scrollback

_LONG_QUESTION = 400  # characters


class Asker:
    """One series at a time, so that what is printed stands right above its own dialog."""

    def __init__(self, out: Scrollback) -> None:
        self.dialog: Dialog | None = None
        self._out = out
        self._turn = asyncio.Lock()

    async def approve(self, request: ApprovalRequest, interrupt: Callable[[], object]) -> Decision:
        agent, choices = request.agent, request.choices
        asker = f" of the subagent “{title_of(agent.session)}”" if agent and agent.parent else ""
        dialog = Dialog(
            "Approval",
            f"Allow {request.tool}{asker}?",
            [Option(it.label) for it in choices],
            field="Deny with a note…" if request.call_id else "",
            escape="deny and interrupt" if request.call_id else "deny",
        )
        async with self._turn:
            self._out.add(lambda width: _request_lines(request, width))
            picked = await self._ask(dialog)
            if picked and picked.text.lower() in ("y", "yes") and ONCE in choices:
                decision = Decision(ONCE)  # out of habit, and surely not meant as a refusal
            elif picked and picked.indexes:
                decision = Decision(choices[picked.indexes[0]])
            else:
                no = next((it for it in choices if not it.allows), DENY)
                decision = Decision(no, picked.text if picked else "")
            mark = ("✓ ", "green") if decision.allowed else ("✗ ", "red")
            words = ": ".join(filter(None, [decision.choice.label, decision.note]))
            self._out.say((words, "dim"), first=mark, group=CALL)
        if picked is None and request.call_id:
            interrupt()
        return decision

    async def answer(self, questions: Sequence[Question], document: str) -> list[Answer]:
        answers: list[Answer] = []
        async with self._turn:
            if document:
                self._out.markdown(document)
            for number, it in enumerate(questions, 1):
                header = f"{it.header} {number}/{len(questions)}" if questions[1:] else it.header
                field = "Something else…" if it.options else "Your answer"
                asked = it.question
                if len(asked) > _LONG_QUESTION or asked.count("\n") > 3:  # a dialog cannot scroll
                    self._out.say(asked, first=("? ", ACCENT))
                    asked = "Your answer?"
                dialog = Dialog(
                    header.strip(), asked, it.options, field=field, multiple=it.multi_select
                )
                indexes, text = await self._ask(dialog) or Picked()
                labels = tuple(it.options[at].label for at in indexes)
                answers.append(Answer(it.id, labels, text))
                if words := "; ".join(filter(None, (*labels, text))):
                    self._out.say((f"{asked} ", "dim"), words, first=("? ", ACCENT), group="answer")
        return answers

    async def set_up(self, agent: Agent) -> bool:
        """Ask for provider, key and model until they work. False if the user gives up."""
        async with self._turn:
            while True:
                try:
                    return await self._set_up(agent)
                except ConfigError as error:
                    self._out.notice(str(error), "error")

    async def _set_up(self, agent: Agent) -> bool:
        providers = provider_options(agent.ctx)
        options = [Option(it.name, _needs(it)) for it in providers]
        if not (picked := await self._ask(Dialog("Set-up", "Which provider?", options))):
            return False
        provider, key = providers[picked.indexes[0]], Picked()
        credentials = agent.ctx.require(Credentials)
        if provider.key_name:
            question = f"Your key for {provider.name}. It is stored in {credentials.path}."
            field = "Paste a key, or press enter to keep yours" if provider.has_key else "Paste it"
            if not (key := await self._ask(Dialog("Set-up", question, field=field, secret=True))):
                return False
        models = [Option(it) for it in provider.models]
        field = "Another…" if models else "Its name, as the provider spells it"
        if not (model := await self._ask(Dialog("Set-up", "Which model?", models, field=field))):
            return False
        name = provider.models[model.indexes[0]] if model.indexes else model.text
        choice = set_up(agent.ctx, provider.name, name, key.text, agent)
        self._out.notice(f"Saved. New sessions use {choice}; /login changes that.")
        if provider.key_name and key.text and credentials.get(provider.key_name) != key.text:
            text = f"{provider.key_name} is set in the environment, and wins. Unset it."
            self._out.notice(text, "warning")
        return True

    async def _ask(self, dialog: Dialog) -> Picked | None:
        self.dialog = dialog
        self._out.changed()
        try:
            return await dialog.answer
        finally:
            self.dialog = None
            self._out.changed()


def _needs(provider: ProviderOption) -> str:
    if provider.key_name is None:
        return "needs no key"
    return f"{provider.key_name} is set" if provider.has_key else "needs an API key"


def _request_lines(request: ApprovalRequest, width: int) -> Iterator[Line]:
    """All that is to be approved. Nothing is cut: it goes to the scrollback, however long."""
    from ._code import Highlighter

    about = [DOT, request.path] if request.path else []
    about += [DOT, (f"needs {request.grant}", "yellow")] if request.grant else []
    yield from wrap((request.tool, "bold"), *about, width=width, first=("? ", "bold yellow"))
    yield from wrap(request.reason, width=width, first="  ")
    sources = [(request.command or "", "bash", "  $ "), (request.detail, request.syntax, "  ")]
    for text, syntax, lead in sources:
        if text and syntax == "diff":
            yield from diff_lines(text, width)
        elif text:
            highlighter = Highlighter(syntax)
            lines = clean(text).rstrip().split("\n")
            for start in range(0, len(lines), 50):
                for parts in highlighter.colour(lines[start : start + 50]):
                    yield from wrap(*parts, width=width, first=(lead, "dim"))
                    lead = " " * len(lead)
