"""HTTP/1.1 on a bare socket: a test decides when each byte goes out, and a benchmark times it."""

import socket
import socketserver
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter

from ._answers import Hold, Raw
from ._request import Request

_TAIL = 16384  # the last write is at most this long, so that it does not wait for the reader


class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 4096
    daemon_threads = True

    def __init__(self, answer: Callable[[Request], Raw]) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.answer = answer
        self.connections: list[socket.socket] = []
        self.holds: set[Hold] = set()
        self.closing = threading.Event()
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def close(self) -> None:
        if self.closing.is_set():
            return
        self.closing.set()
        socket.create_connection(self.socket.getsockname()).close()  # wakes `_accept`
        self._thread.join()
        self.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for hold in list(self.holds):
            hold.release()

    def _accept(self) -> None:
        while not self.closing.is_set():
            self.handle_request()


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        assert isinstance(self.server, Server)
        self._server = self.server
        self._server.connections.append(self.connection)
        with suppress(OSError):
            while line := self.rfile.readline():
                method, path, _ = line.decode().split()
                headers = self._headers()
                request = Request(method, path, headers, self._body(headers), perf_counter())
                answer = self._server.answer(request)
                self._send(request, answer)
                if answer.cut is not None or headers.get("connection") == "close":
                    break

    def _headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        while line := self.rfile.readline().strip():
            name, _, value = line.decode("latin-1").partition(":")
            headers[name.lower()] = value.strip()
        return headers

    def _body(self, headers: dict[str, str]) -> bytes:
        if headers.get("transfer-encoding") != "chunked":
            length = int(headers.get("content-length", 0))
            if len(body := self.rfile.read(length)) < length:
                raise ConnectionAbortedError
            return body
        parts: list[bytes] = []
        while size := int(self.rfile.readline().strip() or b"0", 16):
            parts.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(parts)

    def _send(self, request: Request, answer: Raw) -> None:
        events = [answer.body] if isinstance(answer.body, bytes) else answer.body
        chunks = [b"%x\r\n%b\r\n" % (len(it), it) if it else b"" for it in events[: answer.cut]]
        headers = {"content-type": answer.content_type, "transfer-encoding": "chunked"}
        lines = [f"{name}: {value}" for name, value in {**headers, **answer.headers}.items()]
        head = "\r\n".join([f"HTTP/1.1 {answer.status} Scripted", *lines, "", ""]).encode()
        parts = [head, *chunks, b"0\r\n\r\n" if answer.cut is None else b""]
        if request.method == "HEAD":
            parts = [head]
        if answer.delay:
            self._server.closing.wait(answer.delay)
        if hold := answer.hold:
            sent = 0 if hold.after is None else 1 + len(chunks[: hold.after])
            self._write(request, parts[:sent], answer.pace)
            self._server.holds.add(hold)
            hold.arrivals += 1
            hold.released.wait()
            parts = parts[sent:]
        self._write(request, parts, answer.pace)

    def _write(self, request: Request, parts: Sequence[bytes], pace: float) -> None:
        for index, data in enumerate(parts if pace else [b"".join(parts)]):
            if 1 < index < len(parts) - 1:
                self._server.closing.wait(pace)
            request.began = request.began or perf_counter()
            if len(data) > _TAIL:
                self.connection.sendall(memoryview(data)[:-_TAIL])
            # Stamped first: the write wakes the client, which may then take this core.
            request.ended = perf_counter()
            self.connection.sendall(data[-_TAIL:])
