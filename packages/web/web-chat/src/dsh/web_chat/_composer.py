"""The message box: messages, commands, attachments and the pickers beside it."""

import re
from contextlib import suppress
from typing import Literal, NamedTuple, get_args

import msgspec

from dsh.agent import Agent, Dropped, Inbox
from dsh.attachments import Attachments
from dsh.commands import Commands
from dsh.core import Context, DshError
from dsh.course import is_planning
from dsh.history import Progress
from dsh.llm import Effort, Image, Models, Part, Text
from dsh.presets import STANDARD, Presets, PresetSelected
from dsh.screen import logged_status, provider_options, status_of
from dsh.session import Session
from dsh.trajectory import fenced
from dsh.web import Download, Form, Logs, Markup, Reply, Visit, Web
from dsh.workplace import PERMISSIONS

from ._drafts import Drafts, is_used
from ._files import templates

MESSAGE_LIMIT = 64 * 1024**2  # with its files, in Base64
TEXT_FILE_LIMIT = 1024**2
_COMMAND = re.compile(r"/[\w:.-]+(\s|$)")  # not a path, such as /usr/bin


class _InSession(Form, frozen=True):
    session: str


class _File(msgspec.Struct, frozen=True):
    name: str
    type: str
    data: bytes


class _Send(_InSession, frozen=True):
    text: str
    when: Literal["steer", "queue"] = "steer"
    files: tuple[_File, ...] = ()


class _Pick(_InSession, frozen=True):
    command: Literal["model", "permission", "preset", "plan", "goal"]
    value: str


class _Withdraw(_InSession, frozen=True):
    id: str


class _Picture(Form, frozen=True):
    digest: str


class _Output(NamedTuple):
    """A command's answer. It is for the person only, so it is not in the log."""

    line: str
    text: str


class _Screen:
    switched: Agent | None = None
    draft = ""

    async def switch_to(self, agent: Agent) -> None:
        self.switched = agent

    def put_back(self, message: str) -> None:
        self.draft = message


class Composer:
    def __init__(
        self, ctx: Context, web: Web, logs: Logs, commands: Commands, drafts: Drafts
    ) -> None:
        self._ctx = ctx
        self._web = web
        self._logs = logs
        self._commands = commands
        self._drafts = drafts
        self._outputs = ctx.keep("outputs", dict[str, _Output])
        web.action(ctx, "chat.send", MESSAGE_LIMIT)(self._send)
        web.action(ctx, "chat.stop")(self._stop)
        web.action(ctx, "chat.pick")(self._pick)
        web.action(ctx, "chat.withdraw")(self._withdraw)
        web.action(ctx, "chat.dismiss")(self._dismiss)
        web.action(ctx, "chat.commands")(self._list_commands)
        web.action(ctx, "chat.image")(self._image)

    def draw(self, visit: Visit, session: Session, agent: Agent | None) -> Markup:
        selected = session.latest(PresetSelected)
        pending = session.project(Inbox).pending.values()
        return templates.draw(
            "composer.html",
            visit,
            session=session,
            running=agent is not None and agent.phase != "idle",
            ended=agent is None and session.header.parent_session,
            status=status_of(agent) if agent else logged_status(self._ctx, session),
            usage=session.project(Progress).usage,
            queued=[it for it in pending if it.message.source == "user"],
            output=self._outputs.get(session.id),
            preset=selected.preset if selected else STANDARD,
            planning=is_planning(session),
            choices=lambda: self._choices(agent.ctx if agent else self._ctx),
        )

    def _choices(self, ctx: Context) -> dict[str, list[str]]:
        presets, providers = ctx.get(Presets), []
        with suppress(DshError):  # the message box must be there whatever else is broken
            providers = [it for it in provider_options(ctx) if it.has_key]
        return {
            "models": [f"{it.name}/{model}" for it in providers for model in it.models],
            "efforts": list(get_args(Effort)),
            "permissions": list(PERMISSIONS),
            "presets": [it.id for it in presets.list()] if presets else [],
        }

    async def _agent(self, form: _InSession) -> Agent:
        agent = await self._logs.agent(form.session)
        await self._drafts.ready(agent)
        return agent

    async def _send(self, form: _Send) -> Reply:
        if not (form.text.strip() or form.files):
            raise DshError("the message is empty.")
        agent, screen = await self._agent(form), _Screen()
        was_used = is_used(agent)
        self._outputs.pop(agent.id, None)
        if _COMMAND.match(line := form.text.strip()):
            if form.files:
                raise DshError("a command takes no attachments. Send them with a message.")
            if text := await self._commands.run(line, agent, screen):
                self._outputs[agent.id] = _Output(line, text)
            self._web.changed(agent.id)
        else:
            agent.ctx.require(Models).check(agent.ctx, agent.model)
            words = [Text(form.text)] if line else []
            content = [*words, *(self._attach(agent, file) for file in form.files)]
            steers = agent.phase == "running" and form.when == "steer"
            agent.steer(content) if steers else agent.followup(content)
        shown = screen.switched or (agent if is_used(agent) and not was_used else None)
        return Reply(go=f"/s/{shown.id}" if shown else "", draft=screen.draft)

    def _attach(self, agent: Agent, file: _File) -> Part:
        if file.type.startswith("image/") and file.type != "image/svg+xml":
            if not agent.ctx.require(Models).info(agent.ctx, agent.model).images:
                raise DshError(f"{agent.model} cannot see images. Choose a model that can.")
            return agent.ctx.require(Attachments).store(file.data, file.name)
        remedy = "Put it in the workspace, and name it in your message."
        if len(file.data) > TEXT_FILE_LIMIT:
            raise DshError(f"{file.name} is over {TEXT_FILE_LIMIT >> 20} MiB. {remedy}")
        try:
            text = file.data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise DshError(f"{file.name} is neither an image nor UTF-8 text. {remedy}")
        return Text(f"Attached file {file.name}:\n{fenced(text)}")

    async def _stop(self, form: _InSession) -> Reply:
        """Stop the turn. What was waiting goes back to the message box, unless it has files."""
        if not (agent := self._logs.live(form.session)):
            return Reply()
        agent.cancel()
        waiting = [it.message for it in agent.inbox.pending.values() if it.message.source == "user"]
        if any(len(it.content) > 1 or not it.text for it in waiting):
            return Reply()
        return Reply(draft="\n\n".join(message.text for message in agent.withdraw()))

    async def _pick(self, form: _Pick) -> None:
        await self._commands.run(
            f"/{form.command} {form.value}", await self._agent(form), _Screen()
        )

    async def _withdraw(self, form: _Withdraw) -> Reply:
        agent = await self._agent(form)
        if (queued := agent.inbox.pending.get(form.id)) is None:
            raise DshError("the model has that message already.")
        agent.session.append(Dropped((form.id,)))
        return Reply(draft=queued.message.text)

    async def _dismiss(self, form: _InSession) -> None:
        self._outputs.pop(form.session, None)
        self._web.changed(form.session)

    async def _list_commands(self, form: _InSession) -> Reply:
        agent = await self._agent(form)
        listed = [
            {
                "name": name,
                "usage": it.usage,
                "description": it.description.partition("\n")[0],
                "values": list(it.complete(agent)) if it.complete else [],
            }
            for name, it in sorted(self._commands.available(agent).items())
        ]
        return Reply(data=listed)

    async def _image(self, form: _Picture) -> Download:
        if (data := self._ctx.require(Attachments).load(Image(form.digest, ""))) is None:
            raise DshError("that image is no longer stored.")
        return Download(form.digest, data)
