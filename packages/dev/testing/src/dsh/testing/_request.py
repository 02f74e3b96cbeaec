"""A request as the server got it, read the same way in each dialect."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

Json = dict[str, Any]
Dialect = Literal["chat", "messages", "responses"]
_DIALECTS: dict[str, Dialect] = {
    "completions": "chat",
    "messages": "messages",
    "responses": "responses",
}


def compact(value: object) -> bytes:
    """Lone surrogates go out as JSON escapes, as a careless server would send them."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return text.encode(errors="backslashreplace")


def blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def plain(content: str | list[Json] | None) -> str:
    return "".join(part.get("text", "") for part in blocks(content))


@dataclass(repr=False)
class Request:
    """Times are from `time.perf_counter`."""

    method: str
    path: str
    headers: Mapping[str, str]  # names in lower case
    body: bytes
    arrived: float  # its last byte came in
    began: float = 0.0  # the answer's first byte was handed to the kernel
    ended: float = 0.0  # the answer's last byte was handed to the kernel

    def __repr__(self) -> str:
        return f"<Request {self.method} {self.path} ...{self.body[-300:]!r}>"

    @cached_property
    def json(self) -> Json:
        return json.loads(self.body.decode())

    @property
    def dialect(self) -> Dialect | None:
        return _DIALECTS.get(self.path.partition("?")[0].rpartition("/")[2])

    @property
    def model(self) -> str:
        return self.json.get("model", "")

    @property
    def max_tokens(self) -> int:
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        return next((self.json[name] for name in names if self.json.get(name) is not None), 0)

    @property
    def tokens(self) -> int:
        """The size of the prompt, at four bytes a token."""
        return len(self.body) // 4

    @property
    def messages(self) -> list[Json]:
        """The history as it was sent, without the system prompt."""
        return [it for it in self._items if it.get("role") not in ("system", "developer")]

    @property
    def system(self) -> str:
        """All text in the system or developer role."""
        parts = [self.json.get("system"), self.json.get("instructions")]
        parts += [it["content"] for it in self._items if it.get("role") in ("system", "developer")]
        return "".join(map(plain, parts))

    @property
    def tools(self) -> dict[str, Json]:
        """The offered tools, by name."""
        flat = (tool.get("function", tool) for tool in self.json.get("tools") or list[Json]())
        return {tool.get("name") or tool["type"]: tool for tool in flat}

    @property
    def user_texts(self) -> list[str]:
        """Each text in the user role: a person's words, and context that plugins added."""
        contents = (it["content"] for it in self._items if it.get("role") == "user")
        return [part["text"] for content in contents for part in blocks(content) if "text" in part]

    @property
    def results(self) -> dict[str, str]:
        """The text of each tool result, in order, by call id."""
        results: dict[str, str] = {}
        for item in self._items:
            if item.get("role") == "tool":
                results[item["tool_call_id"]] = plain(item["content"])
            elif item.get("type") == "function_call_output":
                results[item["call_id"]] = plain(item["output"])
            elif item.get("role") == "user":
                for part in blocks(item["content"]):
                    if part.get("type") == "tool_result":
                        results[part["tool_use_id"]] = plain(part.get("content"))
        return results

    @property
    def last_result(self) -> str:
        """The text of the last tool result; empty if there is none."""
        return next(reversed(self.results.values()), "")

    def extends(self, earlier: "Request") -> bool:
        """Whether it keeps the prompt, tools and messages of `earlier`, and only adds messages."""
        old, new = earlier.units, self.units
        return len(old) < len(new) and old == new[: len(old)]

    @cached_property
    def units(self) -> list[bytes]:
        """What a provider's cache compares: tools and system prompt, then each message or block."""
        head = compact([_unmarked(self.json.get("tools") or []), self.system])
        if self.dialect != "messages":
            return [head, *map(compact, self.messages)]
        parts = ((it["role"], _unmarked(blocks(it["content"]))) for it in self.messages)
        return [head, *(compact([role, block]) for role, content in parts for block in content)]

    @property
    def _items(self) -> list[Json]:
        items: str | list[Json] = self.json.get("messages") or self.json.get("input") or []
        return [{"role": "user", "content": items}] if isinstance(items, str) else items


def _unmarked(items: list[Json]) -> list[Json]:
    return [{key: it for key, it in item.items() if key != "cache_control"} for item in items]
