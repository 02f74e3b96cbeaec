"""Where each hook event is in a turn, and what its answers do there."""

import re
import time
from collections.abc import MutableMapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from dsh.agent import Agent, Dropped, Input, Stop, agent_closing, agent_turn_stopping
from dsh.approval import (
    DENY,
    ApprovalRequest,
    Choice,
    Decision,
    approval_request,
)
from dsh.approval.consent import confirm
from dsh.core import Context, DshError, Next
from dsh.history import CompactionEnded, CompactionStarted
from dsh.llm import Json, Text, UserMessage
from dsh.tools import ToolCall, ToolError, ToolResult, tools_post_execute, tools_pre_execute

from ._answers import Answer, add_context, message_of, reasons
from ._files import Dialect, Places
from ._roster import AGENT_TYPE, Chosen, Roster
from ._translate import seen_by

_MAX_IDLE_BLOCKS = 8
_OTHERS = {"claude_code": "~/.claude/settings.json", "codex": "~/.codex/hooks.json"}


class _State:
    """Of one agent."""

    def __init__(self, ctx: Context, agent: Agent, roster: Roster) -> None:
        self.ctx = ctx
        self.roster = roster
        self.compacted = agent.session.latest(CompactionEnded)
        self.calls: dict[str, tuple[ToolCall, float]] = {}  # under way, and since when
        self.halt = ""
        self.continued = False  # a Stop hook has kept this turn going
        self.idle_blocks = 0  # how often in a row, with no tool call between


class Events:
    def __init__(self, ctx: Context, places: Places, starting: MutableMapping[Agent, str]) -> None:
        self._ctx = ctx
        self._places = places
        self._starting = starting
        self._states: dict[Agent, _State] = {}
        ctx.on(tools_pre_execute, priority=50)(self._before_call)
        ctx.on(tools_post_execute, priority=-200)(self._after_call)
        ctx.on(approval_request, priority=50)(self._on_request)  # after the user's rules
        ctx.on(agent_turn_stopping, priority=-50)(self._on_stopping)
        ctx.on(agent_closing)(self._on_closing)

    async def before_step(self, agent: Agent, messages: Input, new_turn: bool) -> Input | Stop:
        state = self._state(agent)
        if new_turn:
            state.halt, state.continued, state.idle_blocks = "", False, 0
        state.calls.clear()
        if (new_turn and not agent.parent) or not state.roster.ready:
            try:
                await state.roster.refresh()
            except DshError as error:
                return Stop(f"{error} No turn runs until that is fixed.")
        # Through the inbox, so that this context outlasts a blocked prompt.
        add_context(agent, await self._on_start(agent, state))
        pending = [it.message for it in agent.inbox.pending.values()]
        admitted = [it for it in pending if it.source == "hook" and it not in messages]
        for message in messages:
            admitted.append(message)
            if message.source == "user" and not agent.parent:
                answers = await self._fire(agent, "UserPromptSubmit", prompt=message.text)
                if why := reasons(answers, "block") or state.halt:
                    agent.session.append(Dropped((message.id,)))
                    return Stop(f"a hook blocked the prompt: {why}")
                admitted += [message_of(it.hook.event, it.context) for it in answers if it.context]
        return Stop(state.halt) if state.halt else admitted

    async def before_compaction(self, agent: Agent, trigger: str, focus: str) -> None:
        if not (roster := self._state(agent).roster).ready:  # no turn has run yet
            with suppress(DshError):  # the next turn reports it
                await roster.refresh()
        how = _trigger(trigger)
        await self._fire(agent, "PreCompact", how, trigger=how, custom_instructions=focus)

    async def review(self, agent: Agent) -> str:
        roster = self._state(agent).roster
        await roster.reconsider()
        rows = [
            f"{it.event} {it.matcher or '*'}: {it.command}  ({it.source.path})"
            for hooks in roster.hooks.values()
            for it in hooks
        ]
        rows = [*(rows or [f"No hook runs. Add some to {self._places.own}."]), *roster.notes]
        for key, name in _OTHERS.items():
            if (path := Path(name).expanduser()).exists() and path not in getattr(
                self._places, key
            ):
                rows.append(
                    f"{name} is not used. To use it: {{id: hooks, config: {{{key}: [{name}]}}}}"
                )
        return "\n".join("    " + re.sub(r"[\r\n]+", " ", it) for it in rows)

    def _state(self, agent: Agent) -> _State:
        if agent not in self._states:
            ctx = self._ctx.within(agent.ctx)
            shared = agent.parent and self._state(agent.parent).roster
            self._states[agent] = _State(ctx, agent, shared or Roster(agent, self._places))
            ctx.defer(lambda: self._states.pop(agent))
        return self._states[agent]

    async def _fire(self, agent: Agent, event: str, *names: str, **fields: object) -> list[Answer]:
        chosen = self._state(agent).roster.choose(event, lambda _: (names, "", fields))
        return await self._run(agent, chosen)

    async def _run(self, agent: Agent, chosen: Chosen) -> list[Answer]:
        state = self._state(agent)
        answers = await state.roster.run(state.ctx, agent, chosen) if chosen else []
        state.halt = state.halt or next((it.halt for it in answers if it.halt), "")
        return answers

    async def _on_start(self, agent: Agent, state: _State) -> list[Answer]:
        source = self._starting.pop(agent, None)
        if state.compacted is not (ended := agent.session.latest(CompactionEnded)):
            state.compacted, began = ended, agent.session.latest(CompactionStarted)
            trigger = _trigger(began.trigger if began else "")
            await self._fire(agent, "PostCompact", trigger, trigger=trigger)
            source = source or (None if agent.parent else "compact")
        if source and agent.parent:
            return await self._fire(agent, "SubagentStart", AGENT_TYPE)
        return await self._fire(agent, "SessionStart", source, source=source) if source else []

    async def _before_call(self, next: Next[ToolCall, ToolCall], call: ToolCall) -> ToolCall:
        agent, state = call.agent, self._state(call.agent)
        state.idle_blocks = 0
        if not state.roster.ready:  # this plugin was reloaded within the step
            await state.roster.refresh()
        answers = await self._run(agent, state.roster.choose("PreToolUse", partial(_about, call)))
        add_context(agent, answers)
        if why := reasons(answers, "block") or state.halt:
            raise ToolError(f"a hook blocked this call: {why}")
        original = call
        for it in answers:
            if it.updated is not None:
                call = seen_by(it.hook.source.dialect, original).rewritten(it.updated)
        if why := reasons(answers, "ask"):
            await confirm(call.agent, call.name, call.id, call.arguments, f"A hook asks: {why}")
        state.calls[call.id] = (call, time.monotonic())
        return await next(call)

    async def _after_call(
        self, next: Next[ToolResult, ToolResult], result: ToolResult, call: ToolCall
    ) -> ToolResult:
        state = self._state(call.agent)
        _, began = state.calls.pop(call.id, (call, time.monotonic()))

        def about(dialect: Dialect) -> tuple[Sequence[str], str, Json]:
            seen = seen_by(dialect, call)
            took = (
                {} if dialect == "codex" else {"duration_ms": int((time.monotonic() - began) * 1e3)}
            )
            return seen.names, seen.subject, seen.fields | seen.outcome(result) | took

        chosen = [
            (hook, fields)
            for event in ("PostToolUse", "PostToolUseFailure")
            for hook, fields in state.roster.choose(event, about)
            if ("error" in fields) == (event == "PostToolUseFailure")
        ]
        answers = await self._run(call.agent, chosen)
        add_context(call.agent, answers)
        if why := reasons(answers, "block"):
            # Codex's hooks use this to keep a result from the model.
            hide = any(
                it.decision == "block" and it.hook.source.dialect == "codex" for it in answers
            )
            feedback = Text(f"The call has run. A hook says: {why}")
            result = ToolResult(
                (*(() if hide else result.content), feedback), result.is_error, result.meta
            )
        return await next(result)

    async def _on_request(
        self, next: Next[ApprovalRequest, Decision], request: ApprovalRequest
    ) -> Decision:
        """Only for a tool call: no hook may approve code on the user's behalf."""
        state = self._states.get(request.agent) if request.agent else None
        if not state or request.call_id not in state.calls:
            return await next(request)
        call, _ = state.calls[request.call_id]
        chosen = state.roster.choose("PermissionRequest", partial(_about, call))
        answers = await self._run(call.agent, chosen)
        if why := reasons(answers, "block"):
            return Decision(DENY, f"their hook says: {why}")
        allowing = [it for it in answers if it.decision == "allow"]
        if allowing and all(it.updated is None for it in allowing):
            return Decision(Choice("hook", "Allowed by a hook"))
        kind, message = "permission_prompt", f"dsh needs your permission to use {request.tool}"
        await self._fire(call.agent, "Notification", kind, notification_type=kind, message=message)
        return await next(request)

    async def _on_stopping(self, agent: Agent) -> UserMessage | Stop | None:
        state = self._state(agent)
        fields = {
            "stop_hook_active": state.continued,
            "last_assistant_message": agent.progress.answer,
        }
        if agent.parent:
            transcript = str(agent.session.journal.path or "")
            answers = await self._fire(
                agent, "SubagentStop", AGENT_TYPE, agent_transcript_path=transcript, **fields
            )
        else:
            answers = await self._fire(agent, "Stop", **fields)
        if state.halt:
            agent.notify(state.halt)
        if state.halt or not (why := reasons(answers, "block")):
            return None
        state.continued, state.idle_blocks = True, state.idle_blocks + 1
        if state.idle_blocks > _MAX_IDLE_BLOCKS:
            return Stop(f"a Stop hook objected {state.idle_blocks} times in a row: {why}")
        return message_of("Stop", why)

    async def _on_closing(self, agent: Agent) -> None:
        if not agent.parent and agent in self._states and agent not in self._starting:
            await self._fire(agent, "SessionEnd", "other", reason="other")


def _trigger(ours: str) -> str:
    return "manual" if ours == "command" else "auto"


def _about(call: ToolCall, dialect: Dialect) -> tuple[Sequence[str], str, Json]:
    seen = seen_by(dialect, call)
    return seen.names, seen.subject, seen.fields
