"""OpenAI's Codex, through `codex app-server`. Its own sandbox enforces our policy."""

import asyncio
import glob
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePath

from dsh.core import Context, DshError, Home, plugin
from dsh.llm import Json, Usage
from dsh.sandbox import Policy, within
from dsh.subagents import Subagents

from ._loop import provide
from ._program import Config, RpcProgram, locate

_PROFILE = "dsh-subagent"


class Codex(RpcProgram):
    NAME = "codex"
    DESCRIPTION = "OpenAI's Codex"
    _turn: "asyncio.Future[Json] | None" = None
    _patches: dict[str, str]

    def argv(self) -> Sequence[str]:
        command = self.config.command or [
            locate("codex", "codex_cli_bin", "bin/codex", "dsh-codex")
        ]
        return [*command, "app-server"]

    def credentials(self) -> Sequence[str]:
        return ("OPENAI_API_KEY", "CODEX_API_KEY")

    def unreported(self) -> Sequence[str]:
        return ("cost",)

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
        client = {"name": "dsh", "version": "1"}
        # Only a profile that is chosen by name wins over a `sandbox_mode` in the user's settings.
        await self.peer.request(
            "initialize", {"clientInfo": client, "capabilities": {"experimentalApi": True}}
        )
        self.peer.notify("initialized")
        free, policy = self.permission == "danger-full-access", self.policy()
        settings: Json = {
            "cwd": str(cwd),
            "model": self.config.model,
            "permissions": ":danger-full-access" if free else _PROFILE,
            "approvalPolicy": "never" if free else "on-request",
            "approvalsReviewer": "user",
            "config": {
                "permissions": {_PROFILE: {"filesystem": self._access()}},
                "default_permissions": _PROFILE,
                "shell_environment_policy.set": {"TMPDIR": policy.temp} if policy else {},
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

    def _access(self) -> Json:
        """By path; the most specific entry counts. Only a denial may be, or look like, a glob."""
        access: Json = {":root": "read"}
        if self.permission == "workspace-write":
            access[":workspace_roots"] = {".": "write"}
        if policy := self.policy():
            access[policy.temp] = "write"
            for path in self._denied(policy):
                access[pattern := glob.escape(path)] = "deny"
                access |= {} if pattern == path else {f"{pattern}/**": "deny"}
        return access

    def _denied(self, policy: Policy) -> Iterator[str]:
        """Nothing can be read below a denied folder, and its sandbox runs Codex itself again."""
        home, program = self.agent.ctx.require(Home), self.argv()[0]
        for path in policy.hidden:
            if path == str(home.path) and within(program, (str(home.site),)):
                yield from (str(it) for it in home.path.iterdir() if it != home.site)
            elif os.path.exists(path):  # a missing one would fail every approved command
                yield path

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
