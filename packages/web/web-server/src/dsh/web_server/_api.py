"""Runs actions. A request that is sent again, after a lost reply, runs only once."""

import asyncio
from typing import NamedTuple
from urllib.parse import quote

import msgspec
from aiohttp import web as http

from dsh.core import DshError, explain
from dsh.llm import well_formed
from dsh.web import Action, Download, Reply, Web

_REMEMBERED = 1000


class _Refusal(NamedTuple):
    """An error without its traceback, which would keep the request's body in memory."""

    status: int
    text: str


_Result = Reply | Download | _Refusal
Runs = dict[str, asyncio.Task[_Result]]  # by the key that the page gave


class Api:
    def __init__(self, web: Web, runs: Runs) -> None:
        self._web = web
        self._runs = runs

    async def serve(self, request: http.Request) -> http.Response:
        name = request.match_info["action"]
        if (action := self._web.actions.get(name)) is None:
            raise http.HTTPNotFound(text=f"There is no action {name!r}. Its plugin is not running.")
        body = await _read(request, action.limit)
        result = await self._once(action, body, request.headers.get("Idempotency-Key"))
        if isinstance(result, _Refusal):
            return http.Response(status=result.status, text=result.text)
        if isinstance(result, Download):
            disposition = f"attachment; filename*=UTF-8''{quote(result.name, safe='')}"
            headers = {"Content-Type": result.media_type, "Content-Disposition": disposition}
            return http.Response(body=result.content, headers=headers)
        words = self._web.words("zh" if request.headers.get("Accept-Language") == "zh" else "en")
        result = msgspec.structs.replace(result, toast=words.get(result.toast, result.toast))
        return http.Response(body=msgspec.json.encode(result), content_type="application/json")

    async def _once(self, action: Action, body: bytes, key: str | None) -> _Result:
        if key is None:
            return await _run(action, body)
        if key not in self._runs:
            self._runs[key] = asyncio.create_task(_run(action, body))
            if len(self._runs) > _REMEMBERED:
                del self._runs[next(iter(self._runs))]
        result = await asyncio.shield(self._runs[key])
        if isinstance(result, Download):
            self._runs.pop(key, None)  # it changed nothing, and may be large
        return result


async def _run(action: Action, body: bytes) -> _Result:
    try:
        return await action.run(body)
    except (Exception, SystemExit) as error:
        return _Refusal(400 if isinstance(error, DshError) else 500, well_formed(explain(error)))


async def _read(request: http.Request, limit: int) -> bytes:
    body, size = bytearray(), request.content_length or 0
    while size <= limit and (chunk := await request.content.readany()):
        body += chunk
        size = len(body)
    if size > limit:
        text = f"This is over the limit of {limit / 1024**2:g} MiB. Put it in a file instead."
        raise http.HTTPRequestEntityTooLarge(limit, size, text=text)
    return bytes(body)
