"""What a client sends."""

from dsh.llm import Effort, Text, Value


class Initialize(Value, frozen=True):
    cwd: str | None = None
    provider: str | None = None
    model: str | None = None
    reasoning_effort: Effort | None = None
    max_tokens: int | None = None


class InlineImage(Value, frozen=True, tag="image"):
    data: bytes  # base64 on the wire


class About(Value, frozen=True):
    session_id: str


class Prompt(About, frozen=True):
    content_blocks: tuple[Text | InlineImage, ...]


class Enter(About, frozen=True):
    path: str


class Verdict(Value, frozen=True):
    outcome: str  # the id of a choice
    note: str = ""
