"""Contract for a step's model request: the piece that every loop shares."""

from msgspec.structs import replace

from dsh.core import Context, plugin
from dsh.history import RequestHeader
from dsh.invariants import Invariants
from dsh.llm import Models
from dsh.system_prompt import SystemPrompt
from dsh.tools import Tools

from ._requests import Outgoing, Requests, build_request

__all__ = ["Outgoing", "Requests", "build_request", "request"]


@plugin
def request(
    ctx: Context, models: Models, prompt: SystemPrompt, tools: Tools, invariants: Invariants
) -> Requests:
    """Makes each step's request from the log."""

    @invariants.register(ctx, "what the model sees is logged", Outgoing)
    def is_logged(outgoing: Outgoing) -> str | None:
        agent, request = outgoing
        header = agent.session.latest(RequestHeader)
        # Lists compare by identity first, so the messages of earlier steps cost next to nothing.
        if list(request.messages) != agent.history.messages:
            return "a plugin changed the messages. Add input in agent/pre-step, or with inject."
        if not header or (request.system, tuple(request.tools)) != (header.system, header.tools):
            return "a plugin changed the prompt or the tools. Register a section or a tool."
        if replace(request.choice, max_tokens=None) != header.choice:
            return "a plugin changed the model. Do that in agent/request."
        return None

    @invariants.register(ctx, "every call has a result", Outgoing)
    def calls_are_closed(outgoing: Outgoing) -> str | None:
        open_calls = ", ".join(outgoing.agent.history.open_calls)
        return f"the loop asked again before it had run {open_calls}." if open_calls else None

    return Requests(ctx, models, prompt, tools, invariants)
