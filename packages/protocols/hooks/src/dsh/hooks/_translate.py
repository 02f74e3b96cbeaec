"""dsh's tools, under the names and in the shapes that hooks expect."""

import os
import re
from typing import NamedTuple

from dsh.llm import Json
from dsh.tools import ToolCall, ToolError, ToolResult

from ._files import Dialect

# Claude Code's name for each tool, and for the parameters that it spells differently.
_TOOLS: dict[str, tuple[str, dict[str, str]]] = {
    "bash": ("Bash", {"timeoutMs": "timeout"}),
    "pwsh": ("PowerShell", {"timeoutMs": "timeout"}),
    "terminal_send": ("Bash", {"text": "command"}),
    "read": ("Read", {}),
    "read_image": ("Read", {}),
    "write": ("Write", {}),
    "edit": ("Edit", {}),
    "glob": ("Glob", {}),
    "grep": ("Grep", {"include": "glob"}),
    "web_fetch": ("WebFetch", {}),
    "web_search": ("WebSearch", {}),
    "todo_write": ("TodoWrite", {}),
    "skill": ("Skill", {"name": "skill"}),
    "subagent": ("Agent", {}),
    "subagent_fork": ("Agent", {}),
    "exit_plan_mode": ("ExitPlanMode", {}),
    "ask_user_question": ("AskUserQuestion", {}),
}
_EDITOR = {
    "path": "file_path",
    "file_text": "content",
    "old_str": "old_string",
    "new_str": "new_string",
}
_EDITOR_COMMANDS = {"view": "Read", "create": "Write"}
_ALIASES = {"Agent": ("Task",), "apply_patch": ("Edit", "Write")}


class Seen(NamedTuple):
    """A call, as a hook sees it."""

    call: ToolCall
    dialect: Dialect
    name: str
    input: Json
    renamed: dict[str, str]

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *_ALIASES.get(self.name, ()), self.call.name)

    @property
    def subject(self) -> str:
        return str(self.input.get("file_path") or self.input.get("command") or "")

    @property
    def fields(self) -> Json:
        return {"tool_name": self.name, "tool_input": self.input, "tool_use_id": self.call.id}

    def rewritten(self, updated: Json) -> ToolCall:
        """The call with a hook's `updatedInput`. What only dsh has is kept."""
        if updated == self.input:
            return self.call
        if self.name == "apply_patch":
            raise ToolError("a hook rewrote this edit as a patch, which dsh cannot apply.")
        ours = {theirs: name for name, theirs in self.renamed.items()}
        given = {ours.get(name, name): it for name, it in updated.items()}
        if self.name == "WebSearch" and given.get("query") != self.input["query"]:
            given["queries"] = [given.get("query")]
        if self.call.name.startswith("mcp__"):
            return self.call.replace(arguments=given)
        known: Json = self.call.tool.schema.parameters.get("properties", {})
        taken = {name: it for name, it in given.items() if name in known}
        return self.call.replace(arguments=self.call.arguments | taken)

    def failed(self, result: ToolResult) -> bool:
        """Whether it is a PostToolUseFailure. Codex has no such event."""
        return self.dialect == "claude-code" and bool(result.is_error or _exit_code(result))

    def outcome(self, result: ToolResult) -> Json:
        text, code = result.text, _exit_code(result)
        if code is not None:  # what the command printed, without dsh's notes
            text = re.sub(r"(\n\[[^\n]*\])+$" if code else r"^\(no output\)$", "", text)
        if self.failed(result):
            return {"error": f"Exit code {code}\n{text}" if code else text, "is_interrupt": False}
        if self.dialect == "codex":
            return {"tool_response": f"{text}\n" if text and code is not None else text}
        return {"tool_response": self._response(text)}

    def _response(self, text: str) -> object:
        given, path = self.input, self.input.get("file_path")
        match self.name:
            case "Bash" | "PowerShell":
                return {"stdout": text, "stderr": "", "interrupted": False, "isImage": False}
            case "Write":
                return {"filePath": path, "content": given.get("content")}
            case "Edit":
                change = {
                    "oldString": given.get("old_string"),
                    "newString": given.get("new_string"),
                }
                return {"filePath": path, **change, "replaceAll": given.get("replace_all", False)}
            case "Read":
                return {"type": "text", "file": {"filePath": path, "content": text}}
            case _:
                return [{"type": "text", "text": text}]


def seen_by(dialect: Dialect, call: ToolCall) -> Seen:
    name, renamed = _TOOLS.get(call.name, (call.name, {}))
    if name.startswith("mcp__"):  # the others write `my.server` as `my_server`, with no hash
        name = re.sub(r"_[0-9a-f]{8}$", "", name)
    if call.name == "str_replace_editor":
        name, renamed = _EDITOR_COMMANDS.get(call.arguments["command"], "Edit"), _EDITOR
    given = {renamed.get(key, key): it for key, it in call.arguments.items()}
    if name in ("Read", "Write", "Edit"):  # hooks compare absolute paths
        path = os.path.expanduser(given.get("file_path", ""))
        given["file_path"] = os.path.normpath(os.path.join(call.workplace.cwd, path))
    if name == "Edit":
        given.setdefault("replace_all", False)
    if name == "WebSearch":
        given["query"] = "\n".join(given.get("queries", ()))
    if dialect == "codex" and name in ("Write", "Edit"):
        name, given = "apply_patch", {"command": _patch(name, given)}
    return Seen(call, dialect, name, given, renamed)


def _exit_code(result: ToolResult) -> int | None:
    return (result.meta or {}).get("exitCode")


def _patch(tool: str, given: Json) -> str:
    def marked(sign: str, key: str) -> list[str]:
        return [sign + line for line in str(given.get(key) or "").splitlines()]

    body = [f"*** Add File: {given['file_path']}", *marked("+", "content")]
    if tool == "Edit":
        changes = [*marked("-", "old_string"), *marked("+", "new_string")]
        body = [f"*** Update File: {given['file_path']}", "@@", *changes]
    return "\n".join(["*** Begin Patch", *body, "*** End Patch"])
