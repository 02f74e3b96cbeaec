"""Runs a recorded session against today's plugins, with no model and no side effects.

What came from outside is taken from the log: input, replies, tool results, approvals, facts and
edits of the history. What plugins make of it is made again, and compared.
"""

import os
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from dsh.core import Host, Row
from dsh.session import Session

from ._compare import Difference
from ._memory import read_log
from ._player import Player, Replayed
from ._tree import start_inert

__all__ = ["Difference", "Replayed", "read_log", "replay"]


async def replay(
    recorded: Session,
    *,
    profile: str | None = None,
    patches: Sequence[Path] = (),
    rows: Sequence[Row] = (),
    live: Collection[str] = (),
    workspace: Path | None = None,
) -> Replayed:
    """Play `recorded` up to the first difference, by default under the profile that it began in.

    `live` names read-only tools to really run, and facts, as `fact:NAME`, to compare too.
    """
    host = Host(profile or recorded.header.profile or "base", patches, extra_rows=rows, inert=True)
    with tempfile.TemporaryDirectory() as empty:
        cwd = workspace or (recorded.header.cwd if os.path.isdir(recorded.header.cwd) else empty)
        try:
            await start_inert(host)
            return await Player(host.tree.ctx, recorded, live).play(str(cwd))
        finally:
            await host.tree.close()
