"""The servers of one workspace. Its sessions share their connections."""

import asyncio
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dsh.approval.consent import Consent, Contents
from dsh.core import Context, DshError, Home
from dsh.llm import Json
from dsh.mcp.definitions import Definition, define, entries_in, is_off, substitute

from ._connection import Connection


class Entry(NamedTuple):
    """A server that runs, or why it does not."""

    source: str
    connection: Connection | None = None
    problem: str = ""
    unapproved: Contents | None = None


class Site:
    def __init__(self, ctx: Context, home: Home, workspace: str, consent: Consent) -> None:
        self.ctx = ctx
        self.consent = consent
        self._home = home
        self._workspace = workspace
        self.files: dict[Path, Json] = {}
        self._running: dict[Definition, tuple[Connection, asyncio.Task[None]]] = {}
        self._stopping: set[asyncio.Task[None]] = set()
        self.wanted: dict[str, set[Definition]] = {}  # by session
        ctx.defer(self._close, "MCP servers")

    def entries(self, session: str, given: Mapping[str, tuple[str, Json]]) -> dict[str, Entry]:
        """Read the files, and start and stop servers to match them and what is `given`."""
        own, shared = self._home.path / "mcp.json", Path(self._workspace, ".mcp.json")
        found: dict[str, Entry] = {}
        chosen: dict[str, tuple[Path | str, Json]] = {}
        for file in (own, shared):
            try:
                self.files[file] = entries_in(file)
            except DshError as error:  # a slip in editing it stops no server
                found[file.name] = Entry("", problem=str(error))
            written = self.files.get(file, {})
            content = {file: json.dumps({"mcpServers": written}, indent=2).encode()}
            exposed = written and (file is shared or self.consent.trust.is_exposed(file))
            if exposed and self.consent.lacking(content):
                found |= dict.fromkeys(written, _waiting(file, file, content))
            else:
                chosen |= {name: (file, it) for name, it in written.items()}
        for name, (source, written) in (chosen | dict(given)).items():
            if name in found:  # so that the user is asked, though their own server hides it
                found[f"{name} (workspace)"] = found[name]
            try:
                found[name] = self._entry(name, source, written, source == shared)
            except DshError as error:
                found[name] = Entry(str(source), problem=str(error))
        self.wanted[session] = {it.definition for it in connections(found)}
        self.prune()
        return found

    def prune(self) -> None:
        for definition in self._running.keys() - set[Definition]().union(*self.wanted.values()):
            self.stop(definition)

    def stop(self, definition: Definition) -> None:
        connection, task = self._running.pop(definition)
        connection.retire()
        task.cancel()
        self._stopping.add(task)
        task.add_done_callback(self._stopping.discard)

    def _entry(self, name: str, source: Path | str, written: Json, in_workspace: bool) -> Entry:
        if is_off(written):
            return Entry(str(source))
        if isinstance(source, Path):
            written = substitute(written, source, self._workspace)
        # In a workspace, `npx x` or `python -m x` would load what the model had put there.
        folder = self._workspace if in_workspace else str(self._home.folder("mcp"))
        it = define(name, written, folder)

        def scripts() -> Contents:
            return self.consent.scripts(it.command, it.cwd, it.environment) if it.argv else {}

        if it not in self._running:
            if path := self.consent.lacking(contents := scripts()):
                return _waiting(source, path, contents)
            connection = Connection(it, self._workspace, lambda: self.consent.lacking(scripts()))
            task = asyncio.create_task(connection.run(set(self._stopping)), name=f"MCP: {name}")
            self._running[it] = (connection, task)
        return Entry(str(source), self._running[it][0])

    async def _close(self) -> None:
        self.wanted.clear()
        self.prune()
        if self._stopping:
            await asyncio.wait(self._stopping)


def connections(entries: Mapping[str, Entry]) -> Iterator[Connection]:
    return (it.connection for it in entries.values() if it.connection)


def _waiting(source: Path | str, path: Path, contents: Contents) -> Entry:
    why = f"you have not approved {path} as it is now. Type /mcp restart, or start with --trust."
    return Entry(str(source), problem=why, unapproved=contents)
