"""A stand-in for E2B: the API and envd calls that the SDK makes, with commands run right here."""

import asyncio
import base64
import json
import struct
import threading
from asyncio.subprocess import PIPE
from urllib.parse import parse_qsl, unquote

from aiohttp import web

KEY = "e2b_" + "0" * 40


class StandIn:
    def __init__(self, env):
        self.sandboxes = {}  # what each was created with
        self._env = env
        self._processes = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.port = self._call(self._serve())

    def close(self):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(60)

    async def _serve(self):
        app = web.Application(middlewares=[self._authorize], client_max_size=1 << 30)
        app.router.add_get("/v2/sandboxes", self._list)
        app.router.add_post("/v2/sandboxes", self._create)
        app.router.add_post("/v2/sandboxes/{id}/connect", self._connect)
        app.router.add_post("/sandboxes/{id}/timeout", self._renew)
        app.router.add_delete("/sandboxes/{id}", self._delete)
        app.router.add_post("/process.Process/Start", self._start)
        app.router.add_post("/process.Process/{verb}", self._input)
        self._runner = web.AppRunner(app, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return self._runner.addresses[0][1]

    async def _stop(self):
        for process in self._processes.values():
            process.stdin.close()
            await process.wait()
        await self._runner.cleanup()

    @web.middleware
    async def _authorize(self, request, handler):
        api = "sandboxes" in request.path
        name, wanted = ("X-API-Key", KEY) if api else ("X-Access-Token", "token")
        if request.headers.get(name) != wanted:
            return web.json_response({"code": 401, "message": "Invalid API key"}, status=401)
        return await handler(request)

    def _describe(self, name):
        return {
            "sandboxID": name,
            "templateID": "base",
            "clientID": "c",
            "envdVersion": "0.6.4",
            "envdAccessToken": "token",
            "state": "paused",
            **dict.fromkeys(("startedAt", "endAt"), "2026-01-01T00:00:00Z"),
            **dict.fromkeys(("cpuCount", "memoryMB", "diskSizeMB"), 1),
            "pausedRetentionSeconds": None,
            "expiresAt": None,
        }

    async def _list(self, request):
        wanted = {key: unquote(it) for key, it in parse_qsl(request.query["metadata"])}
        found = [name for name, it in self.sandboxes.items() if it["metadata"] == wanted]
        return web.json_response([self._describe(name) for name in found])

    async def _create(self, request):
        self.sandboxes[name := f"box{len(self.sandboxes)}"] = await request.json()
        return web.json_response(self._describe(name), status=201)

    async def _connect(self, request):
        return web.json_response(self._describe(request.match_info["id"]))

    async def _renew(self, request):
        self.sandboxes[request.match_info["id"]]["renewed"] = await request.json()
        return web.Response(status=204)

    async def _delete(self, request):
        del self.sandboxes[request.match_info["id"]]
        return web.Response(status=204)

    async def _start(self, request):
        asked = json.loads((await request.read())[5:])["process"]
        process = await asyncio.create_subprocess_exec(
            asked["cmd"], *asked["args"], env=self._env, stdin=PIPE, stdout=PIPE, stderr=PIPE
        )
        self._processes[process.pid] = process
        response = web.StreamResponse(headers={"content-type": "application/connect+json"})
        await response.prepare(request)

        async def send(message, flags=0):
            body = json.dumps(message).encode()
            try:
                await response.write(struct.pack(">BI", flags, len(body)) + body)
            except ConnectionError:
                return  # as in envd, the command goes on without its listener

        async def pump(name):
            while data := await getattr(process, name).read(32_768):
                await send({"event": {"data": {name: base64.b64encode(data).decode()}}})

        await send({"event": {"start": {"pid": process.pid}}})
        await asyncio.gather(pump("stdout"), pump("stderr"))
        await send({"event": {"end": {"exitCode": await process.wait(), "exited": True}}})
        await send({}, flags=2)
        return response

    async def _input(self, request):
        asked = await request.json()
        process = self._processes[asked["process"]["pid"]]
        if process.returncode is not None:
            return web.json_response({"code": "not_found", "message": "no process"}, status=404)
        if request.match_info["verb"] == "CloseStdin":
            process.stdin.close()
        else:
            process.stdin.write(base64.b64decode(asked["input"]["stdin"]))
            await process.stdin.drain()
        return web.json_response({})
