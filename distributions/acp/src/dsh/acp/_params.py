"""What an editor sends, and a prompt as the model gets it."""

from urllib.parse import unquote, urlsplit

from dsh.attachments import Attachments
from dsh.core import Context
from dsh.jsonrpc import INVALID_PARAMS, RpcError
from dsh.llm import Json, Part, Text, Value, text_of


class Initialize(Value, frozen=True):
    protocol_version: int


class About(Value, frozen=True):
    session_id: str


class _Pair(Value, frozen=True):
    name: str
    value: str


class McpServer(Value, frozen=True):
    name: str
    type: str = "stdio"
    command: str = ""
    args: tuple[str, ...] = ()
    env: tuple[_Pair, ...] = ()
    url: str = ""
    headers: tuple[_Pair, ...] = ()

    def definition(self, workspace: str) -> Json:
        """As an entry of `mcpServers`."""
        env, headers = ({it.name: it.value for it in pairs} for pairs in (self.env, self.headers))
        program = {"command": self.command, "args": self.args, "env": env, "cwd": workspace}
        return {"type": self.type, "url": self.url, "headers": headers, **program}


class NewSession(Value, frozen=True):
    cwd: str
    mcp_servers: tuple[McpServer, ...] = ()


class LoadSession(Value, frozen=True):
    session_id: str
    cwd: str
    mcp_servers: tuple[McpServer, ...] = ()


class ListSessions(Value, frozen=True):
    cwd: str | None = None
    cursor: str | None = None


class SetMode(About, frozen=True):
    mode_id: str


class _InlineImage(Value, frozen=True, tag="image"):
    data: bytes


class _Link(Value, frozen=True, tag="resource_link"):
    uri: str


class _Contents(Value, frozen=True):
    uri: str
    text: str | None = None
    blob: bytes | None = None


class _Embedded(Value, frozen=True, tag="resource"):
    resource: _Contents


class Prompt(About, frozen=True):
    prompt: tuple[Text | _InlineImage | _Link | _Embedded, ...]

    def content(self, ctx: Context) -> list[Part]:
        parts: list[Part] = []
        for block in self.prompt:
            match block:
                case Text():
                    parts.append(block)
                case _Link():
                    parts.append(Text(f"@{_place(block.uri)}"))
                case _InlineImage():
                    parts.append(ctx.require(Attachments).store(block.data))
                case _Embedded(resource=it) if it.blob is not None:
                    parts.append(ctx.require(Attachments).store(it.blob, _place(it.uri)))
                case _Embedded(resource=it):
                    parts.append(Text(f'<file path="{_place(it.uri)}">\n{it.text or ""}\n</file>'))
        if all(isinstance(it, Text) for it in parts) and not text_of(parts).strip():
            raise RpcError(INVALID_PARAMS, "the prompt is empty.")
        return parts


def _place(uri: str) -> str:
    address = urlsplit(uri)
    if address.scheme != "file":
        return uri
    return unquote(address.path) + (f"#{address.fragment}" if address.fragment else "")
