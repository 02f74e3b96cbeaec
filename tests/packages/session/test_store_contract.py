"""What every session store must do. A new provider adds its row to PROVIDERS."""

from contextlib import closing

import pytest

from dsh.core import DshError, Row
from dsh.session import Header, SessionStore

PROVIDERS = ["session-persistence-jsonl"]


@pytest.fixture(params=PROVIDERS)
async def store(request, harness):
    await harness.start(Row(PROVIDERS[0], request.param), agent=False)
    return harness.get(SessionStore)


def create(store, session_id, cwd="/project"):
    journal = store.create(Header(1, session_id, 0, cwd))
    journal.append(b"header\n")
    return closing(journal)


async def test_lines_come_back_as_they_were_written(store):
    lines = [b"header\n", "é \u2028\r\n".encode(), b"x" * 2**20 + b"\n"]
    with create(store, "a") as journal:
        for line in lines[1:]:
            journal.append(line)
        await journal.sync()
        assert journal.line(1) == lines[1]
    with closing(store.open("a", write=True)) as journal:
        assert list(journal.scan()) == lines
        journal.append(b"more\n")
        assert (journal.line(3), list(journal.scan())) == (b"more\n", [])
    assert store.header_line("a") == b"header\n"


def test_a_reader_follows_a_writer(store):
    with create(store, "a") as writer, closing(store.open("a", write=False)) as reader:
        assert list(reader.scan()) == [b"header\n"]
        writer.append(b"new\n")
        assert list(reader.scan()) == [b"new\n"]


def test_there_is_one_writer_at_a_time(store):
    with create(store, "a"):
        for intrude in (lambda: store.open("a", write=True), lambda: store.delete("a")):
            with pytest.raises(DshError, match="in use"):
                intrude()
    with pytest.raises(DshError):
        create(store, "a")
    store.delete("a")
    assert not store.list()


def test_sessions_are_listed_by_workspace(store):
    for session_id, cwd in ("a", "/one/project"), ("b", "/two/project"), ("c", "/one/project"):
        with create(store, session_id, cwd):
            pass
    assert {it.id for it in store.list("/one/project")} == {"a", "c"}
    times = [it.modified for it in store.list()]
    assert (len(times), times) == (3, sorted(times, reverse=True))


@pytest.mark.parametrize("session_id", ["missing", "*", "../a", ""])
def test_an_unknown_id_is_explained(store, session_id):
    with create(store, "a"), pytest.raises(DshError, match="there is no session"):
        store.open(session_id, write=False)
