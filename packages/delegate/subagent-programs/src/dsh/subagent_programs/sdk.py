"""Another dsh, over its SDK protocol."""

import asyncio
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import msgspec

from dsh.core import Context, DshError, plugin
from dsh.llm import Json, ModelChoice, Models, Usage
from dsh.subagents import Subagents
from dsh.subprocess import Subprocess

from ._loop import provide
from ._program import Config, RpcProgram


class OtherDsh(RpcProgram):
    NAME = "dsh"
    DESCRIPTION = "dsh in a process of its own"
    _idle: asyncio.Event
    _reason: Json

    def argv(self) -> Sequence[str]:
        # -P: nothing is imported from the workspace, which is the current folder.
        local = self.agent.ctx.require(Subprocess).world.local
        own = [sys.executable, "-P", "-m", "dsh.launcher"] if local else ["dsh"]
        command = self.config.command or [*own, "--profile", "sdk"]
        return [*command, "--permission", self.permission]

    def credentials(self) -> Sequence[str]:
        ctx = self.agent.ctx
        name = ctx.require(Models).provider(ctx, self._choice().provider).key_name
        return [name] if name else []

    def unreported(self) -> Sequence[str]:
        ctx = self.agent.ctx
        return () if ctx.require(Models).info(ctx, self._choice()).price else ("cost",)

    def handlers(self) -> Mapping[str, Callable[..., object]]:
        return {
            "session.event": self._event,
            "session.status": self._status,
            "approval/request": self._permit,
        }

    async def open(self) -> None:
        choice = self._choice()
        model = {"provider": choice.provider, "model": choice.model}
        await self.peer.request(
            "initialize", {"cwd": self.agent.cwd, "reasoningEffort": choice.effort, **model}
        )
        await self.peer.request("approvals/enable")
        self.conversation = self.conversation or f"{self.agent.id}-{len(self.agent.session)}"

    async def prompt(self, text: str) -> None:
        self._idle, self._reason = asyncio.Event(), {"kind": "aborted"}
        blocks = [{"type": "text", "text": text}]
        await self.peer.request(
            "session/prompt", {"sessionId": self.conversation, "contentBlocks": blocks}
        )
        await self._idle.wait()
        if (kind := self._reason["kind"]) != "completed":
            raise DshError(self._reason.get("error", self._reason).get("message", kind))

    def _choice(self) -> ModelChoice:
        ctx, name = self.agent.ctx, self.config.model
        return ctx.require(Models).choose(ctx, name, self.agent.model) if name else self.agent.model

    def _event(self, params: Json) -> None:
        kind, data, transcript = params["event"]["type"], params["event"]["data"], self.transcript
        if kind in ("assistant/message", "request/usage"):
            transcript.spend(msgspec.convert(data.get("usage", {}), Usage), data.get("cost"))
        if params["sessionId"] != self.conversation:
            return
        if kind == "assistant/message":
            transcript.flush()
            for block in data["message"]["content"]:
                if "text" in block:
                    transcript.say(block["text"], reasoning=block["type"] == "reasoning")
        elif kind == "tool/call":
            arguments = data["arguments"]
            with suppress(msgspec.DecodeError):
                arguments = msgspec.json.decode(arguments)
            transcript.call(data["callId"], data["name"], arguments, data.get("title", ""))
        elif kind == "tool/result":
            message = data["message"]
            text = "\n".join(block.get("text", "") for block in message["content"])
            transcript.result(message["toolCallId"], text, failed=message["isError"])
        elif kind == "turn/end":
            self._reason = data["reason"]

    def _status(self, params: Json) -> None:
        if params == {"sessionId": self.conversation, "status": "idle"}:
            self._idle.set()

    async def _permit(self, params: Json) -> Json:
        asked = (params["toolName"], params["reason"], params["command"], params["detail"])
        return {"outcome": "once" if await self.may(*asked) else "deny"}


@plugin
def subagent_dsh(ctx: Context, subagents: Subagents, config: Config) -> None:
    """Another dsh process as a subagent provider."""
    provide(ctx, subagents, OtherDsh, config)
