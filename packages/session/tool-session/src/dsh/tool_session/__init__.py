"""The five `session_*` tools. They see the sessions of the caller's workspace, and no others."""

from collections.abc import Generator
from contextlib import closing, contextmanager

from dsh.core import Context, plugin
from dsh.history import title_of
from dsh.session import Session, Sessions
from dsh.session_index import Filter, Hit, SessionIndex, Summary
from dsh.tools import ToolCall, ToolError, Tools

from ._events import read_events, trace_event
from ._times import parse_time, show_time

_SESSIONS = 20
_EVENTS = 50


@plugin
def tool_session(ctx: Context, tools: Tools, sessions: Sessions, index: SessionIndex) -> None:
    """Lets the model search and read the sessions of its workspace."""

    @contextmanager
    def opened(call: ToolCall, session_id: str | None) -> Generator[Session]:
        agent = call.agent
        if session_id in (None, "", agent.id):
            yield agent.session
            return
        # One answer for all the rest, so that nothing is learnt of other workspaces.
        missing = ToolError(f"this workspace has no session {session_id!r}. Use session_search.")
        if all(stored.id != session_id for stored in sessions.store.list(agent.cwd)):
            raise missing
        with closing(sessions.open(session_id)) as session:
            if session.header.cwd != agent.cwd:
                raise missing
            yield session

    @tools.register(ctx, read_only=True, kind="search")
    async def session_search(
        call: ToolCall,
        query: str,
        session_ids: list[str] | None = None,
        created_at_from: str | None = None,
        created_at_to: str | None = None,
        parent_session_ids: list[str] | None = None,
        include_root_sessions: bool = False,
        event_time_from: str | None = None,
        event_time_to: str | None = None,
        event_seq_from: int | None = None,
        event_seq_to: int | None = None,
        event_types: list[str] | None = None,
    ) -> str:
        """Find this workspace's other sessions that have an event with all the words of `query`.
        Times are ISO 8601. Types: user/message, assistant/message, tool/result."""
        first, last = parse_time(created_at_from), parse_time(created_at_to, end=True)
        parents = [*(parent_session_ids or ()), *([None] if include_root_sessions else ())]
        only = Filter(
            session_ids=tuple(session_ids or ()),
            types=tuple(event_types or ()),
            seqs=(event_seq_from, event_seq_to),
            times=(parse_time(event_time_from), parse_time(event_time_to, end=True)),
        )

        def wanted(it: Summary) -> bool:
            return (
                it.id != call.agent.id
                and it.cwd == call.agent.cwd
                and (first or 0) <= it.created_at <= (last or it.created_at)
                and (not parents or it.parent_session in parents)
            )

        hits = await index.search(query, call.agent.cwd, limit=None, only=only)
        found = [hit for hit in hits if wanted(hit.session)]
        lines = [f"{_line(hit.session)}\n{_matches(hit)}" for hit in found[:_SESSIONS]]
        if found[_SESSIONS:]:
            lines.append(f"[{len(found) - _SESSIONS} older sessions match too. Narrow the search.]")
        return "\n".join(lines) or "No other session matches."

    @tools.register(ctx, read_only=True, kind="search")
    async def session_event_search(
        call: ToolCall,
        query: str,
        session_id: str | None = None,
        seq_from: int | None = None,
        seq_to: int | None = None,
        time_from: str | None = None,
        time_to: str | None = None,
        event_types: list[str] | None = None,
    ) -> str:
        """Find events in one session (default: this one), those that compaction dropped too."""
        with opened(call, session_id) as session:
            if session is call.agent.session:  # leave out the very call that asks
                asking = call.agent.history.seqs[-1] - 1
                seq_to = asking if seq_to is None else min(seq_to, asking)
            only = Filter(
                session_ids=(session.id,),
                types=tuple(event_types or ()),
                seqs=(seq_from, seq_to),
                times=(parse_time(time_from), parse_time(time_to, end=True)),
            )
        hits = await index.search(query, session.header.cwd, matches=_EVENTS, only=only)
        return _matches(hits[0]) if hits else "No event matches."

    @tools.register(ctx, read_only=True, kind="read")
    async def session_event_read(
        call: ToolCall, seq: int, session_id: str | None = None, before: int = 0, after: int = 0
    ) -> str:
        """Read one event in full, and in brief up to 50 `before` and `after` it."""
        with opened(call, session_id) as session:
            return read_events(session, seq, min(before, _EVENTS), min(after, _EVENTS))

    @tools.register(ctx, read_only=True, kind="read")
    async def session_event_trace(call: ToolCall, seq: int, session_id: str | None = None) -> str:
        """Show an event's turn and step, its linked calls and results, and what replaced it."""
        with opened(call, session_id) as session:
            return trace_event(session, seq)

    @tools.register(ctx, read_only=True, kind="read")
    async def session_trace(call: ToolCall, session_id: str | None = None) -> str:
        """Show the sessions that a session came from, and its forks and subagents."""
        with opened(call, session_id) as session:
            header, title = session.header, title_of(session)
        listed = await index.list(call.agent.cwd, limit=None, subagents=True)
        known = {it.id: it for it in listed if it.cwd == call.agent.cwd and it.id != header.id}
        lines = [f"{header.id}: {title}", "Came from, nearest first:"]
        origin = header.parent_session or header.forked_from
        while origin in known:
            lines.append(_line(ancestor := known.pop(origin)))
            origin = ancestor.parent_session or ancestor.forked_from
        if origin:
            lines.append("a session that is deleted, or of another workspace")
        lines.append("Led to:")
        family = [header.id]
        for member in family:
            for it in [
                it for it in known.values() if member in (it.parent_session, it.forked_from)
            ]:
                family.append(known.pop(it.id).id)
                lines.append(_line(it))
        return "\n".join(lines)


def _line(it: Summary) -> str:
    origin = f", subagent of {it.parent_session}" if it.parent_session else ""
    origin += f", fork of {it.forked_from}" if it.forked_from else ""
    return f"{it.id} ({show_time(it.created_at)}, {it.steps} steps{origin}): {it.title}"


def _matches(hit: Hit) -> str:
    lines = [f"  seq {it.seq} {it.type}: {it.snippet}" for it in hit.matches]
    more = hit.count - len(hit.matches)
    return "\n".join(lines + [f"  [{more} later events match too.]"] * (more > 0))
