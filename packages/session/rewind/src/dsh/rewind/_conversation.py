"""Which turns the conversation holds, and the edit that takes it back."""

from bisect import bisect_left
from typing import TypeVar

from dsh.course import GoalChanged, PlanMode, TodosWritten, goal_of, is_planning, todos_of
from dsh.history import Entry, History, HistoryEdited, Rewound, Splice, TurnEnd
from dsh.session import Record, Session
from dsh.trajectory import Trajectory, history_before

from ._values import Point

R = TypeVar("R", bound=Record)


def points(session: Session) -> list[Point]:
    turns = session.project(Trajectory).turns
    return [Point(it.number, it.prompt, it.started) for it in turns if not it.rewound]


def dropped_at(session: Session, seq: int) -> set[int]:
    """The turns that were not in the conversation just before that event."""
    earlier = list(session.read(Rewound, stop=session.position(seq)))
    later = {turn.number for turn in session.project(Trajectory).turns if turn.seq >= seq}
    return later.union(earlier[-1].data.dropped if earlier else ())


def course_back(session: Session, seq: int) -> list[Record]:
    """What brings back the todo list, the goal and the approved plan. Settings stay."""
    stop, planning = session.position(seq), is_planning(session)
    plan = _last(session, PlanMode(False), stop).approved_plan
    pairs: list[tuple[Record, Record]] = [
        (_last(session, TodosWritten(()), stop), TodosWritten(todos_of(session))),
        (
            _last(session, GoalChanged(None), _before_own_goal(session, seq)),
            GoalChanged(goal_of(session)),
        ),
        (PlanMode(planning, "" if planning else plan), session.latest(PlanMode) or PlanMode(False)),
    ]
    return [then for then, now in pairs if then != now]


def _last(session: Session, blank: R, stop: int) -> R:
    earlier = list(session.read(type(blank), stop=stop))
    return earlier[-1].data if earlier else blank


def _before_own_goal(session: Session, seq: int) -> int:
    """The position of that event; or, if `/goal` began a turn there, of the goal that it set."""
    turns, stop = session.project(Trajectory).turns, session.position(seq)
    prompt = next((it.prompt.strip() for it in turns if it.seq == seq), None)
    idle_from = max((at for at in range(stop) if session.types[at] == TurnEnd.TYPE), default=0)
    for event in session.read(GoalChanged, start=idle_from, stop=stop):
        if (goal := event.data.goal) and (goal.objective, goal.revision) == (prompt, 1):
            return session.position(event.seq)
    return stop


def edit_back(session: Session, seq: int) -> HistoryEdited:
    """Gives the model the history that it had then, also if that has been compacted since."""
    then, now = history_before(session, seq), session.project(History)
    entries = [*map(Entry, then.seqs, then.messages)]
    current = [*map(Entry, now.seqs, now.messages)]
    pairs = enumerate(zip(entries, current, strict=False))
    same = next((at for at, (old, new) in pairs if old != new), min(len(entries), len(current)))
    differing = [*then.seqs[same : same + 1], *now.seqs[same : same + 1]]
    first = min(differing, default=session.next_seq)
    kept = tuple(entries[bisect_left(then.seqs, first) :])
    return HistoryEdited("rewind", (Splice(first, session.next_seq, kept),))
