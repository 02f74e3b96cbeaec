"""What every provider of `subprocess` must do."""

import asyncio
from pathlib import Path

import pytest

from dsh.core import DshError
from dsh.subprocess import Command, Size, SpawnError
from dsh.testing import eventually


def bash(script, **options):
    return Command(["bash", "-c", script], **options)


def gone(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(") ")[2][0] in "ZX"
    except OSError:
        return True


async def read_until(reader, wanted):
    seen = b""
    while wanted not in seen:
        seen += (data := await asyncio.wait_for(reader.read(4096), 60))
        assert data, seen
    return seen


async def test_gives_both_streams_and_the_code(world):
    script = "echo out; echo err >&2; exit 3"
    with world.approved():
        assert await world.subprocess.run(bash(script)) == (3, b"out\n", b"err\n")
        merged = await world.subprocess.run(bash(script, merge_stderr=True))
    assert merged == (3, b"out\nerr\n", b"")


async def test_arguments_folder_and_environment_arrive_as_given(world):
    (world.root / "a b").mkdir()
    odd = "$HOME `x` 'q' \"d\" \n 中"
    argv = ["bash", "-c", 'printf "%s|%s|%s" "$1" "$X" "$PWD"', "-", odd]
    with world.approved():
        done = await world.subprocess.run(Command(argv, "a b", {"X": odd}))
        assert done.stdout.decode() == f"{odd}|{odd}|{world.fs.workspace}/a b"


async def test_the_api_key_does_not_arrive(world, user):
    with world.approved():
        done = await world.subprocess.run(Command(["env"]))
    assert b"PATH=" in done.stdout
    assert user.env["DEEPSEEK_API_KEY"].encode() not in done.stdout


async def test_input_is_empty_unless_asked_for_and_may_be_large(world):
    data = bytes(range(256)) * 20_000
    with world.approved():
        assert (await world.subprocess.run(Command(["cat"]))).stdout == b""
        assert (await world.subprocess.run(Command(["cat"]), data)).stdout == data
        assert (await world.subprocess.run(Command(["true"]), data)).code == 0


async def test_holds_a_dialogue(world):
    with world.approved():
        process = await world.subprocess.spawn(Command(["cat"], stdin=True))
    async with process:
        await process.write(b"one\ntwo")
        assert await process.stdout.readline() == b"one\n"
        assert await process.stdout.readexactly(3) == b"two"
        await process.close_stdin()
        assert (await process.wait()).code == 0
        with pytest.raises(BrokenPipeError):
            await process.write(b"late")


async def test_signals_reach_it(world):
    script = "trap 'echo caught; exit 7' INT; echo up; while :; do sleep 0.05; done"
    with world.approved():
        process = await world.subprocess.spawn(bash(script))
    await process.stdout.readline()
    await process.signal("INT")
    assert (await process.stdout.read(), (await process.wait()).code) == (b"caught\n", 7)


async def test_kill_ends_the_family_even_if_it_ignores_term(world):
    script = "trap '' TERM; sleep 600 & echo $!; echo $$; wait"
    with world.bound("danger-full-access"):
        process = await world.subprocess.spawn(bash(script))
    pids = [await process.stdout.readline() for _ in range(2)]
    assert (await process.kill(0.05)).code == -9
    await eventually(lambda: all(map(gone, pids)))
    assert await process.stdout.read() == b""
    assert (await process.kill()).code == -9


async def test_what_it_leaves_behind_neither_holds_it_up_nor_lives_on(world):
    with world.bound("danger-full-access"):
        done = await world.subprocess.run(bash("sleep 600 & echo $!"))
    assert done.code == 0
    await eventually(lambda: gone(done.stdout))


async def test_a_terminal_has_a_size_and_a_foreground(world):
    script = "stty size </dev/tty; read -r line; stty size; echo got-$line; exec sleep 600"
    with world.approved():
        process = await world.subprocess.spawn(bash(script, pty=Size(100, 30)))
    async with process:
        await read_until(process.stdout, b"30 100")
        await process.resize(Size(90, 20))
        await process.write(b"hi\n")
        assert b"20 90" in await read_until(process.stdout, b"got-hi")
        await process.write(b"\x03")
        assert (await process.wait()).code in (-2, 130)


async def test_says_why_it_cannot_start(world):
    with world.approved():
        with pytest.raises(SpawnError, match="no-such-program"):
            await world.subprocess.spawn(Command(["no-such-program"]))
        with pytest.raises(SpawnError, match="no-such-folder"):
            await world.subprocess.spawn(Command(["true"], "no-such-folder"))
    with pytest.raises(DshError, match="outside a tool call"):
        await world.subprocess.spawn(Command(["true"]))


async def test_tmpdir_is_one_folder_for_file_tools_and_every_command(world):
    with world.bound():
        await world.fs.write("$TMPDIR/note", b"1")
    for place in (world.approved(), world.bound("danger-full-access")):
        with place:
            done = await world.subprocess.run(
                Command(["sh", "-c", "cat note $TMPDIR/note"], "${TMPDIR}")
            )
        assert done.stdout == b"11"
    assert not list(world.root.iterdir())
