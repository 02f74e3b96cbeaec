"""A turn never succeeds on a reply that is no answer: the model is asked again, a few times."""

import re

from dsh.agent import Agent, Stop, agent_turn_stopping
from dsh.core import Context, plugin
from dsh.history import AssistantSaid
from dsh.llm import Text, ToolMessage, UserMessage

SOURCE = "reply-retry"
TRIES = 3
_MARKUP = r"(?m)^\s*(<tool_call>|<function_calls>|<function=|<invoke name=|<[｜|]+(DSML|tool▁call))"


def _complaint(reply: AssistantSaid, answer: str) -> tuple[str, Stop] | None:
    """What to tell the model, and how to end the turn if that does not help."""
    if reply.finish == "length":
        return (
            "Your reply was cut off at the output limit. Go on from exactly where it stopped.",
            Stop("the model's replies keep reaching the output limit.", "max-tokens"),
        )
    if not reply.message.text.strip():  # not `answer`, which may hold a reply that was cut off
        return (
            "Your reply held no answer and no tool call. Call a tool, or give your answer.",
            Stop("the model keeps replying with no answer.", "error"),
        )
    if "<" in answer and re.search(_MARKUP, re.sub(r"(?s)```.*?```", "", answer)):
        return (
            "You wrote a tool call as text, so nothing ran. Make a real tool call, or answer.",
            Stop(
                "the model keeps writing tool calls as text. Check the server's tool support.",
                "error",
            ),
        )
    return None


def _tries_so_far(agent: Agent) -> int:
    tries = 0
    for message in reversed(agent.history.messages):
        source = message.source if isinstance(message, UserMessage) else None
        if source == "user" or isinstance(message, ToolMessage):
            break
        tries += source == SOURCE
    return tries


@plugin
def reply_retry(ctx: Context) -> None:
    """Asks again after a reply that is empty, cut off, or a tool call written as text."""

    @ctx.on(agent_turn_stopping, priority=100)
    async def check(agent: Agent) -> UserMessage | Stop | None:
        if (reply := agent.progress.reply) is None:
            return None
        if reply.finish == "filtered":
            return Stop("the provider's content filter stopped the reply.")
        if complaint := _complaint(reply, agent.progress.answer):
            nudge, stop = complaint
            return stop if _tries_so_far(agent) >= TRIES else UserMessage((Text(nudge),), SOURCE)
        return None
