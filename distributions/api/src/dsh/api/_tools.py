"""The caller's functions as tools, and the tool through which a typed answer comes."""

from collections.abc import Callable
from typing import Any, NamedTuple, Unpack

from dsh.agent import Agent, Input, Stop, agent_pre_step, agent_turn_stopping
from dsh.core import Context, Next
from dsh.llm import Text, UserMessage
from dsh.tools import Tools, Traits

_NAME = "final_answer"
_DESCRIPTION = "Give your final answer, once the task is done. This ends your turn."
_REMINDERS = 2


class ToolFunction(NamedTuple):
    function: Callable[..., object]
    name: str | None
    traits: Traits


def tool(
    function: Callable[..., object], *, name: str | None = None, **traits: Unpack[Traits]
) -> ToolFunction:
    """A function with traits, such as `read_only=True`, or under another name."""
    return ToolFunction(function, name, traits)


class TypedAnswer:
    """Until `ctx` closes, the agent must end its turn by calling a tool with a valid `kind`."""

    def __init__(self, ctx: Context, agent: Agent, kind: Any) -> None:
        self.given: list[Any] = []
        self._agent = agent
        self._fresh = False
        self._reminders = 0

        async def final_answer(answer: Any) -> None:
            self.given.append(answer)
            self._fresh = True

        final_answer.__annotations__["answer"] = kind
        ctx.require(Tools).register(ctx, description=_DESCRIPTION)(final_answer)
        ctx.on(agent_pre_step, priority=5000)(self._end_turn)
        ctx.on(agent_turn_stopping)(self._remind)

    async def _end_turn(self, next: Next[Input, Input | Stop], messages: Input) -> Input | Stop:
        done, self._fresh = self._fresh and not self._agent.inbox.wakes("next-step"), False
        return Stop("", "completed") if done else await next(messages)

    async def _remind(self) -> UserMessage | Stop | None:
        if self.given:
            return None
        if self._reminders == _REMINDERS:
            return Stop(f"the model did not call {_NAME} with a valid answer.", "error")
        self._reminders += 1
        return UserMessage((Text(f"When you are done, call {_NAME}."),), "reminder")
