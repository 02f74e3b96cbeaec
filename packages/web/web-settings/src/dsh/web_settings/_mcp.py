"""The MCP servers in `$DSH_HOME/mcp.json`. The client follows that file by itself."""

import json
from pathlib import Path
from typing import Any, cast

from dsh.core import Context, DshError, Home, check_nesting, read_json, write_whole
from dsh.mcp.definitions import define, entries_in, is_off, is_server, servers_of, substitute
from dsh.web import Form, Markup, Reply, Visit, Web, conceal, reveal

from ._files import templates

Json = dict[str, Any]


class _Name(Form, frozen=True):
    name: str


class _Server(_Name, frozen=True):
    definition: str
    was: str = ""  # the name of the server that is being edited


def _parse(text: str) -> Json:
    try:
        check_nesting(value := json.loads(text))
    except (ValueError, RecursionError) as error:
        raise DshError(f"the definition is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise DshError("the definition must be a JSON object, in braces.")
    return cast(Json, value)


def _read(path: Path) -> tuple[Json, Json]:
    """The document, and the servers in it."""
    return (document := read_json(path)), servers_of(document, str(path))


def _problem(name: str, server: object, path: Path) -> str:
    """Why the client would not start it, in the client's own words."""
    try:
        if not is_off(server):
            define(name, substitute(server, path, str(path.parent)), "")
    except DshError as error:
        return str(error)
    return ""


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
        written = entries_in(path)
        return templates.draw(
            "mcp.html",
            visit,
            servers={name: _shown(it) for name, it in written.items()},
            problems={name: _problem(name, it, path) for name, it in written.items()},
            path=str(path),
        )

    @web.action(ctx, "settings.mcp")
    async def put(form: _Server) -> Reply:
        document, servers = _read(path)
        given = _parse(form.definition)
        # A server's own instructions usually give a whole file.
        new = (
            {form.name.strip(): given} if is_server(given) else servers_of(given, "the definition")
        )
        if not new:
            raise DshError("the definition needs a `command` or a `url`.")
        if "" in new:
            raise DshError("give the server a name.")
        stored = servers.get(form.was)
        if form.was not in new:
            servers.pop(form.was, None)
        for name, definition in new.items():
            if name in servers and name != form.was:
                raise DshError(
                    f"there is a server {name!r} already. Edit that one, or rename this."
                )
            servers[name] = reveal(definition, stored)
            if problem := _problem(name, servers[name], path):
                raise DshError(f"the server {name!r} could not start: {problem}")
        return save(document, "Saved.")

    @web.action(ctx, "settings.forget-mcp")
    async def remove(form: _Name) -> Reply:
        document, servers = _read(path)
        servers.pop(form.name, None)
        return save(document, "Removed.")
