"""Stops a model that goes round in circles.

A repeat is a call that has the arguments and the result of a recent one, with nothing new between
them. So a cycle of several calls counts, and running the tests after each new edit does not.
"""

import re
from collections import Counter, deque
from weakref import WeakKeyDictionary

import attrs
import msgspec

from dsh.agent import Agent, Agents, Input, Stop, agent_pre_step
from dsh.core import Context, Next, bounded, plugin
from dsh.jobs import Jobs
from dsh.llm import AssistantMessage, Call, Text, ToolMessage, UserMessage

SOURCE = "repeat-guard"
_RECENT_STEPS = 8
_canonical = msgspec.json.Encoder(order="sorted").encode


@attrs.frozen
class Config:
    remind_at: tuple[int, ...] = (3, 5, 8)
    stop_at: int = bounded(12, at_least=2)
    # These may repeat for as long as a job or a subagent runs.
    polling: tuple[str, ...] = ("job_output", "job_list", "list_agents", "terminal_read")


class _Track:
    def __init__(self) -> None:
        self._recent: deque[dict[int, str]] = deque(maxlen=_RECENT_STEPS)
        self._repeats = Counter[int]()

    def add(self, step: dict[int, str]) -> tuple[str, int]:
        """Takes a step's tool names by fingerprint. Gives the most repeated, and how often."""
        if not all(any(key in earlier for earlier in self._recent) for key in step):
            self._repeats.clear()
        else:
            self._repeats.update(step.keys())
        self._recent.append(step)
        key = max(step, key=self._repeats.__getitem__)
        return step[key], self._repeats[key] + 1


def _last_step(agent: Agent) -> list[tuple[Call, ToolMessage]]:
    """From the history, which also holds the calls that were refused or malformed."""
    results: dict[str, ToolMessage] = {}
    for message in reversed(agent.history.messages):
        if isinstance(message, AssistantMessage):
            return [(call, results[call.id]) for call in message.calls if call.id in results]
        if not isinstance(message, ToolMessage):
            break
        results[message.call_id] = message
    return []


def _fingerprint(call: Call, result: ToolMessage) -> int:
    outcome: object = result.content
    if "/spill/" in (text := result.text):  # each long output is kept in a file of its own
        outcome = re.sub(r"/spill/\S+", "", text)
    try:
        given = call.parse()
    except ValueError:
        return hash((call.name, call.arguments, outcome))
    if len(given) > 1:
        given.pop("description", None)  # words for the user, which change nothing
    return hash((call.name, _canonical(given), outcome))


def _is_waiting(agent: Agent) -> bool:
    jobs, others = agent.ctx.get(Jobs), agent.ctx.require(Agents).live.values()
    busy = any(it.parent is agent and it.phase != "idle" for it in others)
    return busy or bool(jobs and jobs.running(agent))


@plugin
def repeat_guard(ctx: Context, config: Config) -> None:
    """Reminds a model that gets the same result from the same call, and then stops it."""
    tracks = WeakKeyDictionary[Agent, _Track]()

    @ctx.on(agent_pre_step, priority=1500)  # before a budget counts the step
    async def watch(next: Next[Input, Input | Stop], messages: Input, agent: Agent) -> Input | Stop:
        if not agent.progress.step or any(it.source == "user" for it in messages):
            tracks.pop(agent, None)
            return await next(messages)
        step = {
            _fingerprint(call, result): call.name
            for call, result in _last_step(agent)
            if call.name not in config.polling or not _is_waiting(agent)
        }
        if not step:
            return await next(messages)
        name, times = (tracks.get(agent) or tracks.setdefault(agent, _Track())).add(step)
        if times >= config.stop_at:
            return Stop(f"the model repeated a call of {name} {times} times, with the same result.")
        if times in config.remind_at:
            text = (
                f"You have repeated this call of {name} {times} times, with the same result. At "
                f"{config.stop_at} you will be stopped. Try another way, or say what blocks you. "
                "To wait for something, run one command that waits for it."
            )
            messages = [*messages, UserMessage((Text(text),), SOURCE)]
        return await next(messages)
