"""Any agent that speaks the Agent Client Protocol."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

import attrs

from dsh.core import ConfigError, Context, DshError, plugin
from dsh.history import ToolKind
from dsh.llm import Json
from dsh.subagents import Subagents
from dsh.workplace import Permission

from ._loop import provide
from ._program import Config, RpcProgram


@attrs.frozen
class AcpConfig(Config):
    # The agent's mode that keeps it within each permission; by default, one of the same name.
    modes: dict[Permission, str] = attrs.field(factory=dict[Permission, str])


class AcpAgent(RpcProgram):
    NAME = "acp"
    DESCRIPTION = "an outside agent"
    _session = ""
    _prompted = False  # updates before that are a replay
    _confined = False

    def argv(self) -> Sequence[str]:
        return self.config.command

    def unreported(self) -> Sequence[str]:
        return ("tokens", "cost")

    def handlers(self) -> Mapping[str, Callable[..., object]]:
        return {"session/update": self._update, "session/request_permission": self._permit}

    async def open(self) -> None:
        hello = await self.peer.request("initialize", {"protocolVersion": 1})
        if (version := hello.get("protocolVersion")) != 1:
            raise DshError(f"{self.name} speaks version {version} of ACP, and dsh speaks 1.")
        place: Json = {"cwd": self.agent.cwd, "mcpServers": []}
        if self.conversation:
            self._session = self.conversation
            opened = await self.peer.request("session/load", place | {"sessionId": self._session})
        else:
            opened = await self.peer.request("session/new", place)
            self._session = opened["sessionId"]
        if _at(hello, "agentCapabilities", "loadSession"):
            self.conversation = self._session
        modes = self.config.modes if isinstance(self.config, AcpConfig) else {}
        mode = modes.get(self.permission, self.permission)
        offered = [it["id"] for it in _at(opened, "modes", "availableModes") or ()]
        if mode in offered:
            await self.peer.request(
                "session/set_mode", {"sessionId": self._session, "modeId": mode}
            )
        self._confined = mode in offered

    async def prompt(self, text: str) -> None:
        reason = f"It has no mode for {self.permission}, so it would work outside the sandbox."
        if not (self._confined or self._prompted or await self.may("agent", reason, detail=text)):
            raise DshError(
                f"{self.name} was not allowed to start. {reason} The user can approve it, or name "
                "such a mode under `modes` in its row."
            )
        self._prompted = True
        params = {"sessionId": self._session, "prompt": [{"type": "text", "text": text}]}
        if (why := (await self.peer.request("session/prompt", params))["stopReason"]) != "end_turn":
            raise DshError(f"{self.name} stopped early: {why}.")

    def _update(self, params: Json) -> None:
        update, transcript = params["update"], self.transcript
        kind = update["sessionUpdate"] if self._prompted else None
        if kind in ("agent_message_chunk", "agent_thought_chunk"):
            text = update["content"].get("text", "")
            if level := _at(update, "_meta", "dsh/notice"):
                self.agent.notify(text.strip(), warning=level == "warning")
            else:
                transcript.say(text, reasoning=kind == "agent_thought_chunk")
        if kind == "tool_call":
            sort = update.get("kind") if update.get("kind") in get_args(ToolKind) else "other"
            name, title = update.get("name") or sort, update.get("title") or ""
            transcript.call(update["toolCallId"], name, update.get("rawInput"), title, sort)
        if kind and (status := update.get("status")) in ("completed", "failed"):
            transcript.result(update["toolCallId"], _text(update), failed=status == "failed")

    async def _permit(self, params: Json) -> Json:
        call: Json = params["toolCall"]
        detail = "\n".join(filter(None, [_text(call), str(call.get("rawInput") or "")]))
        allowed = await self.may("tool", call.get("title") or "A tool call.", detail=detail)
        wanted = "allow_once" if allowed else "reject_once"
        for option in params["options"]:
            if option["kind"] == wanted:
                return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}
        return {"outcome": {"outcome": "cancelled"}}


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value and value.get(key)
    return value


def _text(call: Json) -> str:
    def line(item: Json) -> str:
        if item["type"] == "diff":
            return f"{item['path']}:\n{item['newText']}"
        return _at(item, "content", "text") or ""

    return "\n".join(map(line, call.get("content") or ()))


@plugin
def subagent_acp(ctx: Context, subagents: Subagents, config: AcpConfig) -> None:
    """An agent that speaks the Agent Client Protocol, as a subagent provider."""
    if not config.command:
        raise ConfigError("give the agent's command in this row, as in `command: [gemini, --acp]`.")
    if config.model:
        raise ConfigError("choose an ACP agent's model in its `command` or `env`, not by `model`.")
    provide(ctx, subagents, AcpAgent, config)
