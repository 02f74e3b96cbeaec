"""One session as an editor has it open."""

import asyncio
from collections.abc import Sequence

from dsh.agent import Agent, Outcome
from dsh.commands import Commands
from dsh.core import DshError
from dsh.course import PlanMode, is_planning
from dsh.history import Reason
from dsh.jsonrpc import INVALID_PARAMS, Peer, RpcError
from dsh.llm import Json, Models, Part, text_of
from dsh.screen import ending, status_of
from dsh.subagents import settle_family, stop_family
from dsh.workplace import PERMISSIONS, PermissionSet

from ._updates import CHUNKS, PLAN, REPLAYED, chunk, mode_of, updates

_MODES = {
    PLAN: ("Plan", "Reads and plans, then asks for your review."),
    "read-only": ("Read only", "Asks before any change."),
    "workspace-write": ("Workspace", "Writes in the workspace; asks for more."),
    "danger-full-access": ("Full access", "No sandbox and no questions."),
}
_STOPS = {
    "completed": "end_turn",
    "aborted": "cancelled",
    "max-tokens": "max_tokens",
    "blocked": "max_turn_requests",
}
_NEED_A_SCREEN = ("new", "resume", "fork", "restart")  # the editor has its own ways


class Thread:
    def __init__(self, peer: Peer, agent: Agent) -> None:
        self.agent = agent
        self._peer = peer
        self._prompts: set[asyncio.Task[Outcome]] = set()
        self._announced: list[Json] = []

    def send(self, update: Json) -> None:
        self._peer.notify("session/update", {"sessionId": self.agent.id, "update": update})

    def replay(self) -> None:
        for event in self.agent.session.read(*REPLAYED):
            for update in updates(self.agent.session, event.data):
                self.send(update)

    def modes(self) -> Json:
        modes = [
            {"id": mode, "name": name, "description": description}
            for mode, (name, description) in _MODES.items()
            if mode != PLAN or PLAN in self._commands()
        ]
        return {"currentModeId": mode_of(self.agent.session), "availableModes": modes}

    def set_mode(self, mode: str) -> None:
        session, known = self.agent.session, [it["id"] for it in self.modes()["availableModes"]]
        if mode not in known:
            raise RpcError(INVALID_PARAMS, f"there is no mode {mode!r}. Modes: {', '.join(known)}.")
        if mode in PERMISSIONS:
            session.append(PermissionSet(mode))
        if is_planning(session) != (mode == PLAN):
            session.append(PlanMode(mode == PLAN))

    def announce_commands(self) -> None:
        listed = self._announced = [*self._commands().values()]
        self.send({"sessionUpdate": "available_commands_update", "availableCommands": listed})

    async def prompt(self, content: Sequence[Part]) -> Json:
        task = asyncio.create_task(self._work(content))
        self._prompts.add(task)
        try:
            await asyncio.wait([task])
        finally:
            self._prompts.discard(task)
            task.cancel()
        if task.cancelled():
            self.agent.withdraw()
            await stop_family(self.agent)
        reason = Reason("aborted") if task.cancelled() else task.result().reason
        if self._announced != [*self._commands().values()]:  # as when an MCP server has joined
            self.announce_commands()
        if (status := status_of(self.agent)).context_window:
            usage = {"used": status.context_tokens, "size": status.context_window}
            self.send({"sessionUpdate": "usage_update", **usage})
        if reason.kind not in _STOPS:
            raise DshError(ending(reason))
        if reason.kind == "blocked":
            self.send(chunk(CHUNKS["text"], f"\n\ndsh: {ending(reason)}"))
        return {"stopReason": _STOPS[reason.kind]}

    def cancel(self) -> None:
        self.agent.cancel()
        for task in self._prompts:
            task.cancel()

    async def switch_to(self, agent: Agent) -> None:
        raise DshError(f"open session {agent.id} from the editor's list of threads.")

    def put_back(self, message: str) -> None:
        """The protocol cannot reach the editor's input."""
        self.send(chunk(CHUNKS["text"], f"You had written: {message}\n\n"))

    async def _work(self, content: Sequence[Part]) -> Outcome:
        agent, line = self.agent, text_of(content).strip()
        if line.startswith("/") and line.split()[0][1:] in self._commands():
            turn = agent.progress.turn
            if reply := await agent.ctx.require(Commands).run(line, agent, self):
                self.send(chunk(CHUNKS["text"], reply))
            if agent.phase == "idle" and agent.progress.turn == turn:
                return Outcome(Reason("completed"), "")
        else:
            agent.ctx.require(Models).check(agent.ctx, agent.model)
            agent.followup(content)
        return await settle_family(agent)

    def _commands(self) -> dict[str, Json]:
        commands = self.agent.ctx.get(Commands)
        return {
            name: {"name": name, "description": it.description}
            | ({"input": {"hint": it.usage}} if it.usage else {})
            for name, it in (commands.available(self.agent).items() if commands else ())
            if name not in _NEED_A_SCREEN
        }
