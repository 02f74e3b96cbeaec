"""OpenAI's Codex, through `codex app-server`. Its sandbox modes have the names of ours."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath

from dsh.core import Context, DshError, plugin
from dsh.llm import Json, Usage
from dsh.subagents import Subagents

from ._loop import provide
from ._program import Config, RpcProgram, locate


class Codex(RpcProgram):
    NAME = "codex"
    DESCRIPTION = "OpenAI's Codex"
    _turn: "asyncio.Future[Json] | None" = None
    _patches: dict[str, str]

    def argv(self) -> Sequence[str]:
        command = self.config.command or [locate("codex", "codex_cli_bin", "bin/codex", "codex")]
        return [*command, "app-server"]

    def credentials(self) -> Sequence[str]:
        return ("OPENAI_API_KEY", "CODEX_API_KEY")

    def handlers(self) -> Mapping[str, Callable[..., object]]:
        return {
            "item/started": self._started,
            "item/completed": self._completed,
            "thread/tokenUsage/updated": self._spent,
            "turn/completed": self._ended,
            "item/commandExecution/requestApproval": self._permit,
            "item/fileChange/requestApproval": self._permit,
        }

    async def open(self) -> None:
        self._patches, cwd = {}, PurePath(self.agent.cwd)
        await self.peer.request("initialize", {"clientInfo": {"name": "dsh", "version": "1"}})
        self.peer.notify("initialized")
        settings: Json = {
            "cwd": str(cwd),
            "model": self.config.model,
            "sandbox": self.permission,
            "approvalPolicy": "never" if self.permission == "danger-full-access" else "on-request",
            "approvalsReviewer": "user",
            "config": {
                "sandbox_workspace_write": {"writable_roots": [], "exclude_slash_tmp": True},
                "shell_environment_policy.ignore_default_excludes": False,
                # A model can write the workspace's .codex, which may name programs to run.
                "projects": {str(it): {"trust_level": "untrusted"} for it in (cwd, *cwd.parents)},
            },
        }
        if self.conversation:
            await self.peer.request("thread/resume", settings | {"threadId": self.conversation})
        else:
            self.conversation = (await self.peer.request("thread/start", settings))["thread"]["id"]

    async def prompt(self, text: str) -> None:
        self._turn = asyncio.get_running_loop().create_future()
        blocks = [{"type": "text", "text": text}]
        await self.peer.request("turn/start", {"threadId": self.conversation, "input": blocks})
        if (turn := await self._turn)["status"] != "completed":
            raise DshError(turn["error"]["message"] if turn.get("error") else turn["status"])

    def _started(self, params: Json) -> None:
        item, call = params["item"], self.transcript.call
        if item["type"] == "commandExecution":
            call(item["id"], "shell", {"command": item["command"]}, item["command"], "execute")
        elif item["type"] == "fileChange":
            changes: list[Json] = item["changes"]
            self._patches[item["id"]] = "\n".join(f"{it['path']}:\n{it['diff']}" for it in changes)
            paths = [it["path"] for it in changes]
            call(item["id"], "apply_patch", {"paths": paths}, " ".join(paths), "edit")
        elif item["type"] == "mcpToolCall":
            call(item["id"], item["tool"], item["arguments"])

    def _completed(self, params: Json) -> None:
        item = params["item"]
        if item["type"] == "agentMessage" and params["threadId"] == self.conversation:
            self.transcript.flush()
            self.transcript.say(item["text"])
        elif status := item.get("status"):
            text = item.get("aggregatedOutput") or self._patches.pop(item["id"], status)
            self.transcript.result(item["id"], text, failed=status != "completed")

    def _spent(self, params: Json) -> None:
        if self._turn:  # a resumed thread first repeats its earlier figures
            last = params["tokenUsage"]["last"]
            cached = last["cachedInputTokens"]
            self.transcript.spend(Usage(last["inputTokens"] - cached, last["outputTokens"], cached))

    def _ended(self, params: Json) -> None:
        if self._turn and params["threadId"] == self.conversation:
            self._turn.set_result(params["turn"])

    async def _permit(self, params: Json) -> Json:
        command, patch = params.get("command"), self._patches.get(params["itemId"], "")
        reason = params.get("reason") or "It goes beyond Codex's sandbox."
        allowed = await self.may("shell" if command else "apply_patch", reason, command, patch)
        return {"decision": "accept" if allowed else "decline"}


@plugin
def subagent_codex(ctx: Context, subagents: Subagents, config: Config) -> None:
    """Codex as a subagent provider."""
    provide(ctx, subagents, Codex, config)
