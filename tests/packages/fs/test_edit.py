import os
import subprocess

import pytest


async def edit(harness, user, data, old, new, **options):
    file = user.write("f", data)
    await harness.call("read", file_path="f", encoding=options.get("encoding"))
    result = await harness.call("edit", file_path="f", old_string=old, new_string=new, **options)
    return result, file.read_bytes()


@pytest.mark.parametrize(
    ("mark", "codec", "named", "ending"),
    [
        ("", "utf-8", None, "\n"),
        ("\ufeff", "utf-8", None, "\r\n"),
        ("", "utf-8", "utf-8-sig", "\r"),
        ("\ufeff", "utf-16-be", "utf-16", "\r\n"),
        ("\ufeff", "utf-16-le", "utf-16-le", "\n"),
        ("", "gbk", "gbk", "\r\n"),
    ],
)
async def test_changes_keep_how_the_file_was_saved(harness, user, mark, codec, named, ending):
    def saved(text):
        return (mark + text.replace("\n", ending)).encode(codec)

    _, after = await edit(harness, user, saved("甲\nb\nc"), "甲\nb", "乙\n\nb", encoding=named)
    assert after == saved("乙\n\nb\nc")
    await harness.call("write", file_path="f", content="丙\nz\n", encoding=named)
    assert (user.workspace / "f").read_bytes() == saved("丙\nz\n")


async def test_bytes_outside_the_edit_stay(harness, user):
    for data, old, new, options, expected in [
        (b"\xb5 a\n\xff", "a", "b", {}, b"\xb5 b\n\xff"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "a\nb\nx\nc", {}, b"a\r\nb\nx\r\nc\r\n"),
        (b"a\r\na\n", "a", "1\n2", {"replace_all": True}, b"1\r\n2\r\n1\n2\n"),
        (b"\x87\x90 a", "a", "b", {"encoding": "cp932"}, b"\x87\x90 b"),  # not a round trip
        (b"a.b", ".", r"\1\g<0>", {}, rb"a\1\g<0>b"),
    ]:
        assert (await edit(harness, user, data, old, new, **options))[1] == expected


async def test_a_failed_edit_says_why_and_changes_nothing(harness, user):
    code = b"def f():\n\treturn 'x'  \n\nprint(f())\nprint(f())\n"
    for data, old, new, hint in [
        (code, "def f():\n    return 'x'", "", "Line 2 is indented with '\\t', not '    '"),
        (code, "\treturn 'x'\n\nprint", "", "trailing whitespace"),
        (code, "return ‘x’", "", "where you gave '\\u2018'"),
        (code, "1: def f():", "", "line numbers"),
        (code, "zzzzzz", "", "Nothing in the file is close"),
        (code, "print(f())", "", "2 times in f (lines 4, 5)"),
        (b"aaa", "aa", "b", "2 times"),
        (b"\xb5m", "\\xb5m", "um", "`encoding`"),
        (b"\xb5m", "m", "é", "would mix encodings"),
        (code, "", "x", "is empty"),
    ]:
        result, after = await edit(harness, user, data, old, new)
        assert (result.is_error, after) == (True, data)
        assert hint in result.text
    result, _ = await edit(harness, user, b"a", "a", "中", encoding="cp1252")
    assert "cannot be written in cp1252" in result.text


async def test_the_diff_applies(harness, user):
    before = "".join(f"line {n}\n" for n in range(9000)).encode() + b"last"
    for old, new in [("line 5000\n", "a\nb\n"), ("last", "end\n"), ("line 0\n", "")]:
        result, after = await edit(harness, user, before, old, new)
        file = user.write("f", before)
        subprocess.run(["git", "apply"], input=result.meta["diff"].encode(), check=True)
        assert file.read_bytes() == after


async def test_read_before_write_survives_resume(harness, user, model):
    model.script = ["Hello."]
    await harness.run("Hello.")
    file = user.write("f", "one")

    async def change():
        return await harness.call("write", file_path="f", content="mine")

    assert "have not read it" in (await change()).text
    await harness.call("read", file_path=str(file))
    await harness.resume()
    os.utime(file, (1, 1))
    assert not (await change()).is_error
    assert not (await change()).is_error
    stamp = file.stat().st_mtime_ns
    file.write_text("user")
    os.utime(file, ns=(stamp, stamp))
    assert "changed since you read it" in (await change()).text
    await harness.new_agent()
    assert "have not read it" in (await change()).text
    assert file.read_text() == "user"


async def test_str_replace_editor(harness, user):
    await harness.start("tool-str-replace-editor")
    file = user.write("d/f", b"a\r\nb")

    async def run(command, path="d/f", **arguments):
        result = await harness.call("str_replace_editor", command=command, path=path, **arguments)
        return result.text

    assert "have not read" in await run("insert", insert_line=0, new_str="x")
    assert await run("view", view_range=[2, -1]) == "2: b"
    await run("insert", insert_line=2, new_str="end")
    await run("insert", insert_line=0, new_str="top\n")
    await run("str_replace", old_str="a\n")
    assert file.read_bytes() == b"top\r\nb\r\nend"
    assert "from 0 to 3" in await run("insert", insert_line=4, new_str="x")
    assert "view_range is" in await run("view", view_range=[3, 1])
    assert "needs file_text" in await run("create", "g")
    await run("create", "g", file_text="")
    assert await run("view", ".") == "d/\nd/f\ng"
