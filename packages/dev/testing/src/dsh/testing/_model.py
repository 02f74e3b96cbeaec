"""A scripted model on loopback. It speaks Chat Completions, Messages and Responses."""

import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import Self

from ._answers import Answer, Call, Failure, Raw, Reply
from ._http import Server
from ._request import Request, compact
from ._rules import refusal
from ._streams import Facts, error_body, events

Respond = Callable[[Request], Answer]
Script = Respond | Iterable[Answer | Respond]
KEY = "sk-scripted-model-key"


def _title(_: Request) -> Answer:
    return "A scripted aside"


class Model:
    """Answers from `script`: a list of answers, or a function of the request.

    A request that offers no tools (for a title, say) goes to `aside_script` instead, unless that
    is None. With `strict`, it refuses what the real APIs refuse, and reports cache hits.
    """

    def __init__(
        self,
        script: Script = (),
        *,
        aside_script: Script | None = _title,
        key: str | None = KEY,
        context_window: int | None = None,
        strict: bool = True,
    ) -> None:
        self._cursors: dict[str, Iterator[Answer | Respond]] = {}
        self.script = script
        self.aside_script = aside_script
        self.key = key  # None accepts any
        self.context_window = context_window
        self.strict = strict
        self.requests: list[Request] = []  # those that `script` was asked about
        self.asides: list[Request] = []
        self.refusals: list[str] = []
        self._lock = threading.Lock()
        self._prefixes: set[int] = set()
        self._numbers = count(1)
        self._server = Server(self._answer)
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        self._cursors.pop(name, None)  # a list that is assigned again plays from its start

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._server.close()

    @property
    def last(self) -> Request:
        return self.requests[-1]

    @property
    def connections(self) -> int:
        """How many have been opened."""
        return len(self._server.connections)

    @property
    def environment(self) -> dict[str, str]:
        """Variables that point each provider at this server."""
        key = self.key or KEY
        return {
            "DEEPSEEK_BASE_URL": self.url,
            "DEEPSEEK_API_KEY": key,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": key,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": key,
        }

    def take_refusals(self) -> list[str]:
        """The refusals so far, which then no longer fail the test."""
        taken, self.refusals = self.refusals, []
        return taken

    def _answer(self, request: Request) -> Raw:
        try:
            answer = self._choose(request)
            if isinstance(answer, Call | str):
                answer = Reply(answer) if isinstance(answer, str) else Reply(calls=[answer])
            if isinstance(answer, Reply):
                answer = self._stream(request, answer)
        except Exception:
            answer = self._refuse(Failure(400, f"the script raised:\n{traceback.format_exc()}"))
        if isinstance(answer, Failure):
            body = error_body(request, answer)
            return Raw(body, answer.status, "application/json", answer.headers)
        return answer

    def _choose(self, request: Request) -> Answer:
        if request.dialect is None and not request.path.endswith("/models"):
            return Failure(404, f"nothing is served at {request.path}")
        if self.strict and (failure := refusal(request, self.key, self.context_window)):
            return self._refuse(failure)
        if request.dialect is None:
            listing = {"object": "list", "data": [{"id": "deepseek-flash", "object": "model"}]}
            return Raw(compact(listing), content_type="application/json")
        name, script, seen = "script", self.script, self.requests
        if self.aside_script is not None and not request.json.get("tools"):
            name, script, seen = "aside_script", self.aside_script, self.asides
        with self._lock:
            seen.append(request)
            answer = script if callable(script) else self._next(name, script)
        if answer is None:
            return self._refuse(Failure(400, f"the script has no answer left for {request!r}"))
        return answer(request) if callable(answer) else answer

    def _next(self, name: str, script: Iterable[Answer | Respond]) -> Answer | Respond | None:
        return next(self._cursors.setdefault(name, iter(script)), None)

    def _refuse(self, failure: Failure) -> Failure:
        self.refusals.append(f"{failure.status} {failure.message}")
        return failure

    def _stream(self, request: Request, reply: Reply) -> Raw | Failure:
        if not request.json.get("stream"):
            return Failure(404, "a Reply is streamed; answer other requests with Raw")
        name = f"{self._server.server_address[1]}x{next(self._numbers)}"
        calls = [
            replace(call, id=f"call_{name}_{index}") if call.id is None else call
            for index, call in enumerate(reply.calls)
        ]
        prompt = request.tokens if reply.prompt_tokens is None else reply.prompt_tokens
        written = [reply.reasoning, *reply.pieces, *(call.encoded for call in calls)]
        output = reply.output_tokens or (sum(map(len, written)) + 3) // 4
        cached = min(prompt, self._cached(request)) if self.strict else 0
        facts = Facts(f"reply{name}", prompt, cached, output)
        body = events(request, replace(reply, calls=calls), facts)
        return Raw(body, cut=reply.cut, hold=reply.hold, delay=reply.delay, pace=reply.pace)

    def _cached(self, request: Request) -> int:
        """The tokens of the longest prefix that this model has been sent before."""
        prefix, size = hash(request.model), 0
        for unit in request.units:
            prefix = hash((prefix, unit))
            size += len(unit) if prefix in self._prefixes else 0
            self._prefixes.add(prefix)
        return size // 4
