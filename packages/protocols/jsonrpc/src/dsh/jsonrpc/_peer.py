"""One end of a connection: matches answers to requests, and requests to handlers."""

import asyncio
import inspect
import json
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar, get_type_hints

import msgspec

from dsh.core import DshError, check_nesting, explain, nearest

from ._frames import Frames, Oversized

F = TypeVar("F", bound=Callable[..., object])
Json = dict[str, Any]

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
INVALID_PARAMS, INTERNAL_ERROR = -32602, -32603
_LEADING_ID = re.compile(rb'\s*\{(?:\s*"(?:jsonrpc|method)": ?"[^"]*",)*\s*"id": ?(\d+|"[\w-]*")')


class RpcError(DshError):
    """An error response. A handler raises it to choose the code."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


class Closed(DshError):
    """The other end has gone."""


class _Fault(msgspec.Struct):
    code: int = INTERNAL_ERROR
    message: str = ""
    data: Any = None


class _Message(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None
    params: Any = None
    result: Any = msgspec.UNSET
    error: _Fault | None = None


_decode = msgspec.json.Decoder(_Message).decode
_encode = msgspec.json.Encoder().encode


class Peer:
    """Register handlers with `on`, then keep `serve` running. Messages go out in order."""

    def __init__(
        self,
        frames: Frames,
        write: Callable[[bytes], Awaitable[object]],
        *,
        client: bool = False,
        abandon: Callable[[int], object] | None = None,
    ) -> None:
        """A `client` skips what is not JSON, such as a banner. `abandon` hears of a cancel."""
        self._frames = frames
        self._write = write
        self._client = client
        self._abandon = abandon
        self._handlers: dict[str, tuple[Callable[[Any], Any], Any]] = {}
        self._ids = count(1)
        self._pending: dict[int | str, asyncio.Future[Any]] = {}
        self._answering: set[asyncio.Task[None]] = set()
        self._outbox: list[bytes] = []
        self._sender: asyncio.Task[None] | None = None
        self._closed = False

    def on(self, method: str) -> Callable[[F], F]:
        """Handle a request or notification. The params are checked against the one annotation.

        A plain function runs before the next message is read; an async one runs in a task.
        """

        def add(handler: F) -> F:
            kinds = [it for name, it in get_type_hints(handler).items() if name != "return"]
            self._handlers[method] = (handler, kinds[0] if kinds else Any)
            return handler

        return add

    def notify(self, method: str, params: object = None) -> None:
        self._send({"method": method, "params": {} if params is None else params})

    async def request(self, method: str, params: object = None) -> Any:
        """The result. Raises RpcError or Closed."""
        if self._closed:
            raise Closed("the connection is closed.")
        number = next(self._ids)
        answer = self._pending[number] = asyncio.get_running_loop().create_future()
        given = {} if params is None else {"params": params}
        self._send({"id": number, "method": method, **given})
        try:
            return await answer
        finally:
            if self._pending.pop(number, None) and self._abandon:
                self._abandon(number)

    async def serve(self) -> None:
        """Read until the stream ends. Then requests fail, and running handlers are cancelled."""
        try:
            while True:
                try:
                    if (frame := await self._frames.read()) is None:
                        return
                except Oversized as error:
                    self._refuse(error.head, INVALID_REQUEST, str(error))
                else:
                    if not frame.isspace() and self._receive(frame):
                        await asyncio.sleep(0)  # what it set off comes before the next message
        finally:
            self._closed = True
            for number in list(self._pending):
                self._settle(number, Closed("the connection closed before the answer came."))
            if running := [task for task in self._answering if task.cancel()]:
                await asyncio.wait(running)

    async def flush(self) -> None:
        if self._sender:
            await asyncio.shield(self._sender)

    def _receive(self, frame: bytes) -> bool:
        try:
            message = _parse(frame)
            for part in (message.params, message.result, message.error and message.error.data):
                check_nesting(part)
        except msgspec.ValidationError as error:
            self._refuse(frame, INVALID_REQUEST, f"not a JSON-RPC message: {error}.")
            return False
        except (ValueError, RecursionError) as error:
            self._refuse(frame, PARSE_ERROR, f"not valid JSON in UTF-8: {error}.")
            return False
        if message.method is not None:
            return self._dispatch(message.method, message)
        if fault := message.error:
            self._settle(message.id, RpcError(fault.code, fault.message, fault.data))
        elif message.result is not msgspec.UNSET:
            self._settle(message.id, message.result)
        elif not self._client:
            self._fail(message.id, RpcError(INVALID_REQUEST, "give a method, result or error."))
        return True

    def _refuse(self, frame: bytes, code: int, why: str) -> None:
        """With the id if it can be found, so that nobody waits for ever."""
        found = _LEADING_ID.match(frame[:256])
        known: int | str | None = json.loads(found[1].lstrip(b"0") or b"0") if found else None
        if known in self._pending and b'"method"' not in frame[:256]:
            self._settle(known, RpcError(code, why))
        elif not self._client:
            self._fail(known, RpcError(code, why))

    def _settle(self, number: int | str | None, outcome: object) -> None:
        answer = None if number is None else self._pending.pop(number, None)
        if answer and not answer.done():
            if isinstance(outcome, Exception):
                answer.set_exception(outcome)
            else:
                answer.set_result(outcome)

    def _dispatch(self, method: str, message: _Message) -> bool:
        def answer(result: object) -> None:
            if message.id is not None:
                self._send({"id": message.id, "result": result})

        def fail(error: Exception) -> None:
            if message.id is not None:
                self._fail(message.id, error)

        async def answer_later(work: Awaitable[object]) -> None:
            try:
                answer(await work)
            except Exception as error:
                fail(error)

        try:
            if not inspect.isawaitable(result := self._call(method, message.params)):
                answer(result)
                return False
        except Exception as error:
            fail(error)
            return False
        task = asyncio.create_task(answer_later(result))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)
        return True

    def _call(self, method: str, params: object) -> object:
        if method not in self._handlers:
            hint = "" if self._client else nearest(method[:100], self._handlers)
            raise RpcError(METHOD_NOT_FOUND, f"there is no method {method[:100]!r}.{hint}")
        handler, kind = self._handlers[method]
        try:
            checked = msgspec.convert({} if params is None else params, kind)
        except msgspec.ValidationError as error:
            raise RpcError(INVALID_PARAMS, f"invalid params for {method}: {error}.") from None
        return handler(checked)

    def _fail(self, number: int | str | None, error: Exception) -> None:
        code = error.code if isinstance(error, RpcError) else INTERNAL_ERROR
        self._send({"id": number, "error": {"code": code, "message": explain(error)}})

    def _send(self, fields: Json) -> None:
        message = {"jsonrpc": "2.0", **fields}
        try:
            data = _encode(message)
        except UnicodeEncodeError:
            data = json.dumps(msgspec.to_builtins(message), ensure_ascii=False).encode(
                errors="replace"
            )
        self._outbox.append(self._frames.wrap(data))
        self._sender = self._sender or asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        try:
            while batch := self._outbox:
                self._outbox = []
                with suppress(OSError, DshError):  # the reader will see the end of the stream
                    await self._write(b"".join(batch))
        finally:
            self._sender = None


def _parse(frame: bytes) -> _Message:
    try:
        return _decode(frame)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # JavaScript cuts text between the halves of a surrogate pair; json takes that, and a BOM.
        return msgspec.convert(json.loads(frame.decode("utf-8-sig")), _Message)
