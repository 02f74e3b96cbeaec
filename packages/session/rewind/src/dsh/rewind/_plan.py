"""Works out what a rewind would do."""

import difflib
import hashlib
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dsh.agent import Agent, Agents
from dsh.core import DshError
from dsh.history import Rewound
from dsh.trajectory import Trajectory

from ._blame import Activity
from ._conversation import dropped_at, points
from ._snapshots import Snapshots
from ._store import KEPT, Entry, Manifest, Store, read_content
from ._values import FileChange, Preview, SnapshotTaken, What

_DIFFS = 50
_DIFF_BYTES = 200_000


class Files(NamedTuple):
    then: Manifest | None = None
    changes: dict[str, FileChange] = {}  # noqa: RUF012
    notes: tuple[str, ...] = ()
    state: object = None  # of the changed files, as they are now
    saved: str = ""  # the snapshot of the workspace as it is now


class Plan(NamedTuple):
    preview: Preview
    seq: int
    dropped: set[int]
    files: Files


async def make_plan(
    snapshots: Snapshots, agent: Agent, turn: int | None, what: What, save: bool = False
) -> Plan:
    if not save:
        require_idle(agent)
    seq, what, prompt = _target(agent, turn, what)
    now = dropped_at(agent.session, agent.session.next_seq)
    dropped = now if what == "files" else dropped_at(agent.session, seq)
    try:
        files = Files() if what == "conversation" else await _files(snapshots, agent, seq, save)
    except DshError as error:
        if what == "files":
            raise DshError(f"the files cannot be put back, because {error}") from None
        files = Files(notes=(f"The files stay as they are, because {error}",))
    gone, back = tuple(sorted(dropped - now)), tuple(sorted(now - dropped))
    changes = tuple(files.changes.values())
    token = hashlib.sha256(ascii((seq, what, gone, back, changes, files.state)).encode())
    preview = Preview(turn, what, prompt, gone, back, changes, files.notes, token.hexdigest()[:16])
    return Plan(preview, seq, dropped, files)


def require_idle(agent: Agent) -> None:
    if agent.phase != "idle":
        raise DshError("a turn is running. Interrupt it or wait for it, then rewind.")
    for other in agent.ctx.require(Agents).live.values():
        if other.root is agent and other.phase != "idle":
            raise DshError(f"the subagent {other.id} is running. Stop it or wait, then rewind.")


def _target(agent: Agent, turn: int | None, what: What) -> tuple[int, What, str]:
    session = agent.session
    if turn is None:
        if not (rewinds := list(session.read(Rewound))):
            raise DshError("there is no rewind to undo.")
        last = rewinds[-1].data
        what = "conversation" if not last.files else "both" if last.conversation else "files"
        return rewinds[-1].seq, what, ""
    for found in session.project(Trajectory).turns:
        if found.number == turn and not found.rewound:
            return found.seq, what, found.prompt
    known = ", ".join(str(point.turn) for point in points(session)[-20:])
    hint = f"Give one of: {known}." if known else "It has no turns."
    raise DshError(f"the conversation has no turn {turn}. {hint}")


async def _files(snapshots: Snapshots, agent: Agent, seq: int, save: bool) -> Files:
    session = agent.session
    taken = [event.data for event in session.read(SnapshotTaken, start=session.position(seq))]
    if not taken:
        return Files()  # no call since then could change anything
    if taken[0].problem:
        raise DshError(taken[0].problem)
    if taken[0].cwd != agent.cwd:
        raise DshError(f"the session worked in {taken[0].cwd} then.")
    activity = Activity(agent, seq)

    def compare(store: Store, hides: Callable[[str], bool]) -> Files:
        if (then := store.manifest(taken[0].id)) is None:
            raise DshError(
                f"their snapshot is gone. A workspace keeps its last {KEPT}, and "
                "a session's go when it is deleted."
            )
        if save:
            saved, now = store.save(agent.id, agent.cwd, hides, then.files)
        else:
            saved, now = "", store.look(agent.cwd, hides, then.files)
        paths = sorted(
            path
            for path in then.files.keys() | now.files.keys()
            if then.content(path) != now.content(path) and then.covers(path) and now.covers(path)
        )
        between = (store.manifest(it.id) for it in taken[1:] if paths)
        manifests = [then, *(_only(paths, it) for it in between if it), now]
        changes: dict[str, FileChange] = {}
        for path in paths:
            old, new = then.files.get(path), now.files.get(path)
            action = "restore" if old and new else "create" if old else "delete"
            diff = _diff(store, agent.cwd, path, new, old) if len(changes) < _DIFFS else ""
            conflict = not activity.explains(path, manifests)
            changes[path] = FileChange(_shown(path), action, conflict, diff)
        return Files(then, changes, _notes(then, now), [*map(now.content, paths)], saved)

    return await snapshots.use(agent, compare)


def _only(paths: Sequence[str], manifest: Manifest) -> Manifest:
    """Hundreds of whole manifests would fill the memory."""
    return manifest._replace(files={it: manifest.files[it] for it in paths if it in manifest.files})


def _shown(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _notes(then: Manifest, now: Manifest) -> tuple[str, ...]:
    missed = sorted(
        _shown(path)
        for path in then.skipped.keys() | now.skipped.keys()
        if (then.skipped.get(path) or 0) != (now.skipped.get(path) or 0)
        and not (then.covers(path) and now.covers(path))
        and (path not in now.files or now.files[path].changed != then.skipped.get(path))
    )
    if not missed:
        return ()
    listed = ", ".join(missed[:10]) + (f" and {len(missed) - 10} more" if missed[10:] else "")
    return (f"These have changed too and stay so, being ignored, large or unreadable: {listed}.",)


def _diff(store: Store, root: str, path: str, now: Entry | None, then: Entry | None) -> str:
    if any(entry and entry.size > _DIFF_BYTES for entry in (now, then)):
        return ""
    try:
        before = read_content(f"{root}/{path}", now.mode).decode() if now else ""
        after = store.blob(then.digest).decode() if then else ""
    except (OSError, UnicodeDecodeError):
        return ""
    if "\0" in before + after:
        return ""
    name = _shown(path)
    lines = difflib.unified_diff(
        before.splitlines(), after.splitlines(), f"a/{name}", f"b/{name}", lineterm=""
    )
    return "\n".join(lines)
