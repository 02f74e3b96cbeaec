"""Messages as they are logged: the same for every provider."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from dsh.core import check_nesting

Json = dict[str, Any]


class Value(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """An immutable value with a JSON form."""


class Text(Value, frozen=True, tag="text"):
    text: str


class Image(Value, frozen=True, tag="image"):
    """A reference into the attachment store."""

    digest: str
    media_type: str
    name: str = ""


class Reasoning(Value, frozen=True, tag="reasoning"):
    text: str
    opaque: Json | None = None  # such as a signature; only its own provider reads it


class Call(Value, frozen=True, tag="tool-call"):
    id: str
    name: str
    arguments: str  # as the model wrote them, valid or not
    opaque: Json | None = None

    def parse(self) -> Json:
        """The arguments. Raises ValueError unless they are a JSON object."""
        try:
            parsed = msgspec.json.decode(self.arguments.strip() or "{}", type=Json)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(str(error)) from None
        check_nesting(parsed)
        return parsed

    @property
    def valid_arguments(self) -> str:
        """For later requests: servers refuse a history that holds broken JSON."""
        try:
            return self.arguments if self.parse() else "{}"
        except ValueError:
            return "{}"


Part = Text | Image
Content = str | Sequence[Part]


def parts(content: Content) -> tuple[Part, ...]:
    return (Text(content),) if isinstance(content, str) else tuple(content)


def text_of(blocks: Iterable[object], separator: str = "\n") -> str:
    return separator.join(block.text for block in blocks if isinstance(block, Text))


def well_formed(text: str) -> str:
    """`text` with surrogate pairs joined, and lone surrogates replaced."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


class UserMessage(Value, frozen=True, tag_field="role", tag="user"):
    content: tuple[Part, ...]
    source: str = "user"  # "user" for a person's own words; else what added it
    id: str = ""

    @property
    def text(self) -> str:
        return text_of(self.content)


class AssistantMessage(Value, frozen=True, tag_field="role", tag="assistant"):
    content: tuple[Text | Reasoning | Call, ...]
    provider: str = ""
    model: str = ""
    opaque: Json | None = None

    @property
    def text(self) -> str:
        return text_of(self.content, "")

    @property
    def reasoning(self) -> str:
        return "".join(block.text for block in self.content if isinstance(block, Reasoning))

    @property
    def calls(self) -> list[Call]:
        return [block for block in self.content if isinstance(block, Call)]


class ToolMessage(Value, frozen=True, tag_field="role", tag="tool"):
    call_id: str
    name: str
    content: tuple[Part, ...]
    is_error: bool = False

    @property
    def text(self) -> str:
        return text_of(self.content)


Message = UserMessage | AssistantMessage | ToolMessage
