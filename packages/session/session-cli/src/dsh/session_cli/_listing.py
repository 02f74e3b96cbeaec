"""Lists of sessions, as lines. Titles come last, so their width does not matter."""

import time
from collections.abc import Iterator, Sequence

from dsh.session_index import Hit, Summary


def moment(milliseconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(milliseconds / 1000))


def table(summaries: Sequence[Summary], with_folder: bool) -> Iterator[str]:
    if summaries:
        width = max(len(summary.id) for summary in summaries)
        yield f"{'ID':{width}}  {'CHANGED':16}  TURNS  STEPS  TITLE"
        for it in summaries:
            counts = f"{it.turns:5}  {it.steps:5}"
            yield f"{it.id:{width}}  {moment(it.modified_at)}  {counts}  {_title(it, with_folder)}"


def hits(found: Sequence[Hit], with_folder: bool) -> Iterator[str]:
    for hit in found:
        summary = hit.session
        yield f"{summary.id}  {moment(summary.modified_at)}  {_title(summary, with_folder)}"
        for match in hit.matches:
            more = f" (and {hit.count - 1:,} more)" if hit.count > 1 else ""
            yield f"    step {match.step}, {match.type}{more}: {match.snippet}"


def _title(summary: Summary, with_folder: bool) -> str:
    marks = (
        summary.problem,
        summary.forked_from and f"fork of {summary.forked_from[:8]}",
        summary.parent_session and f"subagent of {summary.parent_session[:8]}",
        summary.ending not in ("", "completed") and summary.ending,
        with_folder and summary.cwd,
    )
    return " ".join(" ".join([summary.title, *(f"[{mark}]" for mark in marks if mark)]).split())
