"""How full the window is: what the server last reported, plus an estimate of what came since."""

from collections.abc import Iterable

import msgspec

from dsh.agent import Agent
from dsh.history import AssistantSaid, CompactionEnded, HistoryEdited, RequestHeader
from dsh.llm import AssistantMessage, Call, Image, Message
from dsh.tools import Tools

BYTES_PER_TOKEN = 3  # fewer than is usual, so that an estimate errs on the high side
_IMAGE_TOKENS = 1600
_FRAME_TOKENS = 12  # around each block


_LANDMARKS = {kind.TYPE for kind in (AssistantSaid, HistoryEdited, CompactionEnded)}


def weigh(messages: Iterable[Message]) -> int:
    """An estimate of their tokens."""
    tokens = 0
    for message in messages:
        for block in message.content:
            if isinstance(block, Image):
                tokens += _IMAGE_TOKENS
            else:
                text = block.arguments if isinstance(block, Call) else block.text
                size = len(text) if text.isascii() else len(text.encode(errors="replace"))
                tokens += size // BYTES_PER_TOKEN + _FRAME_TOKENS
    return tokens


def estimate(agent: Agent) -> int:
    """The tokens of the next request, from its size alone."""
    history = agent.history
    counted, tokens = history.cache.get("weight", (0, 0))
    tokens += weigh(history.messages[counted:])
    history.cache["weight"] = (len(history.messages), tokens)
    header = agent.session.latest(RequestHeader)
    return tokens + (len(msgspec.json.encode(header)) // BYTES_PER_TOKEN if header else 0)


def measure(agent: Agent) -> tuple[int, int]:
    """The tokens of the next request: those that are known, and an estimate of the rest."""
    known, guessed = _as_last_asked(agent)
    header = agent.session.latest(RequestHeader)
    if header and (tools := agent.ctx.get(Tools)):
        unanswered = agent.session.follows(RequestHeader, AssistantSaid)
        if unanswered or header.choice.model != agent.model.model:
            known, guessed = 0, max(known + guessed, estimate(agent))  # it was for another request
        if (offered := tools.schemas(agent.ctx)) != header.tools:  # as in another work mode
            added = [it for it in offered if it not in header.tools]
            guessed += len(msgspec.json.encode(added)) // BYTES_PER_TOKEN
    return known, guessed


def _as_last_asked(agent: Agent) -> tuple[int, int]:
    session, messages = agent.session, agent.history.messages
    last = next((kind for kind in reversed(session.types) if kind in _LANDMARKS), None)
    if last == CompactionEnded.TYPE and (ended := session.latest(CompactionEnded)):
        return ended.tokens, weigh(messages[ended.messages :])
    said = session.latest(AssistantSaid) if last == AssistantSaid.TYPE else None
    if said is None or not said.usage.prompt_tokens:
        return 0, estimate(agent)
    since = len(messages)
    while since and not isinstance(messages[since - 1], AssistantMessage):
        since -= 1
    return said.usage.total_tokens, weigh(messages[since:])
