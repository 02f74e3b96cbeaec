"""Reads hook files."""

import re
import shlex
import tomllib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, cast

import msgspec

from dsh.core import DshError, check_nesting, nearest, read_json, read_small
from dsh.llm import Json

Dialect = Literal["claude-code", "codex"]

# With the time limit of each, in seconds.
EVENTS = {
    "SessionStart": 600,
    "UserPromptSubmit": 30,
    "PreToolUse": 600,
    "PermissionRequest": 600,
    "Notification": 600,
    "PostToolUse": 600,
    "PostToolUseFailure": 600,
    "PreCompact": 600,
    "PostCompact": 600,
    "SubagentStart": 600,
    "SubagentStop": 600,
    "Stop": 600,
    "SessionEnd": 1.5,
}


class Source(NamedTuple):
    path: Path
    dialect: Dialect
    in_workspace: bool = False


class Places(NamedTuple):
    own: Path
    claude_code: Sequence[Path]
    codex: Sequence[Path]
    in_workspace: Sequence[str]

    def sources(self, workspace: str) -> list[Source]:
        named = [
            Source(self.own, "claude-code"),
            *(Source(it, "claude-code") for it in self.claude_code),
            *(Source(it, "codex") for it in self.codex),
        ]
        found = [
            Source(Path(workspace, it), "codex" if it.startswith(".codex") else "claude-code", True)
            for it in self.in_workspace
        ]
        return named + [it for it in found if it.path not in {it.path for it in named}]


class _Handler(msgspec.Struct):
    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    timeout: Annotated[float, msgspec.Meta(ge=0)] | None = None
    background: bool = msgspec.field(default=False, name="async")
    condition: str = msgspec.field(default="", name="if")


class _Group(msgspec.Struct):
    hooks: list[_Handler]
    matcher: str | None = None


class Hook(NamedTuple):
    source: Source
    event: str
    matcher: str
    command: str
    timeout: float
    background: bool
    condition: str

    def matches(self, names: Sequence[str], subject: str = "") -> bool:
        """`names` are what the event is about, as the matcher may spell it."""
        if self.matcher in ("", "*") or not names:
            found = True
        elif listed := _listed(self.matcher):
            found = any(it in listed for it in names)
        else:
            found = any(re.search(self.matcher, it) for it in names)
        return found and self._holds(names, subject)

    def _holds(self, names: Sequence[str], subject: str) -> bool:
        """`if` is a rule such as `Bash(git *)`. In doubt it holds, so that no guard is passed."""
        if not (rule := re.fullmatch(r"(\w+)(?:\((.*)\))?", self.condition)):
            return True
        pattern = re.sub(r"[: ]\*$|\*\*/|^\.?/+|^~/", "*", rule[2] or "")
        parts = [" ".join(it.split()) for it in re.split(r"[;&|\n()`]", subject)]
        return rule[1] in names and (
            not subject or any(fnmatchcase(it, f"*{pattern}") for it in (subject, *parts))
        )


def section_of(path: Path) -> Json:
    """The `hooks` of a file, as they are written."""
    if path.suffix != ".toml":
        document = read_json(path)
    else:
        try:
            document = tomllib.loads(read_small(path).decode("utf-8-sig") if path.is_file() else "")
            check_nesting(document)
        except (OSError, ValueError, RecursionError) as error:
            raise DshError(f"cannot read {path}: {error}.") from None
    if "hooks" not in document and path.name == "hooks.json" and document.keys() - {"description"}:
        raise DshError(f'{path} has no "hooks" object. Put the events in one.')
    if not isinstance(section := document.get("hooks") or Json(), dict):
        raise DshError(f'{path}: "hooks" must be an object, with a list for each event.')
    if document.get("disableAllHooks"):
        return {}
    # `state` is where Codex notes what it trusts.
    return {event: it for event, it in cast(Json, section).items() if it and event != "state"}


def hooks_in(source: Source, section: Json) -> Iterator[Hook | str]:
    """Each hook, or a note on one that dsh cannot run."""
    for event, written in section.items():
        if event not in EVENTS:
            hint = nearest(event, [it for it in EVENTS if abs(len(it) - len(event)) < 2])
            yield f"{source.path}: dsh has no event {event!r}, so its hooks do not run.{hint}"
            continue
        try:
            groups = msgspec.convert(written, list[_Group], strict=False)
        except msgspec.ValidationError as error:
            raise DshError(f"{source.path}: {event} is malformed: {error}.") from None
        for group in groups:
            yield from (_hook(source, event, group, it) for it in group.hooks)


def _hook(source: Source, event: str, group: _Group, it: _Handler) -> Hook | str:
    matcher = (group.matcher or "").strip()
    try:
        re.compile("" if matcher == "*" else matcher)
    except re.error as error:
        raise DshError(f"{source.path}: the matcher {matcher!r} is no regex: {error}.") from None
    if it.type.strip().lower() != "command":
        return f"{source.path}: a {event} hook of type {it.type!r} does not run in dsh."
    if not it.command.strip():
        raise DshError(f"{source.path}: a {event} hook has no `command`.")
    # A question must not wait for its own chime, and nothing runs after a session's end.
    background = event == "Notification" or (it.background and event != "SessionEnd")
    timeout = it.timeout or EVENTS[event]
    return Hook(source, event, matcher, _line(it), timeout, background, it.condition)


def _listed(matcher: str) -> list[str]:
    return re.split(r" *[|,] *", matcher) if re.fullmatch(r"[\w|, -]+", matcher) else []


def _line(handler: _Handler) -> str:
    """With `args`, each word is literal but for the two folders."""
    if handler.args is None:
        return handler.command
    line = shlex.join([handler.command, *handler.args])
    return re.sub(r"\$\{CLAUDE_(PROJECT_DIR|PLUGIN_ROOT)\}", r"""'"\g<0>"'""", line)
