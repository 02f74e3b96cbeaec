"""Which turns the conversation holds, and the edit that takes it back."""

from bisect import bisect_left

from dsh.course import GoalChanged, TodosWritten
from dsh.history import Entry, History, HistoryEdited, Rewound, Splice
from dsh.session import Record, Session
from dsh.trajectory import Trajectory, history_before

from ._values import Point


def points(session: Session) -> list[Point]:
    turns = session.project(Trajectory).turns
    return [Point(it.number, it.prompt, it.started) for it in turns if not it.rewound]


def dropped_at(session: Session, seq: int) -> set[int]:
    """The turns that were not in the conversation just before that event."""
    earlier = list(session.read(Rewound, stop=session.position(seq)))
    later = {turn.number for turn in session.project(Trajectory).turns if turn.seq >= seq}
    return later.union(earlier[-1].data.dropped if earlier else ())


def course_back(session: Session, seq: int) -> list[Record]:
    """What brings back the todo list and the goal. Settings, such as the model, stay."""
    records: list[Record] = []
    for blank in (TodosWritten(()), GoalChanged(None)):
        earlier = list(session.read(type(blank), stop=session.position(seq)))
        then = earlier[-1].data if earlier else blank
        if then != (session.latest(type(blank)) or blank):
            records.append(then)
    return records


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
