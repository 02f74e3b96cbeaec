"""What a compaction keeps, shortens and lets go. A call is never parted from its result."""

from collections.abc import Sequence
from typing import TypeGuard

from msgspec.structs import replace

from dsh.history import Entry, History
from dsh.llm import AssistantMessage, Image, Message, Text, ToolMessage, UserMessage
from dsh.system_prompt import FACT

from ._meter import BYTES_PER_TOKEN, weigh

SUMMARY = "compaction"  # the source of the message that holds a summary
# A skill that the user named is an instruction of theirs, and a subagent's user is its parent.
_KEPT = ("user", "skill", "parent")
_LONG, _HEAD, _TAIL = 8192, 4096, 1024  # characters of a result


def clip(text: str, head: int, tail: int) -> str:
    if (dropped := len(text) - head - tail) <= 100:
        return text
    return f"{text[:head]}\n[… {dropped:,} characters left out to save context …]\n{text[-tail:]}"


def clip_to(text: str, tokens: int) -> str:
    characters = len(text) * tokens * BYTES_PER_TOKEN // max(len(text.encode()), 1)
    return clip(text, characters * 3 // 4, characters // 4 + 1)


def pruned(message: Message) -> Message:
    """A tool's result without its images and the middle of a long text. Others as they are."""
    if not isinstance(message, ToolMessage):
        return message
    images = [f"[image {it.name} left out]" for it in message.content if isinstance(it, Image)]
    if len(text := message.text) <= _LONG and not images:
        return message
    text = clip(text, _HEAD, _TAIL) if len(text) > _LONG else text
    return replace(message, content=(Text("\n".join(filter(None, [text, *images]))),))


def cut_points(history: History) -> list[int]:
    """The positions at which the history can be parted, from its end to its start."""
    messages, seqs = history.messages, history.seqs
    inner = range(len(messages) - 1, 0, -1)
    whole = (at for at in inner if not isinstance(messages[at], ToolMessage))
    return [len(messages), *(at for at in whole if seqs[at] > seqs[at - 1])]


def tail_start(history: History, tokens: int) -> int:
    """Where the longest end of the history starts that weighs no more than `tokens`."""
    start = len(history.messages)
    for at in cut_points(history):
        if (tokens := tokens - weigh(history.messages[at:start])) < 0:
            break
        start = at
    return start


def unread_start(messages: Sequence[Message], with_input: bool) -> int:
    """Where that starts which the model has yet to act on: results, or else the user's message."""
    said = None
    for at in range(len(messages) - 1, -1, -1):
        message = messages[at]
        if isinstance(message, AssistantMessage):
            if message.calls:
                return at
            break
        if with_input and said is None and isinstance(message, UserMessage):
            said = at if message.source == "user" else None
    return len(messages) if said is None else said


def is_fact(message: Message) -> TypeGuard[UserMessage]:
    return isinstance(message, UserMessage) and message.source.startswith(FACT)


def users_words(history: History, stop: int, tokens: int) -> list[Entry]:
    """The task and the user's later messages before `stop`, as many as fit, the latest first."""
    pairs = zip(history.seqs[:stop], history.messages, strict=False)
    said = [
        (seq, it)
        for seq, it in pairs
        if isinstance(it, UserMessage) and not it.source.startswith((FACT, SUMMARY))
    ]
    # A subagent's task has another source than "user".
    task = next((pair for pair in said if pair[1].source == "user"), None) or next(iter(said), None)
    if task is None:
        return []
    kept = {task[0]: _within(task[1], tokens * 2 // 3)}
    later = [pair for pair in reversed(said) if pair[1].source in _KEPT and pair is not task]
    tokens -= weigh(kept.values())
    for seq, message in later:
        # The latest may be the task by now, so it stays even if it must be shortened.
        fitted = _within(message, tokens * 2 // 3) if seq == later[0][0] else message
        if (weight := weigh([fitted])) <= tokens:
            kept[seq], tokens = fitted, tokens - weight
    return [Entry(seq, kept[seq]) for seq in sorted(kept)]


def _within(message: UserMessage, tokens: int) -> UserMessage:
    if weigh([message]) <= tokens:
        return message
    return replace(message, content=(Text(clip_to(message.text, tokens)),))
