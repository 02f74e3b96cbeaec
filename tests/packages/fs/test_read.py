import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dsh.tool_fs import _reading


async def read(harness, **arguments):
    return (await harness.call("read", file_path="f", **arguments)).text


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        ("a\n中\n".encode(), None),
        ("a\r\n中\r\n".encode("utf-8-sig"), None),
        ("a\r中".encode(), None),
        ("a\r\n中".encode("utf-16"), "utf-16"),
        ("\ufeffa\n中".encode("utf-16-be"), "utf-16-be"),
        ("a\n中".encode("gbk"), "GBK"),
    ],
)
async def test_a_file_reads_the_same_however_it_was_saved(harness, user, data, encoding):
    user.write("f", data)
    assert await read(harness, encoding=encoding) == "1: a\n2: 中"


async def test_what_is_not_utf8_names_the_remedy(harness, user):
    for data, encoding, expected in [
        (b"5 \xb5m", None, "1: 5 \\xb5m\n[Bytes that do not decode"),
        (b"\x89PNG\0\0", None, "is a binary file"),
        ("a".encode("utf-16"), None, 'Pass encoding="utf-16"'),
        ("ab".encode("utf-16-le"), "utf-16", "byte order"),
        (b"a", "base64", "not a text encoding"),
        (b"", None, "empty"),
    ]:
        user.write("f", data)
        assert expected in await read(harness, encoding=encoding)


async def test_pages_and_limits(harness, user):
    user.write("f", "".join(f"l{n}\n" for n in range(1, 3001)))
    page = await read(harness, offset="5", limit="2")
    assert page == "5: l5\n6: l6\n[Lines 5-6 of 3000. Go on with offset=7.]"
    assert (await read(harness, limit=9999)).endswith("offset=2001.]")
    assert await read(harness, offset=3000) == "3000: l3000"
    assert "only 3000 lines" in await read(harness, offset=3001)
    user.write("f", "中" * 3_000_000 + "\nnext")
    assert await read(harness) == f"1: {'中' * 2000}… [cut at 2000 characters]\n2: next"
    user.write("f", ("中" * 100 + "\n") * 1000)
    rows, _, note = (await read(harness)).rpartition("\n")
    assert 50_800 < len(rows.encode()) <= 51_200
    assert f"offset={len(rows.splitlines()) + 1}." in note


async def test_a_missing_file_suggests_its_neighbour(harness, user):
    user.write("settings.py", "")
    assert "'settings.py'" in (await harness.call("read", file_path="setings.py")).text


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    lines=st.lists(st.text("aé中 ", max_size=9), min_size=1, max_size=12),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-16", "gb18030"]),
    first=st.integers(0, 11),
    count=st.integers(1, 13),
)
async def test_pages_do_not_depend_on_where_chunks_end(
    harness, user, monkeypatch, lines, ending, encoding, first, count
):
    monkeypatch.setattr(_reading, "_CHUNK", 7)
    user.write("f", "".join(it + ending for it in ["", *lines]).encode(encoding))
    first %= len(lines)
    page = await read(harness, offset=first + 2, limit=count, encoding=encoding)
    rows = [f"{n}: {it}" for n, it in enumerate(lines, 2)][first : first + count]
    assert page.partition("\n[Lines")[0] == "\n".join(rows)
    assert ("[Lines" in page) == (first + count < len(lines))
