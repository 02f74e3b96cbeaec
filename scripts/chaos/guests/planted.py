"""Makes dsh faulty on purpose, to show that each of the campaign's checks can fail."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from dsh.core import Context, Next, plugin
from dsh.session import FileJournal
from dsh.tools import ToolCall, ToolResult, tools_execute

CHECK = os.environ.get("CHAOS_PLANT")


@plugin
def planted(ctx: Context) -> None:
    """Breaks the promise that $CHAOS_PLANT names."""
    journal: Any = FileJournal
    append = journal.append

    def faulty_append(self: FileJournal, line: bytes) -> None:
        if CHECK == "kept" and b'"tool/result"' in line:
            line = line.replace(b'"tool/result"', b'"tool/lost"')
        elif CHECK == "verifies" and b'"user/message"' in line:
            line = line.replace(b"TASK", b"MASK")
        elif CHECK == "reopens":
            line = line.replace(b'"version":1', b'"version":99')
        append(self, line)

    journal.append = faulty_append
    if CHECK == "no-process":
        subprocess.Popen(["sleep", "600"], start_new_session=True)

    @ctx.on(tools_execute)
    async def meddle(next: Next[ToolCall, ToolResult], call: ToolCall) -> ToolResult:
        if CHECK == "once":
            await next(call)
        elif CHECK == "whole":
            os.truncate(Path(call.agent.cwd, "big.txt"), 100_000)
        elif CHECK == "orderly":
            sys.stderr.write("Traceback (most recent call last):\n")
        return await next(call)
