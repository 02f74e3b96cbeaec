"""A new session that starts with the steps of another."""

from contextlib import closing

from dsh.agent import Dropped, Inbox
from dsh.core import DshError
from dsh.history import Reason, close_turn
from dsh.session import Session, Sessions
from dsh.workplace import PermissionSet, narrower

from ._trajectory import Trajectory


def fork(sessions: Sessions, source: Session, step: int | None = None) -> str:
    """Copy `source` up to the end of `step`, or all of its finished steps. Gives the new id.

    The source may be running, here or elsewhere. Go on with `agents.resume(id)`.
    """
    cut = _cut(source, step)
    if "step/start" not in source.types[:cut]:
        raise DshError(f"session {source.id} has no finished step to fork. Start a new session.")
    with closing(sessions.create(source.header.cwd, fork=(source, cut))) as copy:
        close_turn(copy, Reason("aborted", "forked here"))
        if waiting := tuple(copy.project(Inbox).pending):
            copy.append(Dropped(waiting))
        then, now = copy.latest(PermissionSet), source.latest(PermissionSet)
        if then and now and narrower(then.preset, now.preset) != then.preset:
            copy.append(now)  # going back must not hand out rights that were since taken away
        return copy.id


def _cut(source: Session, number: int | None) -> int:
    trajectory = source.project(Trajectory)
    if number is None:
        last = trajectory.steps[-1] if trajectory.steps else None
        return source.position(last.seq) if last and last.ended is None else len(source)
    step = trajectory.step(number)
    if step.end_seq is None:
        later = trajectory.steps[number : number + 1]
        return source.position(later[0].seq) if later else len(source)
    cut = source.position(step.end_seq) + 1
    turn = next(turn for turn in trajectory.turns if number in turn.steps)
    if turn.steps[-1] == number and "turn/end" in source.types[cut:]:
        return source.types.index("turn/end", cut) + 1
    return cut
