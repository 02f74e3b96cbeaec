"""One compaction: prune if that is enough, else summarise. It is one edit, so one cache miss."""

from collections.abc import Sequence
from typing import NamedTuple

from dsh.agent import Agent, agent_compacting
from dsh.history import CompactionEnded, CompactionStarted, Entry, HistoryEdited, Splice
from dsh.llm import Models, Text, UserMessage

from ._cuts import SUMMARY, is_fact, pruned, tail_start, unread_start, users_words
from ._meter import estimate, measure, weigh
from ._summary import Summariser

_PRUNING_IS_ENOUGH = 0.6  # of the size that sets off a compaction
_USERS_SHARE = 0.2  # of the window, for the user's own words
# The least gain, as a share of the request: a smaller one would have to be repeated at once.
_WORTH_IT = {"pressure": 0.12, "overflow": 0.03, "command": 0.0}
_INTRO = (
    "Earlier messages were replaced by this summary, to free context. Go on from where it ends. "
    "Read files again when you need their exact text."
)


class Plan(NamedTuple):
    trigger: str
    window: int
    threshold: float  # these two as shares of the window
    keep: float
    focus: str = ""


class Compaction:
    """Sizes in here are weights: estimates, which `_scale` turns into the server's tokens."""

    def __init__(self, agent: Agent, models: Models, plan: Plan) -> None:
        self._agent = agent
        self._models = models
        self._plan = plan
        self._history = agent.history
        self._tokens = sum(measure(agent))
        self._weight = max(estimate(agent), 1)
        self._scale = min(max(self._tokens / self._weight, 0.5), 4)
        self._window = int(plan.window / self._scale)

    async def run(self) -> bool:
        """Whether the history was changed. Raises DshError if no summary can be had."""
        plan, messages = self._plan, self._history.messages
        # A request that was refused, or a command, must shrink a history of any size.
        talk = weigh(it for it in messages if not is_fact(it))
        whole = self._window if plan.trigger == "pressure" else min(self._window, talk)
        room = int(whole * plan.keep)
        cut = min(
            tail_start(self._history, room), unread_start(messages, plan.trigger == "overflow")
        )
        enough = min(self._window, self._weight) * plan.threshold * _PRUNING_IS_ENOUGH
        for stop in () if plan.trigger == "command" else (cut, len(messages)):
            # The newest results are spared, unless they are what fills the window.
            splices, gain = self._pruning(0, stop)
            spared = stop < len(messages) or weigh(messages[cut:]) > 2 * self._window * plan.keep
            if splices and spared and self._weight - gain <= enough:
                await self._begin()
                return self._commit("pruning", splices)
        return await self._summarise(cut)

    async def _summarise(self, cut: int) -> bool:
        plan, history = self._plan, self._history
        messages, most = history.messages, 2 * self._window * plan.keep
        splices, gain = self._pruning(cut, len(messages))
        if weigh(messages[cut:]) <= most:
            splices, gain = [], 0
        elif weigh(messages[cut:]) - gain > most and unread_start(messages, False) == cut:
            cut, splices, gain = len(messages), [], 0
        words = users_words(history, cut, int(self._window * _USERS_SHARE))
        # Facts are told again, so dropping them gains nothing.
        told = (it for it in messages[:cut] if is_fact(it) and history.context[it.source] is it)
        freed = weigh(messages[:cut]) - weigh(told) - weigh(it.message for it in words)
        least = min(self._window, self._weight) * _WORTH_IT[plan.trigger]
        if freed <= least:
            if splices:
                await self._begin()
            return bool(splices) and self._commit("pruning", splices)
        await self._begin()
        summariser = Summariser(self._agent, self._models, plan.window, plan.focus)
        size = int((self._weight - weigh(messages[cut:])) * self._scale)
        try:
            summary = await summariser.summarise(messages[:cut], size)
        except BaseException:
            self._end(self._tokens)
            raise
        message = UserMessage((Text(f"<summary>\n{_INTRO}\n\n{summary}\n</summary>"),), SUMMARY)
        if freed + gain - weigh([message]) <= least / 4 and plan.trigger != "command":
            self._end(self._tokens)
            return False
        first, last = history.seqs[0], history.seqs[cut - 1]
        splice = Splice(first, last, (*words, Entry(last, message)))
        return self._commit("compaction", [splice, *splices])

    def _pruning(self, start: int, stop: int) -> tuple[list[Splice], int]:
        splices: list[Splice] = []
        gain = 0
        for at in range(start, stop):
            seq, message = self._history.seqs[at], self._history.messages[at]
            if (shorter := pruned(message)) is not message:
                splices.append(Splice(seq, seq, (Entry(seq, shorter),)))
                gain += weigh([message]) - weigh([shorter])
        return splices, gain

    async def _begin(self) -> None:
        agent, plan = self._agent, self._plan
        await agent.ctx.parallel(agent_compacting, agent, plan.trigger, plan.focus)
        agent.session.append(CompactionStarted(plan.trigger, self._tokens))

    def _end(self, tokens: int) -> None:
        self._agent.session.append(CompactionEnded(tokens, len(self._agent.history.messages)))

    def _commit(self, reason: str, splices: Sequence[Splice]) -> bool:
        agent = self._agent
        agent.session.append(HistoryEdited(reason, tuple(splices)))
        tokens = int(estimate(agent) * self._scale)
        self._end(tokens)
        how = "shortening tool results" if reason == "pruning" else "a summary"
        agent.notify(f"Compacted by {how}, from about {self._tokens:,} tokens to {tokens:,}.")
        return True
