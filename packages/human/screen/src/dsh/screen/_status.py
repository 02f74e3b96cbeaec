"""The figures of a status line, and the words for them."""

import time
from contextlib import suppress

from dsh.agent import Agent
from dsh.core import Context, DshError
from dsh.history import ModelSelected, Progress, Reason
from dsh.llm import DefaultModel, Models, Value
from dsh.session import Session
from dsh.subagents import family_cost, logged_cost
from dsh.workplace import DEFAULT_PERMISSION, PermissionSet

_ENDINGS = {
    "aborted": "Interrupted.",
    "interrupted": "dsh stopped during this turn.",
    "max-tokens": "The reply was cut at the token limit.",
    "blocked": "The turn was stopped.",
    "error": "The turn failed.",
}


class Status(Value, frozen=True):
    model: str  # PROVIDER/MODEL; empty while no row offers a default
    effort: str | None
    mode: str  # the permission preset
    context_tokens: int
    context_window: int | None  # None while the provider is not mounted
    cache_hits: float | None  # the share of all prompt tokens so far; None before any request
    cost: float | None  # with subagents; None unless a model has a price in its provider's row

    @property
    def context_used(self) -> float | None:
        return self.context_tokens / self.context_window if self.context_window else None

    def figures(self) -> list[str]:
        """Context, cache hits and cost in words, each where it is known."""
        words = [f"context {count(self.context_tokens)}"] if self.context_tokens else []
        if words and (used := self.context_used) is not None:
            words[0] += f" ({used:.0%})"
        if self.cache_hits is not None:
            words.append(f"cache {self.cache_hits:.0%}")
        if self.cost is not None:
            words.append(money(self.cost))
        return words


def status_of(agent: Agent) -> Status:
    """Cheap enough for each event, and never raises while plugins come and go."""
    return _status(agent.ctx, agent.session, agent.workplace.permission, family_cost(agent))


def logged_status(ctx: Context, session: Session) -> Status:
    """The same for a session that is only being read."""
    logged = session.latest(PermissionSet)
    mode = logged.preset if logged else DEFAULT_PERMISSION
    return _status(ctx, session, mode, logged_cost(session))


def _status(ctx: Context, session: Session, mode: str, cost: float | None) -> Status:
    choice = window = None
    with suppress(DshError):
        selected = session.latest(ModelSelected)
        choice = selected.choice if selected else ctx.require(DefaultModel).choice
        window = ctx.require(Models).info(ctx, choice).context_window
    progress = session.project(Progress)
    usage = progress.usage
    return Status(
        str(choice or ""),
        choice.effort if choice else None,
        mode,
        progress.context_tokens,
        window,
        usage.cache_read_tokens / usage.prompt_tokens if usage.prompt_tokens else None,
        cost,
    )


def ending(reason: Reason) -> str:
    """What to say of a turn's end: nothing, if it was completed."""
    return "" if reason.kind == "completed" else reason.message or _ENDINGS[reason.kind]


def count(number: int) -> str:
    """
    >>> [count(it) for it in (950, 12_340, 262_144, 999_999)]
    ['950', '12.3k', '262k', '1M']
    """
    if number < 1000:
        return str(number)
    return f"{number / 1e3:.3g}k" if number < 999_500 else f"{number / 1e6:.3g}M"


def money(dollars: float) -> str:
    return f"${dollars:.2f}" if dollars >= 0.1 else f"${dollars:.4f}"


def duration(seconds: float) -> str:
    """
    >>> [duration(it) for it in (4.2, 75, 3700)]
    ['4s', '1m 15s', '1h 1m']
    """
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60}m"
    return f"{minutes}m {rest}s" if minutes else f"{rest}s"


def ago(when: float) -> str:
    """How long ago a time, in seconds since 1970, was."""
    passed = time.time() - when
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if passed >= size:
            return f"{int(passed // size)}{unit} ago"
    return "just now"
