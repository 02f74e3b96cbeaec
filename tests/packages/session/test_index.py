import asyncio
from contextlib import closing

import pytest

from dsh.core import ConfigError
from dsh.history import UserSaid, title_of
from dsh.llm import Text, UserMessage
from dsh.session import Sessions
from dsh.session_index import SessionIndex
from dsh.testing import Hold, Reply, call, eventually

TITLES = [{"id": "session-title-llm", "disabled": False}]


@pytest.fixture
async def index(harness):
    await harness.start()
    return harness.get(SessionIndex)


@pytest.fixture
def write(harness, index):
    def run(*texts, cwd="/w"):
        with closing(harness.get(Sessions).create(cwd)) as session:
            for text in texts:
                session.append(UserSaid(UserMessage((Text(text),))))
            return session.id

    return run


async def found(index, query, cwd=None):
    return {hit.session.id for hit in await index.search(query, cwd)}


async def test_words_prefixes_phrases_and_chinese(index, write):
    english = write("Fix the failing parser in café_menu.py")
    chinese = write("修复数据库连接bug，然后测试")
    cases = {
        "PARS fix": {english},
        '"failing parser"': {english},
        '"parser failing"': set(),
        "cafe_menu.py": {english},
        "数据": {chinese},
        "库": {chinese},
        "连接bug 测试": {chinese},
        "bug": {chinese},
        "据数": set(),
        'fix OR 库 NOT (a* "': set(),
        "text:fix -^": set(),
    }
    assert {query: await found(index, query) for query in cases} == cases
    (hit,) = await index.search("数据库")
    assert hit.matches[0].snippet == "修复数据库连接bug，然后测试"
    with pytest.raises(ConfigError, match="no letters"):
        await index.search("* ?")


async def test_it_follows_a_live_session(index, harness, model):
    model.script = [call("bash", command="true\nzebra() { echo 斑马$((6*7)); }; zebra"), "a", "yak"]
    await harness.run("  first\n question ")
    assert [(await index.search(it))[0].count for it in ("zebra", "斑马42")] == [1, 1]
    await harness.run("second")
    assert [(await index.search(it))[0].matches[0].step for it in ("zebra", "yak")] == [1, 3]
    (summary,) = await index.list()
    assert (summary.title, summary.turns, summary.steps) == ("first question", 2, 3)
    index.rename(summary.id, "Gnu")
    assert (await index.search("gnu"))[0].session.title == "Gnu"
    assert model.asides == []


async def test_it_is_only_a_cache(index, write, user):
    kept, removed = write("apple", cwd="/a"), write("apple", cwd="/b")
    assert await found(index, "apple", "/a") == {kept}
    assert await found(index, "apple") == {kept, removed}
    next(log for log in user.logs if log.stem == removed).unlink()
    assert await found(index, "apple") == {kept}
    log = next(log for log in user.logs if log.stem == kept)
    log.write_bytes(log.read_bytes().replace(b"apple", b"melon"))
    assert (await found(index, "apple"), await found(index, "melon")) == (set(), {kept})
    (cache,) = (user.dsh_home / "cache").glob("sessions-*")
    cache.write_bytes(b"not a database" * 1000)
    assert await found(index, "melon") == {kept}
    assert await index.rebuild() == len(user.logs)
    assert await found(index, "melon") == {kept}


async def test_many_may_ask_at_once_from_the_start(index, write):
    ids = {write("apple") for _ in range(5)}
    assert await asyncio.gather(*(found(index, "apple") for _ in range(6))) == [ids] * 6


async def test_no_word_of_a_deleted_session_stays(index, write, harness, user):
    write("apple")
    secret = write("xylophone")
    assert await found(index, "xylophone") == {secret}
    await harness.get(Sessions).delete(secret)
    assert not [it for it in user.dsh_home.glob("cache/*") if b"xylophone" in it.read_bytes()]


async def test_a_models_title_is_opt_in(harness, model):
    await harness.start(patch=TITLES)
    model.script = ["one", "two"]
    await harness.run("task")
    await eventually(lambda: title_of(harness.agent.session) == "A scripted aside")
    await harness.run("more")
    assert len(model.asides) == 1


def test_a_stalled_title_delays_neither_turn_nor_exit(cli, model, user):
    user.write_patch(TITLES)
    stalled = Hold()
    model.aside_script = [Reply("never", hold=stalled)]
    model.script = [Reply("done", hold=(answer := Hold()))]
    running = cli.start("headless", "task")
    stalled.wait()
    answer.release()
    assert running.wait()[:2] == (0, "done\n")
