"""Each backend, against files and sockets that the test made."""

import os
import shlex
import socket
import sys

import pytest

from dsh.sandbox import Policy
from dsh.sandbox_local._backend import Backend
from dsh.sandbox_local._backends import probe
from dsh.sandbox_local._seatbelt import Seatbelt
from dsh.subprocess import Command, Size, Subprocess
from dsh.workplace import working_in

UV_BUILD = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'


def python(code):
    return f"{sys.executable} -I -S -c {shlex.quote(code)}"


async def test_writes_stay_inside(start, sh, user, harness, backend):
    (outside := user.home / "file").write_text("kept")
    await start()
    for attempt in (
        "echo x > ~/file",
        "echo x > ../new",
        "ln -s ~ link && echo x > link/file",
        "ln ~/file hard && echo x > hard",
        "mv ~/file .",
        "rm ~/file",
        python(f"import os; os.truncate('{outside}', 0)"),
        "echo x > $DSH_HOME/patch.yml",
        "echo x > $TMPDIR/../other",
    ):
        assert "[exit code" in await sh(attempt), attempt
    assert outside.read_text() == "kept"
    assert "sandbox_permissions" in await sh("touch ~/new")
    fine = "mkdir a b; echo 1 > a/f; mv a/f b; cp b/f $TMPDIR; cat $TMPDIR/f ~/file > /dev/stdout"
    assert await sh(fine) == "1\nkept"
    (logged,) = harness.events("sandbox/mode")
    assert backend.startswith(logged["data"]["backend"])


async def test_attributes_outside_stay_as_they_are(start, sh, user):
    before = (outside := user.write(user.home / "file", "kept")).stat()
    (user.workspace / "link").symlink_to(outside)
    await start()
    for attempt in (
        "chmod 777 ~/file",
        "chmod -R 777 ..",
        "chmod 777 link",
        "cd ~ && chmod 777 file",
        "chmod 777 /dev/fd/3 3< ~/file",
        "chown $(id -u) ~/file",
        "touch -d 2001-01-01 link",
        python("import os; os.fchmod(os.open('link', os.O_RDONLY), 0)"),
        python("import os; os.utime(os.open('link', os.O_RDONLY), (1, 1))"),
        python("import os; os.setxattr('link', 'user.a', b'1')"),
    ):
        assert "sandbox_permissions" in await sh(attempt), attempt
    assert outside.stat().st_ctime_ns == before.st_ctime_ns


async def test_attributes_inside_can_change(start, sh, user):
    (user.workspace / "link").symlink_to(user.home)
    await start()
    script = """set -e; mkdir d; echo > d/f; chmod 751 d/f; touch -d @1000.5 d/f; touch /dev/null
        chown -h $(id -u) link d/f; touch -h -d @7 link; cp -a d link $TMPDIR
        tar cf a.tar d link; mkdir x; tar xpf a.tar -C x; (cd d; chmod g+w ../d/f)
        stat -c '%a %Y' d/f $TMPDIR/d/f x/d/f x/link; chmod 1 none 2>&1 | grep -c 'No such'"""
    assert await sh(script) == "771 1000\n751 1000\n751 1000\n777 7\n1"
    assert (user.workspace / "d/f").stat().st_mtime == 1000.5


async def test_read_only(start, sh, user, harness):
    await start()
    await harness.new_agent(permission="read-only")
    assert "[exit code" in await sh("touch f")
    assert await sh("cat <<< ok > $TMPDIR/f; cat $TMPDIR/f") == "ok"
    assert not os.listdir(user.workspace)


async def test_stores_are_hidden_from_every_tool(start, sh, user, harness):
    secrets = [user.home / ".ssh/id", user.home / ".netrc", user.dsh_home / "credentials.yml"]
    secrets.append(user.home / ".config/chromium/Default/Local Storage/leveldb/1.log")
    for path in secrets:
        user.write(path, "MADE_UP: hunter2\n")
    user.write(user.dsh_home / "skills/a", "open")
    await start()
    await sh("true")
    secrets += [user.write(user.home / ".aws/credentials", "hunter2"), *user.logs]
    user.write(user.home / "later", "-too")
    for number, path in enumerate(secrets):
        (user.workspace / f"link{number}").symlink_to(path)
        assert "[exit code" in await sh(f"cat link{number}")
        assert "needs approval" in (await harness.call("read", file_path=f"link{number}")).text
    assert (await harness.call("grep", pattern="hunter2", path="~")).text == "No matches."
    assert await sh("cat $DSH_HOME/skills/a ~/later") == "open-too"


async def test_npm_gets_its_settings_but_no_login(start, sh, user, harness):
    kept = "fund=false\r\n//b.invalid/:_authToken=${TOKEN}\r\n"
    logins = "//a.invalid/:_authToken = hunter2\r\n;_auth=hunter2\nregistry=http://u:hunter2@a/"
    user.write(user.home / ".npmrc", (kept + logins).encode())
    await start()
    assert "[exit code" in await sh("cat ~/.npmrc")
    assert (await harness.call("read", file_path="~/.npmrc")).is_error
    assert await sh("cat $npm_config_userconfig") == f"{kept}\n\nregistry=http://a/"
    await start(readable=["~/.npmrc"])
    assert "hunter2" in await sh("cat ${npm_config_userconfig:-~/.npmrc}")


async def test_the_harness_is_out_of_reach_by_proc(start, sh, harness):
    await start()
    own = f"/proc/{os.getpid()}"
    script = f"for f in {own}/environ {own}/task/*/{{environ,maps}}; do head -c9 $f; done 2>&-; :"
    assert await sh(script) == "(no output)"
    assert "[exit code" in await sh(f"kill -0 {os.getpid()}")
    assert (await harness.call("read", file_path="/proc/self/environ")).is_error
    assert (await harness.call("grep", pattern=".", path=f"{own}/environ")).is_error


async def test_sockets_outside_are_out_of_reach(start, sh, user, monkeypatch):
    monkeypatch.chdir(user.home)
    await start()
    short = f"/tmp/dsh-test-{os.urandom(4).hex()}"
    for address in (short, f"\0{short}"):
        with socket.create_server(address, family=socket.AF_UNIX):
            connect = python(f"from socket import *; socket(AF_UNIX).connect({address!r})")
            assert "Error" in await sh(connect)
            with socket.socket(socket.AF_UNIX) as unconfined:
                unconfined.connect(address)
    os.unlink(short)


@pytest.mark.parametrize("network", [True, False])
async def test_one_setting_closes_the_network(start, sh, network):
    await start(network=network)
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        udp.setblocking(False)
        await sh(f"echo x > /dev/udp/127.0.0.1/{udp.getsockname()[1]}")
        said = await sh(f"echo x > /dev/tcp/127.0.0.1/{tcp.getsockname()[1]}")
        assert (said == "(no output)") == network
        try:
            arrived = udp.recv(9)
        except BlockingIOError:
            arrived = b""
    assert bool(arrived) == network


async def test_ordinary_work_needs_no_approval(start, sh, user, git, harness):
    await start()
    pool = "import multiprocessing as m, os; os.openpty(); print(m.get_context('fork').Pool(1).apply(abs, [-1]))"  # noqa: E501
    assert await sh(python(pool)) == "1"
    assert await sh("mkdir -p $UV_CACHE_DIR $npm_config_cache $XDG_CACHE_HOME/x") == "(no output)"
    assert os.listdir(user.home / ".cache") == ["dsh"]
    git("worktree", "add", tree := user.folder / "tree")
    (inner := user.workspace / "inner").mkdir()
    for folder in (user.workspace, tree, inner):
        await harness.new_agent(folder)
        assert await sh("echo $$ > f; git add f; git commit -qm Mine") == "(no output)"
        assert git("log", "-1", "--format=%s", cwd=folder) == "Mine"
    assert not harness.events("approval/asked")


async def test_a_forged_git_file_opens_no_other_repository(start, sh, user, git, harness):
    git("worktree", "add", user.folder / "tree")
    await start()
    for number, target in enumerate([".git", ".git/worktrees/tree"]):
        forged = user.write(user.folder / f"w{number}/.git", f"gitdir: {user.workspace}/{target}")
        await harness.new_agent(forged.parent)
        assert "[exit code" in await sh(f"touch {user.workspace}/.git/new")


async def test_a_workspace_that_holds_the_home(start, sh, user, harness, backend):
    await start()
    await harness.new_agent(user.folder)
    said = await sh("touch ok; touch $DSH_HOME/new; mv home moved")
    if backend == "bubblewrap":
        assert (user.folder / "ok").exists()
    else:
        assert "needs approval" in said
        assert "inside the workspace" in said
    assert (await harness.call("write", file_path="home/.dsh/new", content="")).is_error
    assert user.dsh_home.exists()
    assert not (user.dsh_home / "new").exists()


async def test_ctrl_c_on_a_terminal_reaches_only_the_program(start, harness):
    await start()
    script = "trap 'echo caught; exit 5' INT; echo up >/dev/tty; while :; do sleep 0.05; done"
    with working_in(harness.agent.workplace):
        command = Command(["bash", "-c", script], pty=Size(80, 24))
        process = await harness.get(Subprocess).spawn(command)
    async with process:
        assert await process.stdout.readline() == b"up\r\n"
        await process.write(b"\x03")
        assert b"caught" in await process.stdout.read()
        assert (await process.wait()).code == 5


def test_the_probe_rejects_a_backend_that_confines_nothing():
    class Open(Backend):
        def start(self, policy, argv, spawn):
            return spawn(argv)

    assert probe(Open()) == "it let a forbidden write through"


def test_seatbelt_gets_paths_as_parameters_and_hides_last():
    odd = '/w") (allow default'
    policy = Policy("s", odd, "/t", (odd,), ("/h",), (), (), False, {})
    _, _, profile, *rest = Seatbelt().start(policy, ["true"], list)
    assert odd not in profile
    assert (rest[0], rest[-3].partition("=")[2], rest[-2:]) == (f"-DP0={odd}", "/h", ["--", "true"])
    assert profile.splitlines()[-1].startswith("(deny file-read-data file-write*")
    assert "(deny network-outbound (remote ip))" in profile


@pytest.mark.counterpart
async def test_real_build_tools_work_and_leave_the_users_caches_alone(start, sh, user):
    user.write("m.c", 'int main() { __builtin_puts("compiled"); }')
    user.write("dep/package.json", '{"name": "dep", "version": "1.0.0"}')
    user.write("lib/pyproject.toml", '[project]\nname = "lib"\nversion = "1"\n' + UV_BUILD)
    user.write("lib/src/lib/__init__.py", "print('installed')")
    user.write("test_it.py", "def test_it(tmp_path): (tmp_path / 'f').touch()")
    await start(network=False)
    for command, expected in {
        "cc m.c && ./a.out": "compiled",
        "npm pack ./dep && npm install --offline --no-audit ./dep-1.0.0.tgz": "added 1 package",
        f"uv venv -p {sys.executable} && uv pip install --offline ./lib": "+ lib==1",
        ".venv/bin/python -c 'import lib'": "installed",
        f"{sys.executable} -m pytest -q test_it.py": "1 passed",
    }.items():
        assert expected in await sh(command)
    assert sorted(os.listdir(user.home)) == [".cache", ".dsh"]
    assert os.listdir(user.home / ".cache") == ["dsh"]
