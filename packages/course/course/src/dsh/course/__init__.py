"""What keeps a long task on course. Each is the latest record of its type in the session's log.

A screen reads them with the functions here, hears of changes by `session/event`, and may append
a record itself: `agent.session.append(PlanMode(True))` turns plan mode on.
"""

from typing import Literal

from dsh.llm import Value
from dsh.session import Record, Session

GoalStatus = Literal["active", "paused", "complete", "blocked"]
MAX_GOAL_ROUNDS = 256


class Todo(Value, frozen=True):
    content: str
    status: Literal["pending", "in_progress", "completed"]


class TodosWritten(Record, frozen=True):
    TYPE = "todo/write"
    todos: tuple[Todo, ...]


class PlanMode(Record, frozen=True):
    """While it is active, only read-only tools run."""

    TYPE = "plan/mode"
    active: bool
    approved_plan: str = ""  # when a review ended it


class Goal(Value, frozen=True):
    """While it is active, the agent is sent back to work each time that it stops."""

    id: str
    objective: str
    status: GoalStatus
    revision: int  # from 1; rises with each change but a new round
    max_rounds: int
    rounds: int = 0  # how often the agent was sent back
    check: str = ""  # the user's shell command, which must pass for the goal to be complete
    reason: str = ""  # why it is paused or blocked
    by_user: bool = False  # then the model cannot edit or pause it


class GoalChanged(Record, frozen=True):
    TYPE = "goal/change"
    goal: Goal | None  # None when it is cleared


def todos_of(session: Session) -> tuple[Todo, ...]:
    written = session.latest(TodosWritten)
    return written.todos if written else ()


def is_planning(session: Session) -> bool:
    mode = session.latest(PlanMode)
    return mode is not None and mode.active


def goal_of(session: Session) -> Goal | None:
    changed = session.latest(GoalChanged)
    return changed.goal if changed else None
