"""The loop's extension points, and what can be watched. All are dispatched in the agent's scope."""

from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from dsh.core import Next, event, service
from dsh.history import Ending
from dsh.llm import Delta, ModelChoice, ModelError, UserMessage

if TYPE_CHECKING:
    from ._agent import Agent

Phase = Literal["idle", "maintenance", "running"]
Input = list[UserMessage]


class Stop(NamedTuple):
    """Ends the turn, with a reason for the user."""

    message: str
    kind: Ending = "blocked"
    discard_input: bool = False  # otherwise it waits in the inbox


@service("loop")
class Loop(Protocol):
    async def step(self, agent: "Agent") -> None:
        """Take the agent's turn one step on, opening or ending the turn as needed.

        A loop holds order, not state: another may be given the very next step.
        """
        ...


@event("agent/pre-step", "waterfall")
async def agent_pre_step(
    next: Next[Input, Input | Stop], messages: Input, agent: "Agent"
) -> Input | Stop:
    """Before each step: add to or rewrite its input, or stop the turn."""
    raise NotImplementedError


@event("agent/request", "waterfall")
async def agent_request(
    next: Next[ModelChoice, ModelChoice], choice: ModelChoice, agent: "Agent"
) -> ModelChoice:
    """Before each attempt at a request: change the model or its parameters."""
    raise NotImplementedError


@event("agent/request-error", "serial")
async def agent_request_error(agent: "Agent", error: ModelError, attempt: int) -> bool | None:
    """An attempt failed. Wait or repair, then return True for another; False gives up."""


@event("agent/turn-stopping", "serial")
async def agent_turn_stopping(agent: "Agent") -> UserMessage | Stop | None:
    """The model made no call. Return a message to go on with, or a Stop with another ending."""


@event("agent/loop-error", "serial")
async def agent_loop_error(agent: "Agent", error: Exception) -> bool | None:
    """A step raised. Return True to close that step and go on with the turn."""


@event("agent/unfinished", "serial")
async def agent_unfinished(agent: "Agent") -> bool | None:
    """An app wants to exit. Wait for work that will wake the agent, if any, and return True."""


@event("agent/created", "serial")
async def agent_created(agent: "Agent", resumed: bool) -> None:
    """An agent has been made, before its first step. Raising undoes that."""


@event("agent/compacting", "parallel")
async def agent_compacting(agent: "Agent", trigger: str, focus: str) -> None:
    """Its history is about to be shortened. `focus` is what the user asked to keep."""


@event("agent/closing", "parallel")
async def agent_closing(agent: "Agent") -> None:
    """An agent has stopped, and its log is about to close."""


@event("agent/status", "emit")
def agent_status(agent: "Agent", phase: Phase) -> None:
    """The agent has entered a phase."""


@event("agent/delta", "emit")
def agent_delta(agent: "Agent", delta: Delta) -> None:
    """Streamed text, as it arrives. The log gets it in runs."""
