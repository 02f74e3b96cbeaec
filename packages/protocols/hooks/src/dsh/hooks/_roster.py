"""The hooks of one session and its subagents, and the leave to run them."""

import asyncio
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from dsh.agent import Agent
from dsh.approval.consent import Consent
from dsh.core import Context, DshError, Trust
from dsh.course import is_planning
from dsh.llm import Json

from ._answers import Answer, add_context
from ._files import Dialect, Hook, Places, Source, hooks_in, section_of
from ._process import run_hook

AGENT_TYPE = "general-purpose"
_MODES = {"danger-full-access": "bypassPermissions", "workspace-write": "acceptEdits"}
_REMEDY = "Type /hooks, or start with --trust."

Chosen = list[tuple[Hook, Json]]


class Roster:
    def __init__(self, root: Agent, places: Places) -> None:
        self._root = root
        self._places = places
        self.consent = Consent(root.ctx.require(Trust), "hook")
        self.ready = False
        self.notes: list[str] = []
        self.hooks: dict[str, list[Hook]] = {}  # by event
        self._accepted: dict[Source, list[Hook]] = {}
        self._scripts: dict[tuple[str, str], set[Path]] = {}  # what each command has named
        self._told: set[str] = set()

    async def refresh(self) -> None:
        """Raises DshError if one of the user's own files is broken: it may hold a guard."""
        self.notes = []
        for source in self._places.sources(self._root.cwd):
            try:
                await self._load(source)
            except DshError as error:
                if not source.in_workspace:
                    raise
                self.notes.append(str(error))
        self.hooks, self.ready = {}, True
        for hook in (it for hooks in self._accepted.values() for it in hooks):
            self.hooks.setdefault(hook.event, []).append(hook)
        for note in self.notes:
            self._warn(note)

    async def reconsider(self) -> None:
        self.consent.refused.clear()
        self._scripts.clear()
        await self.refresh()

    def choose(
        self, event: str, about: Callable[[Dialect], tuple[Sequence[str], str, Json]]
    ) -> Chosen:
        """The hooks that match, each command once. `about` gives names, a subject and fields."""
        chosen: dict[str, tuple[Hook, Json]] = {}
        for hook in self.hooks.get(event, ()):
            names, subject, fields = about(hook.source.dialect)
            if hook.matches(names, subject):
                chosen.setdefault(hook.command, (hook, fields))
        return list(chosen.values())

    async def run(self, ctx: Context, agent: Agent, chosen: Chosen) -> list[Answer]:
        """All at once. One marked `async` goes on in the background, and can only add context."""
        waited: Chosen = []
        for hook, fields in chosen:
            if hook.background:
                ctx.spawn(self._in_background(agent, hook, fields))
            else:
                waited.append((hook, fields))
        return await asyncio.gather(*(self._run(agent, *it) for it in waited))

    async def _load(self, source: Source) -> None:
        path = source.path
        if not source.in_workspace and path != self._places.own and not path.is_file():
            raise DshError(f"there is no file {path}, which the row `hooks` names.")
        section = section_of(path)
        exposed = source.in_workspace or self.consent.trust.is_exposed(path)
        # The model can edit or delete such a file, so what was approved holds until more is.
        if exposed and (section or self._accepted.get(source)):
            content = json.dumps({"hooks": section}, indent=2, default=str).encode()
            if await self.consent.ask(self._root, {path: content}):
                effect = (
                    "its earlier hooks go on" if source in self._accepted else "its hooks are off"
                )
                self.notes.append(
                    f"You have not approved {path} as it is now, so {effect}. {_REMEDY}"
                )
                return
        found = list(hooks_in(source, section))
        self.notes += [it for it in found if isinstance(it, str)]
        if section or source in self._accepted:
            self._accepted[source] = [it for it in found if isinstance(it, Hook)]

    async def _in_background(self, agent: Agent, hook: Hook, fields: Json) -> None:
        with suppress(DshError):  # the log cannot be written, which the turn reports
            add_context(agent, [await self._run(agent, hook, fields)])

    async def _run(self, agent: Agent, hook: Hook, fields: Json) -> Answer:
        folder = hook.source.path.parent
        env = os.environ | {
            "PWD": agent.cwd,
            "CLAUDE_PROJECT_DIR": self._root.cwd,
            "CLAUDE_PLUGIN_ROOT": str(folder.parent if folder.name == "hooks" else folder),
        }
        if obstacle := await self._obstacle(agent, hook, env):
            # Otherwise the model could switch a guard off by touching its script.
            answer = Answer(hook, "block" if hook.event == "PreToolUse" else "", obstacle)
            self._warn(obstacle)
            return answer
        answer = await run_hook(agent, hook, _payload(agent, hook) | fields, env)
        if answer.problem:
            self._warn(f"A {hook.event} hook of {hook.source.path} {answer.problem}")
        if answer.message:
            self._root.notify(answer.message)
        return answer

    async def _obstacle(self, agent: Agent, hook: Hook, env: dict[str, str]) -> str:
        known = self._scripts.setdefault((hook.command, agent.cwd), set())
        while True:  # a script may change while the user reads it
            scripts = self.consent.scripts(hook.command, agent.cwd, env)
            if gone := known - scripts.keys():
                return f"A {hook.event} hook cannot run, as {min(gone)} is gone. Type /hooks."
            if not (path := self.consent.lacking(scripts)):
                known.update(scripts)
                return ""
            # At a session's end, nobody is left to ask.
            if hook.event == "SessionEnd" or (path := await self.consent.ask(agent, scripts)):
                return f"A {hook.event} hook needs the user's approval of {path}. {_REMEDY}"

    def _warn(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._root.notify(text, warning=True)


def _payload(agent: Agent, hook: Hook) -> Json:
    root, event = agent.root, hook.event
    mode = (
        "plan" if is_planning(root.session) else _MODES.get(agent.workplace.permission, "default")
    )
    payload: Json = {
        "session_id": root.id,
        "transcript_path": str(root.session.journal.path or ""),
        "cwd": agent.cwd,
        "hook_event_name": event,
    }
    in_turn = not event.startswith("Session")
    if in_turn or (hook.source.dialect == "codex" and event == "SessionStart"):
        payload["permission_mode"] = mode
    if event != "SessionEnd":
        payload["model"] = agent.model.model
    if in_turn and hook.source.dialect == "codex":
        payload["turn_id"] = f"{agent.id}-{agent.progress.turn}"
    if agent.parent:
        payload |= {"agent_id": agent.id, "agent_type": AGENT_TYPE}
    return payload
