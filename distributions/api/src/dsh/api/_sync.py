"""The same for blocking code. The event loop has a thread of its own, so notebooks work too."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self, TypeVar, Unpack

from dsh.core import ConfigError
from dsh.llm import Content
from dsh.workplace import Permission

from ._conversation import AsyncConversation, Event, Result
from ._host import AsyncDsh, Options

T = TypeVar("T")


class _LoopThread:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="dsh", daemon=True)
        self._thread.start()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self._loop.is_closed():
            work.close()
            raise ConfigError("dsh has been closed. Use it within its `with` block.")
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        future = self.submit(work)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class _Runner:
    def __init__(self, thread: Callable[[], _LoopThread], inner: AsyncDsh | AsyncConversation):
        self._thread = thread
        self._inner = inner

    def run(self, task: Content, output: type[T] = str) -> Result[T]:
        """Do a task. `output` is the type of the answer. Raises RunFailed."""
        return self._thread().call(self._inner.run(task, output))

    def stream(self, task: Content, output: type[T] = str) -> Generator[Event | Result[T]]:
        """The task's events as they happen, then its Result. Leaving the loop stops the task."""
        events = SimpleQueue[Event | None]()
        running = self._thread().submit(self._inner.run(task, output, events.put))
        running.add_done_callback(lambda _: events.put(None))
        try:
            while (event := events.get()) is not None:
                yield event
            yield running.result()
        finally:
            running.cancel()


class Conversation(_Runner):
    """A session that remembers its tasks. Get one from `Dsh.session`."""

    def __init__(self, thread: _LoopThread, conversation: AsyncConversation) -> None:
        super().__init__(lambda: thread, conversation)
        self.id = conversation.id
        self._conversation = conversation

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._thread().call(self._conversation.close())


class Dsh(_Runner):
    """Use it with `with`. Each `run` or `stream` has a new session."""

    def __init__(self, **options: Unpack[Options]) -> None:
        self._dsh = AsyncDsh(**options)
        self._running: _LoopThread | None = None
        super().__init__(self._require_thread, self._dsh)

    def __enter__(self) -> Self:
        self._running = _LoopThread()
        try:
            self._running.call(self._dsh.__aenter__())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        thread, self._running = self._require_thread(), None
        try:
            thread.call(self._wind_down())
        finally:
            thread.close()

    def session(
        self,
        workspace: str | Path | None = None,
        *,
        resume: str | None = None,
        model: str | None = None,
        permission: Permission | None = None,
    ) -> Conversation:
        """A conversation that remembers its tasks: a new one, or the stored session `resume`."""
        thread = self._require_thread()
        opening = self._dsh.session(workspace, resume=resume, model=model, permission=permission)
        return Conversation(thread, thread.call(opening))

    async def _wind_down(self) -> None:
        await self._dsh.__aexit__()
        if others := [it for it in asyncio.all_tasks() - {asyncio.current_task()} if it.cancel()]:
            await asyncio.wait(others, timeout=5)

    def _require_thread(self) -> _LoopThread:
        if self._running is None:
            raise ConfigError("dsh is not running. Use it in a `with` block.")
        return self._running
