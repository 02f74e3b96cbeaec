"""One running language server, and its view of the files."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from dsh.core import DshError
from dsh.fs import FileError, FileSystem, decode
from dsh.jsonrpc import METHOD_NOT_FOUND, Closed, HeaderFrames, Peer, RpcError
from dsh.llm import Json
from dsh.subprocess import Process, Subprocess
from dsh.tools import ToolError

from ._changes import CREATED, Changes
from ._config import ServerConfig
from ._positions import Range, path_of, uri_of

MAX_FILE = 4 << 20
_MAX_OPEN = 20
_INDEXING = 20.0  # seconds that an answer waits for work that the server has announced
_TRY_AGAIN = (-32801, -32802)  # ContentModified, ServerCancelled
_CAPABILITIES: Json = {
    "general": {"positionEncodings": ["utf-16"]},
    "window": {"workDoneProgress": True},
    "workspace": {
        "configuration": True,
        "workspaceFolders": True,
        "didChangeWatchedFiles": {"dynamicRegistration": True},
    },
    "textDocument": {
        "hover": {"contentFormat": ["markdown", "plaintext"]},
        "publishDiagnostics": {"versionSupport": True},
        "diagnostic": {},
    },
}


class Diagnostic(msgspec.Struct):
    range: Range
    message: str
    severity: int | None = None


class _Published(msgspec.Struct):
    uri: str
    diagnostics: list[Diagnostic]
    version: int | None = None


class _Document:
    def __init__(self, text: str, version: int) -> None:
        self.text = text
        self.version = version
        self.published: list[Diagnostic] | None = None


async def read_source(fs: FileSystem, path: str) -> str:
    if len(data := await fs.read(path, 0, MAX_FILE + 1)) > MAX_FILE:
        raise FileError(f"{path} is over {MAX_FILE >> 20} MiB, too large for lsp. Use grep.")
    return decode(data)[0].removeprefix("\ufeff")


class Server:
    def __init__(self, config: ServerConfig, process: Process, root: str) -> None:
        self.config = config
        self.root = root
        self.name = os.path.basename(config.command[0])
        self.ready = False
        self._process = process
        self._capabilities: Json = {}
        self._documents: dict[str, _Document] = {}
        self._versions = 0
        self._versioned = False
        self._changes = Changes(root, list(config.languages))
        self._syncing = asyncio.Lock()
        self._scanning = True  # there are files that it may not have found yet
        self._working: set[object] = set()
        self._news = asyncio.Event()
        self._complaints = b""
        self._peer = Peer(
            HeaderFrames(process.stdout),
            process.write,
            client=True,
            abandon=lambda number: self._peer.notify("$/cancelRequest", {"id": number}),
        )
        self._listen()
        self._serving = asyncio.ensure_future(self._serve())

    @property
    def ended(self) -> bool:
        return self._serving.done()

    @property
    def working(self) -> bool:
        return bool(self._working)

    async def start(self) -> None:
        parameters: Json = {
            "processId": None,  # ours means nothing in a sandbox or on another machine
            "clientInfo": {"name": "dsh"},
            "rootUri": uri_of(self.root),
            "workspaceFolders": self._folders(),
            "capabilities": _CAPABILITIES,
            "initializationOptions": self.config.initialization_options or {},
        }
        self._capabilities = (await self._request("initialize", parameters))["capabilities"]
        self._peer.notify("initialized")
        self.ready = True

    async def close(self) -> None:
        with suppress(DshError, TimeoutError):
            async with asyncio.timeout(0.5):
                await self._peer.request("shutdown")
                self._peer.notify("exit")
                await self._peer.flush()
        with suppress(DshError):
            await self._process.kill(0.5)
        await self._serving

    async def sync(self, fs: FileSystem, subprocess: Subprocess | None, path: str) -> str:
        """Open `path`, and give its text. With `subprocess`, tell of all else that has changed."""
        async with self._syncing:
            changed = await self._changes.since_last(fs, subprocess) if subprocess else {}
            created = CREATED in changed.values()
            self._scanning |= created
            for other in [
                it for it in self._documents if created or (it in changed and it != path)
            ]:
                self._close_document(other)
            if events := [{"uri": uri_of(it), "type": kind} for it, kind in changed.items()]:
                self._peer.notify("workspace/didChangeWatchedFiles", {"changes": events})
            text = await read_source(fs, path)
            self._show(path, text)
            return text

    async def finish_scan(self, path: str) -> None:
        """No message says that the files are found, but servers check one only after that."""
        if self._scanning:
            with suppress(TimeoutError):
                async with asyncio.timeout(_INDEXING / 2):
                    await self.diagnostics(path)
            self._scanning = False

    async def ask(self, method: str, capability: str, parameters: Json) -> Any:
        if self._capabilities.get(capability) in (None, False):
            raise ToolError(f"{self.name} does not offer this operation. Use grep.")
        answer = await self._request(method, parameters)
        if self._working:  # while it indexes, its answers lack what it has not seen
            with suppress(TimeoutError):
                async with asyncio.timeout(_INDEXING):
                    await self._until(lambda: not self._working)
            answer = await self._request(method, parameters)
        return answer

    async def diagnostics(self, path: str) -> list[Diagnostic]:
        """Of the text last synced. A server that only pushes them may never do so."""
        if self._capabilities.get("diagnosticProvider") is not None:
            asked = {"textDocument": {"uri": uri_of(path)}}
            report: Json = await self._request("textDocument/diagnostic", asked) or {}
            return msgspec.convert(report.get("items", []), list[Diagnostic])

        def published() -> list[Diagnostic] | None:
            return self._documents[path].published if path in self._documents else []

        await self._until(lambda: published() is not None)
        return published() or []

    def _show(self, path: str, text: str) -> None:
        known = self._documents.pop(path, None)
        if known and known.text == text:
            self._documents[path] = known
            return
        self._versions += 1
        self._documents[path] = _Document(text, self._versions)
        named = {"uri": uri_of(path), "version": self._versions}
        if known:
            change = {"textDocument": named, "contentChanges": [{"text": text}]}
            self._peer.notify("textDocument/didChange", change)
            self._peer.notify("textDocument/didSave", {"textDocument": {"uri": named["uri"]}})
        else:
            whole = {**named, "languageId": self.config.language_of(path), "text": text}
            self._peer.notify("textDocument/didOpen", {"textDocument": whole})
        if len(self._documents) > _MAX_OPEN:
            self._close_document(next(iter(self._documents)))

    def _close_document(self, path: str) -> None:
        del self._documents[path]
        self._news.set()
        self._peer.notify("textDocument/didClose", {"textDocument": {"uri": uri_of(path)}})

    async def _request(self, method: str, parameters: Json, tries: int = 10) -> Any:
        try:
            return await self._peer.request(method, parameters)
        except RpcError as error:
            if error.code not in _TRY_AGAIN or tries == 1:
                verb = "does not offer" if error.code == METHOD_NOT_FOUND else "failed at"
                raise ToolError(f"{self.name} {verb} {method}: {error}") from None
        except Closed:
            await self.close()
            said = self._complaints.decode(errors="replace").strip()
            raise ToolError(f"{self.name} has stopped; the next call starts it. {said}") from None
        await asyncio.sleep(0.1)
        return await self._request(method, parameters, tries - 1)

    async def _until(self, holds: Callable[[], bool]) -> None:
        while not holds() and not self.ended:
            self._news.clear()
            await self._news.wait()

    async def _serve(self) -> None:
        async def keep_complaints() -> None:
            while data := await self._process.stderr.read(65_536):
                self._complaints = (self._complaints + data)[-1500:]

        await asyncio.gather(self._peer.serve(), keep_complaints(), return_exceptions=True)
        self._news.set()

    def _folders(self) -> list[Json]:
        return [{"uri": uri_of(self.root), "name": os.path.basename(self.root)}]

    def _listen(self) -> None:
        peer = self._peer

        def accept(_: Any) -> None:
            return None

        def folders(_: Any) -> list[Json]:
            return self._folders()

        peer.on("workspace/workspaceFolders")(folders)
        for method in ("client/registerCapability", "client/unregisterCapability"):
            peer.on(method)(accept)
        for method in ("window/workDoneProgress/create", "window/showMessageRequest"):
            peer.on(method)(accept)

        @peer.on("workspace/configuration")
        def configuration(asked: Json) -> list[object]:
            return [_section(self.config.settings, it.get("section")) for it in asked["items"]]

        @peer.on("$/progress")
        def progress(report: Json) -> None:
            if (kind := report["value"].get("kind")) == "begin":
                self._working.add(report["token"])
            elif kind == "end":
                self._working.discard(report["token"])
                self._news.set()

        @peer.on("textDocument/publishDiagnostics")
        def published(report: _Published) -> None:
            document = self._documents.get(path_of(report.uri))
            self._versioned |= report.version is not None
            # One without a version may be the empty report that follows a close.
            if document and report.version == (document.version if self._versioned else None):
                document.published = report.diagnostics
                self._news.set()


def _section(settings: Any, name: str | None) -> object:
    for key in name.split(".") if name else ():
        settings = settings.get(key) or {}
    return settings
