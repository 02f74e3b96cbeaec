"""One stretch of talk with a server, through the official SDK."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import mcp_types as types
from mcp import Client, MCPError
from mcp.client.subscriptions import ListenNotSupportedError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from dsh.core import DshError, describe
from dsh.mcp.definitions import Definition
from dsh.subprocess import Process

from ._transports import over_http, over_pipes

T = TypeVar("T")

_START_SECONDS = 120  # the first `npx` or `uvx` downloads the server
_MAX_PAGES = 200

# Otherwise the SDK's complaints would be printed over the screen.
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("client").addHandler(logging.NullHandler())


class Link:
    def __init__(
        self, definition: Definition, workspace: str, process: Process | None, probe: bool
    ) -> None:
        """`probe` asks first whether it speaks the protocol that has no handshake."""
        self.tools: list[types.Tool] = []
        self.prompts: list[types.Prompt] = []
        self.instructions = ""
        self.has_resources = False
        self.lost = ""  # why it is over
        self._definition = definition
        self._workspace = Path(workspace)
        self._news = asyncio.Event()
        self._current = asyncio.Event()
        self._refusal = ""
        self.client = Client(
            over_pipes(process, self._lose)
            if process
            else over_http(definition, self._lose, self._refused),
            message_handler=self._hear,
            list_roots_callback=self._roots,
            client_info=types.Implementation(name="dsh", version=version("dsh-mcp-client")),
            cache=None,
            mode="auto" if probe else "legacy",
        )

    async def serve(self, connected: Callable[["Link"], None]) -> None:
        """Connect, and keep the lists current. It ends by raising why."""
        try:
            async with (
                asyncio.timeout(_START_SECONDS) as limit,
                self.client,
                self._subscribed(),
            ):
                self.instructions = self.client.instructions or ""
                self.has_resources = self.client.server_capabilities.resources is not None
                await self._list()
                limit.reschedule(None)
                connected(self)
                while not self.lost:
                    await self._news.wait()
                    async with asyncio.timeout(_START_SECONDS):
                        await self._list()
        except TimeoutError:
            self._lose(f"it did not answer in {_START_SECONDS} s.")
        except Exception as error:
            self._lose(self._refusal or describe(error))
        finally:
            self._lose("it was stopped.")
        raise DshError(self.lost)

    async def ask(self, request: Awaitable[T]) -> T:
        """Its answer, in time. A request is never sent twice, since it may have had its effect."""
        it, self._refusal = self._definition, ""
        try:
            async with asyncio.timeout(it.timeout):
                answer = await request
        except TimeoutError:
            raise DshError(
                f"the MCP server {it.name} gave no answer in {it.timeout:g} s."
            ) from None
        except (ConnectionClosedError, SessionNotFoundError) as error:
            self._lose(describe(error.__cause__ or error))
            raise DshError(
                f"the connection to the MCP server {it.name} was lost, so the outcome is "
                f"unknown. It is renewed for the next call. Cause: {self.lost}"
            ) from None
        except (MCPError, RuntimeError, ValueError) as error:
            raise DshError(f"the MCP server {it.name} failed: {error} {self._refusal}") from None
        with suppress(TimeoutError):  # so that the next step has the tools that this call added
            async with asyncio.timeout(1):
                await self._current.wait()
        return answer

    async def pages(self, fetch: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
        items, cursor = list[Any](), None
        for _ in range(_MAX_PAGES):
            try:
                page = await fetch(cursor=cursor)
            except MCPError as error:
                if error.code == types.METHOD_NOT_FOUND:
                    break
                raise
            items += getattr(page, field)
            if not page.next_cursor or cursor == (cursor := page.next_cursor):
                break
        return items

    async def _list(self) -> None:
        self._news.clear()
        offers = self.client.server_capabilities
        if offers.tools and not self.lost:
            self.tools = await self.pages(self.client.list_tools, "tools")
        if offers.prompts and not self.lost:
            with suppress(MCPError, ValueError):  # its tools are of use without them
                self.prompts = await self.pages(self.client.list_prompts, "prompts")
        if not self._news.is_set():
            self._current.set()

    @asynccontextmanager
    async def _subscribed(self) -> AsyncGenerator[None]:
        """From protocol 2026-07-28 on, a server tells of changes only if it is asked to."""

        async def follow() -> None:
            try:
                listening = self.client.listen(tools_list_changed=True, prompts_list_changed=True)
                async with listening as changes:
                    answered.set()
                    async for _ in changes:
                        self._outdate()
            except (ListenNotSupportedError, MCPError):
                return
            except Exception as error:
                self._lose(describe(error))

        answered, task = asyncio.Event(), asyncio.create_task(follow())
        task.add_done_callback(lambda _: answered.set())
        try:
            with suppress(TimeoutError):  # first, or a change could fall between list and listen
                async with asyncio.timeout(1):
                    await answered.wait()
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _hear(self, message: object) -> None:
        changes = (types.ToolListChangedNotification, types.PromptListChangedNotification)
        if isinstance(message, changes):
            self._outdate()

    async def _roots(self, context: object) -> types.ListRootsResult:
        root = {"uri": self._workspace.as_uri(), "name": self._workspace.name}
        return types.ListRootsResult.model_validate({"roots": [root]})

    def _outdate(self) -> None:
        self._current.clear()
        self._news.set()

    def _refused(self, why: str) -> None:
        self._refusal = why

    def _lose(self, why: str) -> None:
        self.lost = self.lost or why
        self._news.set()
        self._current.set()
