"""The loop of a child that a program runs.

The program's whole turn is one call of `step`, but a logged step begins after each of its tool
calls: that is where budgets stop it. Invariant: when `step` returns, the process is gone.
"""

import asyncio
from collections.abc import AsyncGenerator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec

from dsh.agent import DELEGATOR, Agent, begin_step, end_step
from dsh.core import Context, DshError, Gate, describe
from dsh.credentials import Credentials
from dsh.history import AssistantSaid, UserSaid
from dsh.jsonrpc import Closed, RpcError
from dsh.llm import AssistantMessage
from dsh.sandbox import OUTER_POLICY
from dsh.session import Record
from dsh.subagents import Provider, Subagents
from dsh.subprocess import Command, Process, Subprocess
from dsh.workplace import working_in

from ._program import Config, Program

START_SECONDS = 60.0
_EXIT_SECONDS = 3.0


class ProgramConversation(Record, frozen=True):
    """The program's own id for this conversation, by which it is resumed."""

    TYPE = "subagent/conversation"
    id: str | None


class _Running:
    def __init__(self, program: Program, process: Process) -> None:
        self._program = program
        self._process = process
        self._complaints = b""
        self._reading = asyncio.create_task(program.listen(process))
        self._noting = asyncio.create_task(self._note_stderr())

    async def until(self, work: Coroutine[Any, Any, None]) -> bool:
        """Wait for `work`, and begin a step after each tool call. False if one was refused."""
        program, task = self._program, asyncio.create_task(work)
        agent, between = program.agent, program.transcript.between_calls
        for watched in (task, self._reading):
            watched.add_done_callback(lambda _: between.set())
        try:
            while True:
                await between.wait()
                between.clear()
                if task.done() or self._reading.done():
                    await asyncio.wait([task], timeout=0.1)  # its last words may be the answer
                    if not task.done() or isinstance(task.exception(), Closed | BrokenPipeError):
                        raise await self._death()
                    if isinstance(error := task.exception(), RpcError):
                        details = f" {str(error.data)[:1000]}" if error.data else ""
                        raise DshError(f"{program.name} answered: {error}{details}")
                    task.result()
                    return True
                program.check_bounds()
                if not agent.history.open_calls and not await begin_step(agent):
                    return False
        finally:
            task.cancel()

    async def leave(self) -> None:
        """Let it save its conversation."""
        with suppress(TimeoutError, OSError):
            async with asyncio.timeout(_EXIT_SECONDS):
                await self._process.close_stdin()
                await self._process.wait()

    async def stop(self) -> None:
        self._reading.cancel()
        self._noting.cancel()
        await asyncio.gather(
            self._process.kill(), self._reading, self._noting, return_exceptions=True
        )

    async def _note_stderr(self) -> None:
        while data := await self._process.stderr.read(65536):
            self._complaints = (self._complaints + data)[-1500:]

    async def _death(self) -> DshError:
        name = self._program.name
        if self._reading.done() and (error := self._reading.exception()):
            return DshError(f"cannot follow what {name} wrote: {describe(error)}")
        await self.leave()
        code = (await self._process.kill()).code
        await asyncio.wait([self._noting], timeout=1)
        how = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
        said = self._complaints.decode(errors="backslashreplace").strip()
        return DshError(f"{name} {how} before it had answered. {said}".strip())


class ProgramLoop:
    def __init__(self, kind: type[Program], config: Config) -> None:
        self._kind = kind
        self._config = config

    async def step(self, agent: Agent) -> None:
        start = len(agent.session)
        if await begin_step(agent):
            async with agent.ctx.require(Gate).paused():
                with working_in(agent.workplace):
                    going = await self._turn(agent, start)
            if going:
                await end_step(agent)

    async def _turn(self, agent: Agent, start: int) -> bool:
        known = agent.session.latest(ProgramConversation)
        earlier = known.id if known else None
        program = self._kind(agent, self._config, earlier)
        program.check_bounds()
        recap = "" if earlier else _recap(agent, start)
        # If it fails or is stopped, its own record may lack a message; ours does not.
        if earlier:
            agent.session.append(ProgramConversation(None))
        async with _started(program) as running:
            try:
                async with asyncio.timeout(START_SECONDS):
                    await running.until(program.open())
            except TimeoutError:
                raise DshError(f"{program.name} did not start in {START_SECONDS:g} s.") from None
            while text := _unsent(agent, start):
                start = len(agent.session)
                if not await running.until(program.prompt(recap + text)):
                    return False
                program.transcript.close()
                recap = ""
            await running.leave()
        agent.session.append(ProgramConversation(program.conversation))
        if (reply := agent.progress.reply) and reply.message.calls:
            raise DshError(f"{program.name} ended with no answer.")
        return True


@asynccontextmanager
async def _started(program: Program) -> AsyncGenerator[_Running]:
    agent = program.agent
    processes, credentials = agent.ctx.require(Subprocess), agent.ctx.get(Credentials)
    env = {DELEGATOR: f"{agent.id}:{agent.session.header.delegation_depth - 1}"}
    if policy := program.policy():
        env[OUTER_POLICY] = msgspec.json.encode(policy).decode()
    if credentials and processes.world.local:
        env |= {name: key for name in program.credentials() if (key := credentials.get(name))}
    command = Command(program.argv(), env=env | program.config.env, stdin=True, sandboxed=False)
    running = _Running(program, await processes.spawn(command))
    try:
        yield running
    finally:
        await running.stop()
        program.transcript.close()


def _unsent(agent: Agent, start: int) -> str:
    """What came through the inbox. Our context has no ids, and the program has its own."""
    messages = (event.data.message for event in agent.session.read(UserSaid, start=start))
    return "\n\n".join(it.text for it in messages if it.id)


def _recap(agent: Agent, start: int) -> str:
    """The conversation so far, for a program that cannot resume it."""
    lines: list[str] = []
    for event in agent.session.read(UserSaid, AssistantSaid, stop=start):
        if isinstance(message := event.data.message, AssistantMessage):
            lines += [f"You: {message.text}"] if message.text else []
            lines += [f"You called {it.name} {it.arguments[:200]}" for it in message.calls]
        elif message.id:
            lines.append(f"Asked: {message.text}")
    return "\n\n".join(["Earlier in this conversation:", *lines, "Now: "]) if lines else ""


def provide(ctx: Context, subagents: Subagents, kind: type[Program], config: Config) -> None:
    provider = Provider(config.description or kind.DESCRIPTION, loop=ProgramLoop(kind, config))
    subagents.register(ctx, config.name or kind.NAME, provider)
