"""How the SDK's messages travel.

The SDK's own stdio transport is not used: its process would outlive a killed harness.
"""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from dsh.jsonrpc import MAX_FRAME, LineFrames, Oversized
from dsh.llm import well_formed
from dsh.mcp.definitions import Definition
from dsh.subprocess import Process

Tell = Callable[[str], None]


@asynccontextmanager
async def over_pipes(process: Process, lose: Tell) -> AsyncGenerator[Any]:
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, waiting = anyio.create_memory_object_stream[SessionMessage]()
    frames = LineFrames(process.stdout)

    async def read() -> None:
        with deliver, suppress(anyio.BrokenResourceError):
            try:
                while (line := await frames.read()) is not None:
                    if message := _parsed(line):
                        await deliver.send(message)
                async with asyncio.timeout(5):
                    code = (await process.wait()).code
                lose(f"it exited with code {code}." if code >= 0 else f"signal {-code} ended it.")
            except Oversized:
                lose(f"it sent a message of over {MAX_FRAME >> 20} MiB.")
            except TimeoutError:
                lose("it closed its output.")

    async def write() -> None:
        async for it in waiting:
            data = it.message.model_dump_json(by_alias=True, exclude_unset=True).encode()
            with suppress(BrokenPipeError):  # the reader finds out why
                await process.write(frames.wrap(data))

    with incoming, outgoing, waiting:
        async with anyio.create_task_group() as group:
            group.start_soon(read)
            group.start_soon(write)
            yield incoming, outgoing
            group.cancel_scope.cancel()


def _parsed(line: bytes) -> SessionMessage | None:
    """None for what is no message, such as a banner."""
    with suppress(ValueError):
        text = line.decode(errors="replace")
        return SessionMessage(types.jsonrpc_message_adapter.validate_json(text, by_name=False))
    with suppress(ValueError, RecursionError):  # pydantic refuses half a surrogate pair
        whole = well_formed(json.dumps(json.loads(line), ensure_ascii=False))
        return SessionMessage(types.jsonrpc_message_adapter.validate_json(whole, by_name=False))
    return None


@asynccontextmanager
async def over_http(definition: Definition, lose: Tell, refused: Tell) -> AsyncGenerator[Any]:
    async def note(response: httpx2.Response) -> None:
        """The SDK hides the status, and its own errors would quote a URL that may hold a key."""
        status, request = response.status_code, response.request
        if request.method == ("GET" if definition.transport == "sse" else "POST"):
            hint = " Put a token in its `headers`." if status in (401, 403) else ""
            refused(f"it answered HTTP {status}.{hint}" if status >= 300 else "")
        # Servers forget a session with 404, as the protocol says, or with 400, as the npm ones do.
        if status == 400 and request.method == "POST" and "mcp-session-id" in request.headers:
            lose("it has forgotten this session.")

    def client(*_: object, **__: object) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=dict(definition.headers),
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [note]},
        )

    if definition.transport == "sse":
        async with sse_client(definition.url, httpx_client_factory=client) as streams:
            yield streams
        return
    async with (
        client() as http,
        streamable_http_client(
            definition.url, http_client=http, max_sse_event_size=MAX_FRAME
        ) as streams,
    ):
        yield streams
