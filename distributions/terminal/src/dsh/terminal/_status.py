"""The lines around the input: what is going on above it, and the figures below."""

import time
from collections.abc import Iterator, Sequence

from dsh.agent import Agent
from dsh.course import Todo, goal_of, is_planning
from dsh.history import ToolCalled
from dsh.jobs import Jobs
from dsh.screen import duration, status_of
from dsh.subagents import Subagents

from ._lines import ACCENT, DOT, Line, Part, first_line, joined, row, span
from ._transcript import todo_line

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MODES = {"read-only": "yellow", "danger-full-access": "bold red"}
_LISTED = 5


def spinner() -> Part:
    return _SPINNER[int(time.time() * 10) % len(_SPINNER)], ACCENT


def working(label: str, since: float, width: int) -> Line:
    notes = f"{duration(max(time.time() - since, 0))} · esc to interrupt"
    return row(spinner(), " ", (label, ACCENT), DOT, (notes, "dim"), width=width)


def todos(items: Sequence[Todo], width: int) -> Iterator[Line]:
    """Those that are left, after the last that was done."""
    start = next((at for at, it in enumerate(items) if it.status != "completed"), None)
    if start is not None:
        yield from _some([todo_line(it, width) for it in items[max(start - 1, 0) :]])


def background(agent: Agent, width: int) -> list[Line]:
    """Subagents and other jobs that are running."""
    jobs, subagents = agent.ctx.get(Jobs), agent.ctx.get(Subagents)
    runs = {run.job: run for run in subagents.running(agent).values()} if subagents else {}
    lines: list[Line] = []
    for job in jobs.running(agent) if jobs else ():
        parts: list[Part] = [(job.id, "magenta"), job.label]
        if run := runs.get(job):
            call = run.agent.session.latest(ToolCalled)
            parts[1:] = [run.started.description, (f"step {run.steps}", "dim")]
            parts += [(f"{call.name} {call.title}" if call else "", "dim")]
        lines.append(row(("  ◇ ", "magenta"), *joined(parts), width=width))
    return _some(lines)


def queued(agent: Agent, width: int) -> list[Line]:
    """What the user has sent and the model has not seen."""
    when = {"next-step": "next step", "next-turn": "next turn"}
    own = [it for it in agent.inbox.pending.values() if it.message.source == "user"]
    lines = [
        row((f"  ↳ {when[it.target]}: ", "dim"), first_line(it.message.text), width=width)
        for it in own
    ]
    return _some(lines)


def settings(agent: Agent, width: int) -> Line:
    """The model and the modes. Where room is short, the model's name gives way."""
    status, goal = status_of(agent), goal_of(agent.session)
    modes: list[Part] = [
        (status.mode, _MODES.get(status.mode, "dim")),
        ("plan mode" if is_planning(agent.session) else "", "bold yellow"),
        (f"goal, round {goal.rounds + 1}" if goal and goal.status == "active" else "", "magenta"),
    ]
    end = row(DOT, *joined(modes), width=max(width - 4, 1))
    name, room = f"{status.model} {status.effort or ''}".strip(), width - span(end)
    return [*row((name if len(name) <= room else name.partition("/")[2], "dim"), width=room), *end]


def figures(agent: Agent) -> list[Part]:
    status = status_of(agent)
    full = (status.context_used or 0) > 0.7
    words = status.figures()
    return joined((it, "yellow" if full and it.startswith("context") else "dim") for it in words)


def _some(lines: list[Line]) -> list[Line]:
    more = len(lines) - _LISTED
    return [*lines[:_LISTED], row((f"  … and {more} more", "dim"))] if more > 1 else lines
