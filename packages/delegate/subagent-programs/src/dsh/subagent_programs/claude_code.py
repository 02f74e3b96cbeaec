"""Anthropic's Claude Code, through the JSON lines that its own SDK exchanges with it."""

import asyncio
import json
import re
from collections.abc import Sequence
from contextlib import suppress

from dsh.core import Context, DshError, plugin
from dsh.history import ToolKind
from dsh.jsonrpc import LineFrames
from dsh.llm import Json, Usage
from dsh.sandbox import within
from dsh.subagents import Subagents
from dsh.subprocess import Process

from ._loop import provide
from ._program import Config, Program, locate

_FLAGS = (
    "--output-format=stream-json",
    "--input-format=stream-json",
    "--verbose",
    "--permission-prompt-tool=stdio",
    # Settings can allow more than the parent has, and a model can write the workspace's hooks.
    "--setting-sources=",
    "--strict-mcp-config",
)
_KINDS: dict[str, ToolKind] = {"Bash": "execute", "Read": "read", "Edit": "edit", "Write": "edit"}
_TOKENS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)


class ClaudeCode(Program):
    NAME = "claude-code"
    DESCRIPTION = "Anthropic's Claude Code"
    _process: Process
    _reply: "asyncio.Future[Json]"  # to what was last sent
    _message_id = ""
    _tokens = (0, 0, 0, 0)  # of this turn, as logged so far
    _cost = 0.0

    def argv(self) -> Sequence[str]:
        command = self.config.command or [
            locate("claude", "claude_agent_sdk", "_bundled/claude", "dsh-claude-code")
        ]
        left = (it.limits.max_cost - it.cost for it in self.accounts() if it.limits.max_cost)
        options = {
            "permission-mode": None if self.permission == "read-only" else "acceptEdits",
            "model": self.config.model,
            "resume": self.conversation,
            "settings": json.dumps({"permissions": self._rules()}),
            # It tells its cost only when it has answered, so it must stop by itself.
            "max-budget-usd": min(left, default=None),
        }
        return [*command, *_FLAGS, *(f"--{name}={it}" for name, it in options.items() if it)]

    def credentials(self) -> Sequence[str]:
        return ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")

    async def listen(self, process: Process) -> None:
        self._process, frames = process, LineFrames(process.stdout)
        asking: dict[str, asyncio.Task[None]] = {}
        try:
            while (line := await frames.read()) is not None:
                message: Json = json.loads(line) if line.startswith(b"{") else {}
                if (kind := message.get("type")) == "control_request":
                    asking[message["request_id"]] = asyncio.create_task(self._answer(message))
                elif kind == "control_cancel_request" and message["request_id"] in asking:
                    asking[message["request_id"]].cancel()
                elif kind in ("result", "control_response") and not self._reply.done():
                    self._reply.set_result(message)
                elif kind in ("assistant", "user") and not message.get("parent_tool_use_id"):
                    self._record(message["message"])
        finally:
            if waiting := [task for task in asking.values() if task.cancel()]:
                await asyncio.wait(waiting)

    async def open(self) -> None:
        hello = {"type": "control_request", "request_id": "1", "request": {"subtype": "initialize"}}
        _check(await self._ask(hello))

    async def prompt(self, text: str) -> None:
        result = await self._ask({"type": "user", "message": {"role": "user", "content": text}})
        self.conversation = result.get("session_id")
        whole = _counts(result.get("usage") or {})
        rest = (max(now - seen, 0) for now, seen in zip(whole, self._tokens, strict=True))
        cost = result.get("total_cost_usd") or 0.0
        self.transcript.spend(Usage(*rest), max(cost - self._cost, 0))
        self._tokens, self._cost = (0, 0, 0, 0), cost
        _check(result)

    async def _ask(self, message: Json) -> Json:
        self._reply = asyncio.get_running_loop().create_future()
        await self._send(message)
        return await self._reply

    async def _send(self, message: Json) -> None:
        await self._process.write(f"{json.dumps(message)}\n".encode())

    def _rules(self) -> Json:
        """It asks only before it reads outside the workspace. Rules are gitignore patterns."""
        hidden = policy.hidden if (policy := self.policy()) else ()
        patterns = [re.sub(r"([\\*?\[\]])", r"\\\1", path) for path in hidden]
        # It runs `grep -r` and the like unasked, and its rules do not hold for what they read.
        exposed = any(within(path, (self.agent.cwd,)) for path in hidden)
        return {
            "deny": [f"{tool}(/{it})" for it in patterns for tool in ("Read", "Edit")],
            "ask": ["Bash"] if exposed else [],
        }

    def _record(self, message: Json) -> None:
        transcript = self.transcript
        if message["role"] == "assistant" and message.get("id") != self._message_id:
            self._message_id, counts = message.get("id", ""), _counts(message.get("usage") or {})
            self._tokens = tuple(map(sum, zip(self._tokens, counts, strict=True)))
            transcript.flush()
            transcript.spend(Usage(*counts))
        for block in () if isinstance(message["content"], str) else message["content"]:
            if (kind := block["type"]) in ("text", "thinking") and message["role"] == "assistant":
                transcript.say(block[kind], reasoning=kind == "thinking")
            elif kind == "tool_use":
                name, given = block["name"], block["input"]
                title = next((it for it in given.values() if isinstance(it, str)), "")
                transcript.call(block["id"], name, given, title, _KINDS.get(name, "other"))
            elif kind == "tool_result":
                content: str | list[Json] = block.get("content") or ""
                if not isinstance(content, str):
                    content = "\n".join(it.get("text", "") for it in content)
                transcript.result(block["tool_use_id"], content, failed=bool(block.get("is_error")))

    async def _answer(self, message: Json) -> None:
        request = message["request"]
        response: Json = {"subtype": "error", "error": "not supported"}
        if request["subtype"] == "can_use_tool":
            tool, given = request["tool_name"], request["input"]
            command = given.get("command") if tool == "Bash" else None
            detail = "" if command else json.dumps(given, indent=2, ensure_ascii=False)
            verdict: Json = {"behavior": "deny", "message": "The user did not allow this."}
            with suppress(DshError):
                if await self.may(tool, "It would run outside the sandbox.", command, detail):
                    verdict = {"behavior": "allow", "updatedInput": given}
            response = {"subtype": "success", "response": verdict}
        response["request_id"] = message["request_id"]
        with suppress(BrokenPipeError):
            await self._send({"type": "control_response", "response": response})


def _counts(usage: Json) -> tuple[int, ...]:
    return tuple(usage.get(name) or 0 for name in _TOKENS)


def _check(message: Json) -> None:
    if message.get("is_error"):
        errors: list[str] = message.get("errors") or [message.get("result") or message["subtype"]]
        raise DshError(" ".join(errors))


@plugin
def subagent_claude_code(ctx: Context, subagents: Subagents, config: Config) -> None:
    """Claude Code as a subagent provider."""
    provide(ctx, subagents, ClaudeCode, config)
