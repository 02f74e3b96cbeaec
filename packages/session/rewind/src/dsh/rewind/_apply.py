"""Carries a rewind out. It is logged before any file is touched, so it can always be undone."""

import asyncio
from collections.abc import Collection

from dsh.agent import Agent
from dsh.core import DshError
from dsh.history import Rewound

from ._conversation import course_back, edit_back
from ._plan import Files, make_plan, require_idle
from ._restore import restore
from ._snapshots import Snapshots
from ._values import Applied, FilesRestored, Preview, SnapshotTaken


async def apply(
    snapshots: Snapshots, agent: Agent, preview: Preview, overwrite: Collection[str]
) -> Applied:
    async def whole() -> Applied:
        require_idle(agent)
        async with agent.maintenance():
            return await _apply(snapshots, agent, preview, overwrite)

    return await asyncio.shield(whole())  # half a rewind would be worse than either end


async def _apply(
    snapshots: Snapshots, agent: Agent, preview: Preview, overwrite: Collection[str]
) -> Applied:
    session = agent.session
    plan = await make_plan(snapshots, agent, preview.turn, preview.what, save=True)
    if plan.preview.token != preview.token:
        raise DshError("things have changed since the preview, so nothing was done. Rewind again.")
    conversation, files = preview.what != "files", preview.what != "conversation"
    session.append(Rewound(plan.seq, conversation, files, tuple(sorted(plan.dropped))))
    if plan.files.saved:
        session.append(SnapshotTaken(agent.progress.turn, agent.cwd, plan.files.saved))
    if conversation:
        # The edit comes last: after one, the model is told the todo list again.
        for record in (*course_back(session, plan.seq), edit_back(session, plan.seq)):
            session.append(record)
    await session.sync()
    applied = await _put_back(snapshots, agent, plan.files, overwrite)
    if applied.changed and not conversation:
        listed = ", ".join(applied.changed[:30]) + (" and more" if applied.changed[30:] else "")
        agent.inject(f"The user has put files back to an earlier state: {listed}.", source="rewind")
    return applied


async def _put_back(
    snapshots: Snapshots, agent: Agent, files: Files, overwrite: Collection[str]
) -> Applied:
    changes, then = files.changes, files.then
    chosen = {
        path: it.path for path, it in changes.items() if not it.conflict or it.path in overwrite
    }
    failed: dict[str, str] = {}
    if then and chosen:
        failed = await snapshots.use(
            agent, lambda store, _: restore(store, agent.cwd, then, list(chosen))
        )
    changed = tuple(shown for path, shown in chosen.items() if path not in failed)
    if changed:
        agent.session.append(FilesRestored(changed))
    return Applied(
        changed,
        tuple(change.path for path, change in changes.items() if path not in chosen),
        tuple(f"{chosen[path]}: {reason}." for path, reason in failed.items()),
    )
