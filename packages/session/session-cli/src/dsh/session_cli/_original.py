"""The original's events, formats 0 and 4, as ours. Each keeps its seq and its time.

One that has no counterpart is kept as `original/TYPE`, which no plugin acts on.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from dsh.course import TodosWritten
from dsh.history import (
    AssistantSaid,
    Entry,
    HistoryEdited,
    Reason,
    RequestHeader,
    SideUsage,
    Splice,
    StepEnd,
    StepStart,
    ToolCalled,
    ToolReturned,
    TurnEnd,
    TurnStart,
    UserSaid,
    as_title,
)
from dsh.llm import (
    AssistantMessage,
    Call,
    Image,
    Json,
    ModelChoice,
    Part,
    Reasoning,
    Text,
    ToolMessage,
    ToolSchema,
    Usage,
    UserMessage,
    text_of,
)
from dsh.session import Event, Record, Title
from dsh.workplace import DEFAULT_PERMISSION, PermissionSet

UNREADABLE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
    msgspec.MsgspecError,
)
_ALIKE = {kind.TYPE: kind for kind in (TurnStart, StepStart, StepEnd, TodosWritten)}
_ENDINGS = ("completed", "aborted", "blocked", "error", "max-tokens", "interrupted")
_CHUNKS = ("assistant/chunk", "text-chunks", "reasoning-chunks", "tool-call-chunks")
Said = UserSaid | AssistantSaid | ToolReturned


class OriginalHeader(msgspec.Struct, rename="camel", tag="session"):
    id: str
    created_at: float
    cwd: str = ""
    parent_session: str | None = None
    delegation_depth: int = 0


class _Original(msgspec.Struct, rename="camel"):
    type: str
    seq: int
    time: float
    data: Any = None
    surface_op: str | Json | None = None


class Translator:
    def __init__(self, image: Callable[[str, str], Image | None]) -> None:
        self.lost_images = 0
        self._image = image
        self._system = ""
        self._header: RequestHeader | None = None
        self._places: dict[int, int] = {}  # of replacements: the seq that each has in the history
        self._names: dict[str, str] = {}  # of calls, by our id
        self._results: dict[int, str] = {}  # our id of the call that each result answers
        # The original lets a model repeat ids. These give ours, in order, for each of its own.
        self._unstarted: dict[str, deque[str]] = {}
        self._unanswered: dict[str, deque[str]] = {}

    def translate(self, line: Json) -> Iterator[Event[Any]]:
        """Raises one of UNREADABLE for an event that is not as its type demands."""
        if line["type"] not in _CHUNKS:
            event = msgspec.convert(line, _Original)
            if (record := self._record(event)) is None:
                yield Event(f"original/{event.type}", event.seq, event.time, event.data)
            else:  # a Struct does not check what it is given
                checked = msgspec.convert(msgspec.to_builtins(record), type(record))
                yield Event(record.TYPE, event.seq, event.time, checked)

    def _record(self, event: _Original) -> Record | None:
        data = event.data
        match event.type:
            case kind if kind in _ALIKE:
                return msgspec.convert(data, _ALIKE[kind])
            case "user/message" | "developer/message":
                return self._placed(event, self._user(data.get("message", data)))
            case "assistant/message":
                return self._placed(event, self._assistant(data))
            case "tool/result":
                return self._placed(event, self._result(event))
            case "tool/call" if ours := self._unstarted.get(data["callId"]):
                return ToolCalled(ours.popleft(), data["name"], data["arguments"])
            case "turn/end":
                kind, error = data["reason"]["kind"], data["reason"].get("error")
                message = str(error.get("message", "")) if error else ""
                return TurnEnd(data["turn"], Reason(kind if kind in _ENDINGS else "error", message))
            case "system/message":
                self._system = text_of(self._parts(data["message"]["content"]))
                return self._header and self._changed(self._header.choice, self._header.tools)
            case "request/header":
                header, config = data["header"], data["header"]["config"]
                self._system = header.get("system", self._system)
                tools = msgspec.convert(header.get("tools", ()), tuple[ToolSchema, ...])
                return self._changed(ModelChoice(config["provider"], config["model"]), tools)
            case "session/title":
                return Title(as_title(data["title"]))
            case "compaction/summary" if "usage" in data:
                return SideUsage("compaction", msgspec.convert(data["usage"], Usage))
            case "permission/preset" if data["preset"] == "read-only":
                return PermissionSet("read-only")
            case "permission/preset":  # a file must not grant more than a new session has
                return PermissionSet(DEFAULT_PERMISSION)
            case _:
                return None

    def _changed(self, choice: ModelChoice, tools: tuple[ToolSchema, ...]) -> RequestHeader:
        now = RequestHeader(choice, self._system, tools)
        self._header = now.after(self._header) if self._header else now
        return self._header

    def _placed(self, event: _Original, said: Said | None) -> Record | None:
        """At the end of the history, or in place of a range of it."""
        if said is None or not (span := self._span(event)):
            return said
        first, last = (self._places.get(seq, seq) for seq in span)
        self._places[event.seq] = first
        reason = "pruning" if isinstance(said, ToolReturned) else "compaction"
        return HistoryEdited(reason, (Splice(first, last, (Entry(first, said.message),)),))

    def _span(self, event: _Original) -> tuple[int, int] | None:
        if not isinstance(op := event.surface_op, dict):
            return None
        return (op["start"], op["end"]) if "start" in op else (op["startSeq"], op["endSeq"])

    def _user(self, message: Json) -> UserSaid | None:
        origin = message.get("source", {})
        source = origin.get("plugin") or origin.get("kind", "context")
        if origin.get("form") == "snapshot":
            source = "fact:original"
        content = self._parts(message["content"])
        return UserSaid(UserMessage(content, source, message.get("id", ""))) if content else None

    def _assistant(self, data: Json) -> AssistantSaid:
        self._unstarted, self._unanswered = {}, {}
        content: list[Text | Reasoning | Call] = []
        for block in data["message"]["content"]:
            if block["type"] in ("text", "reasoning"):
                content.append((Text if block["type"] == "text" else Reasoning)(block["text"]))
            elif block["type"] == "tool-call" and block["name"]:
                content.append(self._call(block))
        origin = data["message"].get("source", {})
        message = AssistantMessage((*content,), origin.get("provider", ""), origin.get("model", ""))
        return AssistantSaid(message, msgspec.convert(data.get("usage") or {}, Usage))

    def _call(self, block: Json) -> Call:
        theirs = ours = block["id"]
        while not ours or ours in self._names:
            ours = f"{ours or 'call'}_{len(self._names)}"
        self._names[ours] = block["name"]
        for waiting in (self._unstarted, self._unanswered):
            waiting.setdefault(theirs, deque()).append(ours)
        return Call(ours, block["name"], block["arguments"])

    def _result(self, event: _Original) -> ToolReturned | None:
        message = event.data["message"]
        result = message if message["role"] == "tool" else message["content"][0]
        if span := self._span(event):
            ours = self._results.get(span[0])
        else:
            waiting = self._unanswered.get(result["toolCallId"])
            ours = waiting.popleft() if waiting else None
        if ours is None:
            return None
        self._results[event.seq] = ours
        content, failed = self._parts(result["content"]), result.get("isError", False)
        return ToolReturned(ToolMessage(ours, self._names[ours], content, failed))

    def _parts(self, blocks: list[Json]) -> tuple[Part, ...]:
        return tuple(map(self._part, blocks))

    def _part(self, block: Json) -> Part:
        if block["type"] == "text":
            return Text(block["text"])
        attachment = block.get("attachment", {})
        name = attachment.get("name", "")
        if block["type"] == "image":
            digest = attachment.get("attachmentId", "").removeprefix("sha256:")
            if image := self._image(digest, name):
                return image
            self.lost_images += 1
        return Text(f"[The {block['type']} {name} was not imported.]")
