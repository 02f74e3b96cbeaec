"""Stands in for the user, the model and the tools, around everything that plugins do."""

import asyncio
from collections.abc import Callable, Collection

import msgspec

from dsh.agent import Agent, Agents, Input, Stop, agent_pre_step, agent_request, agent_turn_stopping
from dsh.approval import DENY, ONCE, UNAVAILABLE, ApprovalRequest, Decision, approval_request
from dsh.core import ConfigError, Context, Host, Next, nearest
from dsh.history import HistoryEdited, OutsideTools, Splice
from dsh.llm import AssistantMessage, ModelChoice, Reply, Request, Text, llm_stream
from dsh.session import Session
from dsh.system_prompt import FACT
from dsh.tools import ToolCall, ToolError, ToolResult, Tools, tools_execute, tools_post_execute
from dsh.trajectory import CallTrace, Step, Trajectory, Turn

from ._compare import Difference, Parts, ending, headers, inputs, results
from ._recording import Recording

_OUTERMOST = 10**6


class Replayed(msgspec.Struct, frozen=True):
    steps: int  # how many the recording has
    difference: Difference | None


class Player:
    def __init__(self, ctx: Context, recorded: Session, live: Collection[str]) -> None:
        self._ctx = ctx
        self._recording = Recording(recorded)
        if not self._recording.trajectory.steps:
            raise ConfigError(f"session {recorded.id} has no steps to replay.")
        self._live = live
        self._difference: Difference | None = None
        self._agent: Agent
        self._turn: Turn
        self._step = self._recording.trajectory.step(1)
        self._waiting: list[Step] = []  # the rest of its turn
        self._sent: set[str] = set()  # the ids of messages that came from the recording
        self._generation = 0
        self._stand_ins: dict[str, Callable[[], None]] = {}  # how to withdraw each
        ctx.on(agent_pre_step, priority=_OUTERMOST)(self._begin_step)
        ctx.on(agent_request, priority=-_OUTERMOST)(self._edit_history)
        ctx.on(agent_turn_stopping, priority=_OUTERMOST)(self._stop)
        ctx.on(llm_stream, priority=-_OUTERMOST)(self._reply)
        ctx.on(approval_request, priority=_OUTERMOST)(self._decide)
        ctx.on(tools_execute, priority=_OUTERMOST)(self._execute)
        ctx.on(tools_post_execute, priority=_OUTERMOST)(self._keep_result)

    async def play(self, cwd: str) -> Replayed:
        trajectory, played = self._recording.trajectory, 0
        for turn in trajectory.turns:
            if turn.steps and not self._difference:
                self._turn, self._waiting = turn, [*map(trajectory.step, turn.steps)]
                await self._catch_up(cwd, played, self._recording.session.position(turn.seq))
                await self._play_turn()
                last = trajectory.step(turn.steps[-1])
                played = self._recording.session.position(last.end_seq or last.seq)
        return Replayed(len(trajectory.steps), self._difference)

    async def _catch_up(self, cwd: str, start: int, stop: int) -> None:
        """Between turns the user may have changed anything. Plugins learn of it as on a resume."""
        agents, records = self._ctx.require(Agents), list(self._recording.state(start, stop))

        def setup(agent: Agent) -> None:
            for record in records:
                agent.session.append(record)

        if not start:
            self._agent = await agents.create(cwd, setup=setup)
            self._check_live()
        elif records:
            await self._agent.close()
            self._agent = await agents.resume(self._agent.id, setup=setup)

    def _check_live(self) -> None:
        tools = self._ctx.require(Tools).all(self._agent.ctx)
        for name in self._live:
            if name in tools and not tools[name].read_only:
                raise ConfigError(f"{name} is not read-only, so it cannot run in a replay.")
            if name not in tools and not name.startswith(FACT):
                raise ConfigError(f"there is no tool {name!r}.{nearest(name, tools)}")

    async def _play_turn(self) -> None:
        self._step, self._generation = self._waiting[0], self._agent.history.generation
        self._send_input(wake=True)
        reason = (await self._agent.idle()).reason
        if self._waiting:
            self._differ("how the turn ends", ending(None), ending(reason))
        elif self._recording.ended_by_plugins(self._turn):
            ends = map(ending, (self._turn.reason, reason))
            self._differ("how the turn ends", *ends)

    @property
    def _now(self) -> Trajectory:
        return self._agent.session.project(Trajectory)

    def _send_input(self, wake: bool = False) -> None:
        messages = self._recording.outside_input(self._waiting[0])
        for message in messages:
            self._sent.add(self._agent.steer(message.content, source=message.source))
        if wake and not messages:
            self._agent.steer("", source=FACT)  # it only starts the turn

    def _differ(self, what: str, recorded: str, replayed: str) -> None:
        if recorded != replayed and not self._difference:
            self._difference = Difference(self._step.number, what, recorded, replayed)

    def _check(self, parts: Parts) -> None:
        for part in parts:
            self._differ(*part)

    async def _begin_step(
        self, next: Next[Input, Input | Stop], messages: Input, agent: Agent
    ) -> Input | Stop:
        if agent is not self._agent:
            return Stop("only one agent runs in a replay.")
        if agent.progress.step:
            self._check(results(self._step, self._now.steps[-1]))
            for setting in self._recording.settings(self._step):
                agent.session.append(setting)
            if self._waiting and self._recording.decided_outside(self._step):
                for record in self._recording.state_after(self._step):
                    agent.session.append(record)
        admitted = await next(self._without_doubles(messages))
        if isinstance(admitted, Stop):
            return admitted
        if not self._waiting and self._recording.ended_by_plugins(self._turn):
            self._differ("how the turn ends", *map(ending, (self._turn.reason, None)))
        if self._difference or not self._waiting:
            return Stop("the replay ends here.", "aborted", discard_input=True)
        self._step = self._waiting.pop(0)
        if outside := self._recording.outside_tools(self._step):
            self._stand_in(outside)
        return admitted

    async def _stop(self) -> Stop | None:
        """Had the turn gone on, the recorded input would be waiting, and nobody would be asked."""
        return Stop("", "completed") if self._recording.decided_outside(self._step) else None

    def _stand_in(self, outside: OutsideTools) -> None:
        """Offers the tools of plugins that do not run here, if their rows are still there."""

        async def never(call: ToolCall) -> None:
            raise ToolError(f"{call.name} cannot run in a replay.")

        tools, mounts = self._ctx.require(Tools), self._ctx.require(Host).tree.mounts
        while self._stand_ins:
            self._stand_ins.popitem()[1]()
        for row, schema, read_only in map(msgspec.structs.astuple, outside.tools):
            if row in mounts and (ctx := mounts[row].ctx) and schema.name not in tools.all(ctx):
                undo = tools.register_schema(ctx, schema, never, read_only=read_only)
                self._stand_ins[schema.name] = undo

    def _without_doubles(self, messages: Input) -> Input:
        """A message that a plugin has sent again takes the place of the recorded one."""
        fresh = [it for it in messages if it.id not in self._sent]
        merged: Input = []
        for message in (it for it in messages if it.id in self._sent):
            again = next((it for it in fresh if it.source == message.source), None)
            merged.append(fresh.pop(fresh.index(again)) if again else message)
        return merged + fresh

    async def _edit_history(
        self, next: Next[ModelChoice, ModelChoice], choice: ModelChoice, agent: Agent
    ) -> ModelChoice:
        if (entries := self._recording.edited_history(self._step)) is not None:
            everything = Splice(0, agent.session.next_seq, entries)
            agent.session.append(HistoryEdited("replay", (everything,)))
        elif agent.history.generation != self._generation:
            self._differ("the history", "it is kept", "it is compacted or edited")
        self._generation = agent.history.generation
        return await next(choice)

    async def _reply(self, request: Request) -> Reply:
        if request.session_id is None:  # such as for a summary, which the recording replaces
            return Reply(AssistantMessage((Text("No model answers in a replay."),)))
        step, now = self._step, self._now
        if step.header is not None:
            self._check(headers(self._recording.trajectory.headers[step.header], now.headers[-1]))
        self._check(inputs(step, now.steps[-1], self._live))
        if self._difference or step.reply is None:
            self._agent.cancel()
            return await asyncio.Future[Reply]()
        session = self._agent.session
        made_again = set(session.types[session.position(now.steps[-1].seq) :])
        for record in self._recording.state_before_reply(step):
            if record.TYPE not in made_again:
                session.append(record)
        if self._waiting:
            self._send_input()
        return Reply(step.reply, step.usage, step.finish or "stop")

    def _recorded(self, call_id: str) -> CallTrace | None:
        return next((call for call in self._step.calls if call.id == call_id), None)

    async def _decide(self, request: ApprovalRequest) -> Decision:
        recorded = self._recorded(request.call_id)
        decided = self._recording.decision(self._step, request.call_id) if recorded else None
        if recorded and not (recorded.meta or {}).get("denied"):
            return Decision(ONCE)
        if decided and decided.outcome != UNAVAILABLE.id:
            return Decision(DENY, decided.note)
        return Decision(UNAVAILABLE)

    async def _execute(self, next: Next[ToolCall, ToolResult], call: ToolCall) -> ToolResult:
        if self._is_live(call):
            return await next(call)
        if (recorded := self._recorded(call.id)) and (recorded.meta or {}).get("denied"):
            return ToolResult.of("The call is allowed.")
        for record in self._recording.state_from_call(self._step, call.id):
            call.agent.session.append(record)
        return self._result(call)

    async def _keep_result(
        self, next: Next[ToolResult, ToolResult], result: ToolResult, call: ToolCall
    ) -> ToolResult:
        """A recorded result has been through these listeners once already."""
        processed = await next(result)
        return processed if self._is_live(call) else result

    def _is_live(self, call: ToolCall) -> bool:
        return call.name in self._live and call.tool.read_only

    def _result(self, call: ToolCall) -> ToolResult:
        recorded = self._recorded(call.id)
        if recorded is None or recorded.result is None:
            return ToolResult.error("the recording has no result of this call.")
        return ToolResult(recorded.result.content, recorded.result.is_error, recorded.meta)
