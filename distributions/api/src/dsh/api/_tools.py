"""The caller's functions as tools, and the tool through which a typed answer comes."""

from collections.abc import Callable
from typing import Any, NamedTuple, Unpack

from dsh.agent import Agent, Input, Stop, agent_pre_step, agent_turn_stopping
from dsh.core import Context, Next
from dsh.llm import Text, ToolSchema, UserMessage
from dsh.tools import ToolCall, ToolError, Tools, Traits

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
        tools = ctx.require(Tools)
        if hasattr(kind, "model_json_schema"):
            tools.register_schema(ctx, _pydantic_schema(kind), self._pydantic_handler(kind))
        else:

            async def final_answer(answer: Any) -> None:
                self._accept(answer)

            final_answer.__annotations__["answer"] = kind
            tools.register(ctx, description=_DESCRIPTION)(final_answer)
        ctx.on(agent_pre_step, priority=5000)(self._end_turn)
        ctx.on(agent_turn_stopping)(self._remind)

    def _accept(self, answer: object) -> None:
        self.given.append(answer)
        self._fresh = True

    def _pydantic_handler(self, model: Any) -> Callable[[ToolCall], Any]:
        async def validate(call: ToolCall) -> None:
            try:
                self._accept(model.model_validate(call.arguments["answer"]))
            except ValueError as error:
                raise ToolError(f"invalid answer: {error}") from None

        return validate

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


def _pydantic_schema(model: Any) -> ToolSchema:
    schema = model.model_json_schema()
    shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    parameters = {"type": "object", "properties": {"answer": schema}, "required": ["answer"]}
    return ToolSchema(_NAME, _DESCRIPTION, parameters | shared)
