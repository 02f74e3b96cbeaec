"""The MCP servers in `$DSH_HOME/mcp.json`. The client follows that file by itself."""

import json
from pathlib import Path
from typing import Any, cast

from dsh.core import Context, DshError, Home, check_nesting, read_small, write_whole
from dsh.web import Form, Markup, Reply, Visit, Web, conceal, reveal

from ._files import templates

_SERVERS = "mcpServers"
Json = dict[str, Any]


class _Name(Form, frozen=True):
    name: str


class _Server(_Name, frozen=True):
    definition: str
    was: str = ""  # the name of the server that is being edited


def _object(value: object, what: str) -> Json:
    if not isinstance(value, dict):
        raise DshError(f"{what} must be a JSON object, in braces.")
    return cast(Json, value)


def _parse(text: bytes | str, what: str) -> Json:
    try:
        check_nesting(value := json.loads(text if text.strip() else "{}"))
        return _object(value, what)
    except (ValueError, RecursionError) as error:
        raise DshError(f"{what} is not valid JSON: {error}.") from None


def _read(path: Path) -> tuple[Json, Json]:
    """The document, and the servers in it."""
    document = _parse(read_small(path) if path.exists() else b"", str(path))
    servers = _servers_in(document, str(path))
    return document, document.setdefault(_SERVERS, {}) if servers is None else servers


def _servers_in(document: Json, what: str) -> Json | None:
    """Under the usual key, under VS Code's, or bare: the client reads all three."""
    for key in (_SERVERS, "servers"):
        if key in document:
            return _object(document[key], f"`{key}` in {what}")
    return document if any(map(_is_server, document.values())) else None


def _is_server(value: object) -> bool:
    keys = ("command", "url", "serverUrl", "httpUrl")
    return isinstance(value, dict) and any(key in value for key in keys)


def _checked(name: str, definition: object) -> Json:
    server = _object(definition, f"the server {name!r}")
    if not name:
        raise DshError("give the server a name.")
    if not _is_server(server):
        raise DshError(f"the server {name!r} needs a `command` or a `url`.")
    return server


def _shown(server: object) -> Json:
    return conceal(cast(Json, server)) if isinstance(server, dict) else {}


def offer_mcp(ctx: Context, web: Web, home: Home) -> None:
    path = home.path / "mcp.json"

    def save(document: Json, toast: str) -> Reply:
        home.folder()
        write_whole(path, f"{json.dumps(document, indent=2, ensure_ascii=False)}\n".encode())
        web.changed("settings")
        return Reply(toast=toast, go="/settings")

    @web.panel(ctx, "MCP servers", "settings")
    def mcp(visit: Visit) -> Markup:
        servers = {name: _shown(it) for name, it in _read(path)[1].items()}
        return templates.draw("mcp.html", visit, servers=servers, path=str(path))

    @web.action(ctx, "settings.mcp")
    async def put(form: _Server) -> Reply:
        document, servers = _read(path)
        given = _parse(form.definition, "the definition")
        # A server's own instructions usually give a whole file.
        several = None if _is_server(given) else _servers_in(given, "the definition")
        new = several or {form.name.strip(): given}
        stored = servers.get(form.was)
        if form.was not in new:
            servers.pop(form.was, None)
        for name, definition in new.items():
            if name in servers and name != form.was:
                raise DshError(
                    f"there is a server {name!r} already. Edit that one, or rename this."
                )
            servers[name] = reveal(_checked(name, definition), stored)
        return save(document, "Saved.")

    @web.action(ctx, "settings.forget-mcp")
    async def remove(form: _Name) -> Reply:
        document, servers = _read(path)
        servers.pop(form.name, None)
        return save(document, "Removed.")
