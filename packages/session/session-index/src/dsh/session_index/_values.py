"""What listings and searches give. Times are milliseconds since 1970."""

import msgspec


class Summary(msgspec.Struct, frozen=True, rename="camel"):
    id: str
    title: str
    cwd: str
    created_at: float
    modified_at: float
    turns: int = 0
    steps: int = 0
    tokens: int = 0
    cost: float | None = None
    model: str = ""
    ending: str = ""  # how the last turn ended; "open" if it has not
    parent_session: str | None = None
    forked_from: str | None = None
    problem: str = ""  # why the log cannot be read, if so


class Match(msgspec.Struct, frozen=True, rename="camel"):
    """One event that holds all the words."""

    seq: int
    type: str
    time: float
    step: int
    snippet: str


class Hit(msgspec.Struct, frozen=True, rename="camel"):
    session: Summary
    count: int  # of matching events
    matches: list[Match]  # the first few


class Filter(msgspec.Struct, frozen=True, kw_only=True):
    """Narrows a search. Ranges include both ends."""

    session_ids: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    seqs: tuple[int | None, int | None] = (None, None)
    times: tuple[float | None, float | None] = (None, None)
