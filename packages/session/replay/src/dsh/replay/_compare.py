"""The parts of a step that plugins decide, as text that can be compared and shown."""

import difflib
from collections.abc import Collection, Iterator

import msgspec

from dsh.history import Reason, RequestHeader
from dsh.llm import Part, Text, ToolMessage
from dsh.system_prompt import FACT
from dsh.trajectory import Step

Parts = Iterator[tuple[str, str, str]]  # what it is, as recorded, and as it is now


class Difference(msgspec.Struct, frozen=True):
    step: int
    what: str
    recorded: str
    replayed: str

    def __str__(self) -> str:
        sides = (self.recorded.split("\n"), self.replayed.split("\n"))
        diff = difflib.unified_diff(*sides, "recorded", "now", lineterm="", n=2)
        return "\n".join([f"The first difference is at step {self.step}, in {self.what}.", *diff])


def headers(then: RequestHeader, now: RequestHeader) -> Parts:
    if then == now:
        return
    yield "the model", _json(then.choice), _json(now.choice)
    yield "the system prompt", then.system, now.system
    names = ["\n".join(tool.name for tool in side.tools) for side in (then, now)]
    yield "the list of tools", names[0], names[1]
    for old, new in zip(then.tools, now.tools, strict=False):
        yield f"the tool {old.name}", _json(old), _json(new)


def inputs(then: Step, now: Step, live: Collection[str]) -> Parts:
    def shown(step: Step) -> str:
        messages = (it for it in step.inputs if not it.source.startswith(FACT) or it.source in live)
        return "\n".join(f"[{it.source}] {_content(it.content)}" for it in messages)

    yield "the input", shown(then), shown(now)


def results(then: Step, now: Step) -> Parts:
    for old, new in zip(then.calls, now.calls, strict=False):
        if old.result and new.result and old.started is not None:
            what = f"the result of {old.name} ({old.title or old.id})"
            yield what, _result(old.result), _result(new.result)


def ending(reason: Reason | None) -> str:
    return f"{reason.kind} {reason.message}".strip() if reason else "the turn goes on"


def _result(message: ToolMessage) -> str:
    return "[failed] " * message.is_error + _content(message.content)


def _content(parts: tuple[Part, ...]) -> str:
    return "\n".join(it.text if isinstance(it, Text) else f"[image {it.digest}]" for it in parts)


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value).decode())
