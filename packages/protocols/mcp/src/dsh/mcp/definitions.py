"""The `mcpServers` JSON, as other programs write it."""

import os
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, NamedTuple, cast
from urllib.parse import urlsplit

import msgspec

from dsh.core import DshError, Origin, expand, nearest, read_json
from dsh.llm import Json
from dsh.machine.secrets import is_secret

Scalar = str | int | float | bool
_KEYS = ("mcpServers", "servers")  # the second is VS Code's
_TYPES = {"stdio": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}


class _Entry(msgspec.Struct, rename="camel"):
    type: str = ""
    transport: str = ""
    command: str = ""
    args: list[Scalar] = []
    env: dict[str, Scalar] = {}
    cwd: str = ""
    url: str = ""
    server_url: str = ""
    http_url: str = ""
    headers: dict[str, Scalar] = {}
    disabled: bool = False
    enabled: bool = True
    ask: bool = False
    tool_call_timeout_ms: Annotated[float, msgspec.Meta(gt=0)] = 60_000


class Definition(NamedTuple):
    name: str
    transport: str
    argv: tuple[str, ...]
    env: tuple[tuple[str, str], ...]
    cwd: str
    url: str
    headers: tuple[tuple[str, str], ...]
    timeout: float
    ask: bool

    @property
    def command(self) -> str:
        return shlex.join(self.argv)

    @property
    def environment(self) -> dict[str, str]:
        inherited = {key: it for key, it in os.environ.items() if not is_secret(key, it)}
        return inherited | {"PWD": self.cwd} | dict(self.env)


def entries_in(path: Path) -> Json:
    """The servers of a file, by name, as they are written."""
    document = read_json(path)
    servers = servers_of(document, str(path))
    return {name: it for name, it in servers.items() if servers is not document or _is_object(it)}


def servers_of(document: Json, source: str) -> Json:
    """The object in which a document keeps its servers. It is added if there is none yet."""
    key = next((it for it in _KEYS if it in document), None)
    if key is None:
        bare = {name: it for name, it in document.items() if _is_object(it)}
        if is_server(document):
            raise DshError(f'{source}: put the server in {{"mcpServers": {{"NAME": ...}}}}.')
        for name, it in bare.items():
            if not is_server(it):
                hint = nearest(name, _KEYS[:1])
                raise DshError(f"{source} has {name!r}, but no `mcpServers` object.{hint}")
        if bare:
            return document
        key = _KEYS[0]
    document[key] = document.get(key) or Json()
    if not _is_object(document[key]):
        raise DshError(f"{source}: `{key}` must be an object, with each server under its name.")
    return document[key]


def is_server(value: Json) -> bool:
    keys = ("command", "url", "serverUrl", "httpUrl")
    return any(key in value and not _is_object(value[key]) for key in keys)


def _is_object(value: object) -> bool:
    return isinstance(value, dict)


def is_off(entry: object) -> bool:
    given = cast(Json, entry) if isinstance(entry, dict) else {}
    return given.get("disabled") in (True, "true") or given.get("enabled") in (False, "false")


def substitute(entry: Any, file: Path, workspace: str) -> Any:
    """Fill in `${VAR}`, and the spellings that editors have for it."""
    own = {"workspaceFolder": workspace, "CLAUDE_PROJECT_DIR": workspace, "userHome": Path.home()}
    if isinstance(entry, dict):
        return {key: substitute(it, file, workspace) for key, it in cast(Json, entry).items()}
    if isinstance(entry, list):
        return [substitute(it, file, workspace) for it in cast(list[Any], entry)]
    if not isinstance(entry, str):
        return entry
    if "${input:" in entry:
        raise DshError(
            "dsh does not ask for `${input:...}`. Write `${VAR}`, and set that variable."
        )
    text = re.sub(
        r"\$\{(\w+)(?::-[^}]*)?\}",
        lambda it: str(own.get(it[1], it[0])),
        entry.replace("${env:", "${"),
    )
    return str(expand(text, Origin(file)))


def define(name: str, given: object, folder: str) -> Definition:
    """`folder` is where it runs unless it names another."""
    if isinstance(given, dict):
        given = {key: it for key, it in cast(Json, given).items() if it is not None}
    try:
        entry = msgspec.convert(given, _Entry, strict=False)
    except msgspec.ValidationError as error:
        raise DshError(f"its definition is malformed: {error}.") from None
    url, command = (entry.url or entry.server_url or entry.http_url).strip(), entry.command.strip()
    stated = entry.type or entry.transport or ("stdio" if command else "http")
    if not (command or url):
        raise DshError("it needs a `command` or a `url`.")
    if (transport := _TYPES.get(re.sub(r"[-_\s]", "", stated.lower()))) is None:
        raise DshError(f"its type is {stated!r}. Use stdio, http or sse.")
    if transport == "stdio" and not command:
        raise DshError("it needs a `command`, as its type is stdio.")
    if transport != "stdio" and not re.match(r"(?i)https?://[^/\[]|https?://\[.+\]", url):
        raise DshError("its `url` must start with http:// or https://, and a host.")
    if not (entry.type or entry.transport or command) and urlsplit(url).path.endswith("/sse"):
        transport = "sse"
    headers = tuple((key, _text(it).strip()) for key, it in entry.headers.items())
    for key, value in headers:  # the HTTP client's own error would quote the value
        if not (value.isascii() and value.isprintable()):
            raise DshError(
                f"its header {key!r} has a character that is not plain ASCII. Retype it."
            )
    return Definition(
        name,
        transport,
        (os.path.expanduser(command), *map(_text, entry.args)) if transport == "stdio" else (),
        tuple((key, _text(it)) for key, it in entry.env.items()),
        os.path.normpath(os.path.join(folder, os.path.expanduser(entry.cwd))),
        url,
        headers,
        entry.tool_call_timeout_ms / 1000,
        entry.ask,
    )


def _text(value: Scalar) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
