"""What a page can ask the server to do."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Self, get_type_hints

import msgspec

from dsh.core import DshError

BODY_LIMIT = 1024**2


class Form(msgspec.Struct, frozen=True, kw_only=True):
    """Subclass it with the fields of a form. Text is converted to numbers where they are due."""


class Reply(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    go: str = ""  # a URL of the app to show next
    toast: str = ""
    draft: str = ""  # text for the message box
    data: Any = None  # for the page's own script


class Download(NamedTuple):
    name: str
    content: bytes
    media_type: str = "application/octet-stream"


Handler = Callable[..., Awaitable[Reply | Download | None]]


class Action(NamedTuple):
    handler: Handler
    form: type[Form] | None
    limit: int  # of the request's body, in bytes

    @classmethod
    def of(cls, handler: Handler, limit: int) -> Self:
        hints = [hint for name, hint in get_type_hints(handler).items() if name != "return"]
        takes_form = len(hints) == 1 and isinstance(hints[0], type) and issubclass(hints[0], Form)
        if handler.__code__.co_argcount and not takes_form:
            raise DshError(f"the action {handler.__name__} may take one parameter: a `Form`.")
        return cls(handler, hints[0] if hints else None, limit)

    async def run(self, body: bytes) -> Reply | Download:
        if self.form is None:
            return await self.handler() or Reply()
        try:
            form = msgspec.json.decode(body, type=self.form, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise DshError(f"the request does not fit this action: {error}.") from None
        return await self.handler(form) or Reply()
