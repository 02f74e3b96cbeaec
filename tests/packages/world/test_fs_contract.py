"""What every provider of `fs` must do."""

import os

import pytest

from dsh.core import DshError
from dsh.fs import Denied, FileError


async def test_writes_and_reads_back(world):
    data = bytes(range(256)) * 1000
    with world.bound():
        await world.fs.write("new/折 叠/'a'.bin", data)
        assert await world.fs.read("new/折 叠/'a'.bin") == data
        assert await world.fs.read("new/折 叠/'a'.bin", 100_000, 70_000) == data[100_000:170_000]
        assert await world.fs.read("new/折 叠/'a'.bin", len(data), 10) == b""
    assert os.listdir(world.root / "new/折 叠") == ["'a'.bin"]


async def test_text_is_utf8_unless_named(world):
    with world.bound():
        await world.fs.write_text("a", "中文", "gbk")
        assert await world.fs.read_text("a", "gbk") == "中文"
        assert await world.fs.read_text("a") == r"\xd6\xd0\xce\xc4"


async def test_stat_list_and_remove(world):
    (world.root / "d").mkdir()
    (world.root / "f").write_text("abc")
    (world.root / "l").symlink_to("f")
    with world.bound():
        assert await world.fs.list(".") == {"d": "folder", "f": "file", "l": "link"}
        assert (await world.fs.stat("l"))[:2] == ("file", 3)
        assert (await world.fs.stat("d")).kind == "folder"
        await world.fs.remove("f")
        assert [await world.fs.stat(it) for it in ("f", "l", "no/such")] == [None] * 3


async def test_resolves_links_and_paths_that_do_not_exist(world):
    (world.root / "a/b").mkdir(parents=True)
    (world.root / "link").symlink_to("a/b")
    with world.bound():
        assert await world.fs.resolve("link/../x/y") == f"{world.fs.workspace}/a/x/y"
        assert await world.fs.resolve(".") == world.fs.workspace


async def test_a_write_keeps_mode_and_links(world):
    (script := world.root / "script").write_text("a long old text")
    script.chmod(0o751)
    (world.root / "soft").symlink_to("script")
    with world.bound():
        await world.fs.write("soft", b"one")
        assert (script.read_text(), script.stat().st_mode & 0o777) == ("one", 0o751)
        assert (world.root / "soft").is_symlink()
        os.link(script, world.root / "hard")
        await world.fs.write("hard", b"2")
    assert script.read_text() == "2"


async def test_failures_are_file_errors(world):
    (world.root / "d").mkdir()
    (world.root / "f").touch()
    os.mkfifo(world.root / "pipe")
    with world.bound():
        for path, cause in [("gone", "does not exist"), ("d", "folder"), ("pipe", "pipe")]:
            with pytest.raises(FileError, match=f"cannot read {path}: .*{cause}"):
                await world.fs.read(path)
        for path in ("d", "f/inner", "pipe"):
            with pytest.raises(FileError, match="cannot write"):
                await world.fs.write(path, b"x")


async def test_writes_stay_in_the_workspace_however_they_are_spelt(world):
    (outside := world.root.with_name(f"{world.root.name}-beside")).mkdir()
    (world.root / "out").symlink_to(outside)
    (world.root / "dangling").symlink_to(outside / "new")
    with world.bound():
        for path in (f"../{outside.name}/new", f"{outside}/new", "out/a/new", "dangling"):
            with pytest.raises(Denied, match="danger-full-access"):
                await world.fs.write(path, b"x")
    assert not os.listdir(outside)
    with world.bound("danger-full-access"):
        await world.fs.write("dangling", b"x")
    assert os.listdir(outside) == ["new"]


async def test_changes_nothing_when_read_only_or_unbound(world):
    (world.root / "f").write_text("kept")
    for change in (lambda: world.fs.write("f", b""), lambda: world.fs.remove("f")):
        with world.bound("read-only"), pytest.raises(Denied, match='"workspace-write"'):
            await change()
        with pytest.raises(DshError, match="outside a tool call"):
            await change()
    assert (world.root / "f").read_text() == "kept"


async def test_adopts_a_file_of_the_harness(world, tmp_path):
    (file := tmp_path / "spilled.txt").write_text("whole")
    with world.bound():
        assert await world.fs.read(await world.fs.adopt(file)) == b"whole"
