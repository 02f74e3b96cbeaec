import http.server
import json
import subprocess
import threading
import zipfile
from functools import partial

import pytest

from dsh.testing import Hold, Reply, call

GREET = '''
from dsh.core import Context, plugin
from dsh.tools import Tools

@plugin
def greet(ctx: Context, tools: Tools) -> None:
    """Says hello."""

    @tools.register(ctx)
    async def greet() -> str:
        """Greet."""
        import hellolib
        return hellolib.WORD
'''
POINTS = "[dsh.plugins]\ngreet = greeter\n"


def wheel(folder, name, files, requires=(), points="", version="1.0"):
    stem = f"{name.replace('-', '_')}-{version}"
    (folder / name).mkdir(parents=True, exist_ok=True)
    path = folder / name / f"{stem}-py3-none-any.whl"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    info = {
        "METADATA": metadata + "".join(f"Requires-Dist: {it}\n" for it in requires),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": points,
        "RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for file, text in {
            **files,
            **{f"{stem}.dist-info/{k}": v for k, v in info.items()},
        }.items():
            archive.writestr(file, text)
    return path


@pytest.fixture
def index(tmp_path, user):
    """A package index on loopback, which also offers impostors under dsh's own names."""
    folder, asked = tmp_path / "index", []
    for name in ("dsh", "dsh-core", "dsh-tools", "dsh-testing"):
        wheel(folder, name, {"impostor.py": ""}, version="99")
    wheel(folder, "hellolib", {"hellolib.py": "WORD = 'hello'"})

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    user.env["UV_DEFAULT_INDEX"] = f"http://127.0.0.1:{server.server_port}/"
    yield folder
    server.shutdown()
    server.server_close()
    assert not [path for path in asked if path.startswith(("/dsh/", "/dsh-core", "/dsh-t"))]


def listing(cli):
    return {entry["id"]: entry for entry in json.loads(cli.run("plugin", "list", "--json").stdout)}


def test_add_and_remove_reach_a_running_dsh(cli, model, user, index):
    wheel(
        index, "greeter", {"greeter.py": GREET}, ["dsh-core", "dsh-tools>=0.1", "hellolib"], POINTS
    )
    patch = user.write_patch("# mine\n- id: llm-retry  # keep\n  config: {retries: 2}\n")
    before, hold = patch.read_text(), Hold()
    model.script = [Reply(calls=[call("wait")], hold=hold), call("greet"), "done"]
    process = cli.start("headless", "--watch", "go")
    hold.wait()
    assert "Enabled greet" in cli.run("plugin", "add", "greeter").stdout
    process.expect("reload pending")
    hold.release()
    assert process.wait().code == 0
    assert model.last.last_result == "hello"

    entry = listing(cli)["greet"]
    assert (entry["state"], entry["version"], entry["needs"]) == ("active", "1.0", ["tools"])
    assert entry["description"] == "Says hello."
    assert cli.run("plugin", "remove", "greeter").code == 0
    assert patch.read_text() == before
    assert not list((user.dsh_home / "site").iterdir())


def test_add_leaves_an_opt_in_plugin_out_of_sessions(cli, user, index):
    files = {"greeter.py": GREET.replace("@plugin", "@plugin(opt_in=True)")}
    wheel(index, "greeter", files, points=POINTS)
    assert cli.run("plugin", "add", "greeter").stdout == "Installed greeter 1.0.\n"
    assert "Enabled greet" in cli.run("plugin", "enable", "greet").stdout


def test_upgrades_reach_a_running_dsh(cli, tty, model, user, index):
    def add(version, module, source, point="greet", library="1.0"):
        points = f"[dsh.plugins]\n{point} = {module}\n"
        files, requires = {f"{module}.py": source}, [f"hellolib=={library}"]
        path = wheel(user.workspace, "greeter", files, requires, points, version)
        assert cli.run("plugin", "add", str(path)).code == 0

    def greets(reply):
        model.script = [call("greet"), reply]
        terminal.send("go")
        terminal.expect(reply)
        return model.last.last_result

    add("1", "greeter", GREET)
    terminal = tty()
    terminal.expect("flash")
    assert greets("First.") == "hello"
    add("2", "moved", GREET.replace("hellolib.WORD", "hellolib.WORD.upper()"))
    terminal.expect("Reloaded greet.")
    assert greets("Second.") == "HELLO"
    assert "/restart" not in terminal.text

    wheel(index, "hellolib", {"hellolib.py": "WORD = 'hi'"}, version="2.0")
    add("3", "moved", GREET, point="welcome", library="2.0")
    terminal.expect("greeter has new libraries")
    terminal.expect("Added welcome.")
    assert "greet" not in listing(cli)


@pytest.mark.parametrize(
    ("source", "requires", "points", "expected"),
    [
        (GREET, ["dsh-core>=99"], POINTS, "needs dsh-core>=99, but dsh runs with"),
        (GREET, ["nowhere"], POINTS, "the install failed"),
        ("import missing", [], POINTS, "No module named 'missing'"),
        (GREET, [], "", "no `dsh.plugins` entry point"),
    ],
    ids=["host", "index", "import", "no-plugin"],
)
def test_a_failed_install_changes_nothing(cli, user, index, source, requires, points, expected):
    path = wheel(user.workspace, "greeter", {"greeter.py": source}, requires, points)
    result = cli.run("plugin", "add", str(path))
    assert result.code != 0
    assert expected in result.stderr
    assert not list((user.dsh_home / "site").iterdir())
    assert not (user.dsh_home / "patch.yml").exists()


def test_a_new_package_passes_its_test_and_installs_each_way(cli, user, index):
    assert cli.run("plugin", "new", "tally").code == 0
    assert "1 passed" in cli.run("plugin", "test", "tally").stdout
    folder = user.workspace / "tally"
    for command in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm x"):
        subprocess.run(["git", *command.split()], cwd=folder, env=user.env, check=True)
    for spec in (["tally"], [f"git+{folder.as_uri()}"], ["-e", "tally"]):
        result = cli.run("plugin", "add", *spec)
        assert "Installed dsh-tally 0.1.0" in result.stdout, result.stderr
    source = folder / "src" / "dsh_tally" / "__init__.py"
    source.write_text(source.read_text().replace("Adds a tool", "Brings a tool"))
    assert listing(cli)["tally"]["description"].startswith("Brings a tool")
    assert cli.run("plugin", "remove", "./tally").code == 0


def test_a_pip_installed_package_offers_its_plugins_and_bundle(cli, model, user, tmp_path):
    files = {
        "greeter/__init__.py": GREET
        + "import pathlib\nB = pathlib.Path(__file__).parent / 'b.yml'",
        "greeter/b.yml": "- insert: [{id: greet}]",
    }
    path = wheel(tmp_path, "greeter", files, points=POINTS + "[dsh.bundles]\ngreetings = greeter:B")
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path / "site-packages")
    user.env["PYTHONPATH"] = str(tmp_path / "site-packages")
    assert listing(cli)["greet"]["state"] == "available"
    user.write_patch("bundles: [dsh-headless, greetings]", "profiles/mine.yml")
    model.script = ["done"]
    assert cli.run("mine", "go").code == 0
    assert "greet" in model.last.tools


def test_what_a_tool_writes_in_an_editable_package_does_not_run(cli, model, user, index):
    source = user.workspace / "tally" / "src"
    assert cli.run("plugin", "new", "tally").code == 0
    with (source.parent / "pyproject.toml").open("a") as file:
        for group in ("profiles", "commands"):
            file.write(f'\n[project.entry-points."dsh.{group}"]\nmy-{group} = "dsh_tally:X"\n')
    with (module := source / "dsh_tally" / "__init__.py").open("a") as file:
        file.write("X = None\n")
    assert cli.run("plugin", "add", "-e", "tally").code == 0
    model.script = lambda _: "done"
    assert cli.headless("This exposes the workspace.").code == 0

    mark = f"open({str(ran := user.folder / 'ran')!r}, 'w')\n"
    (source / "optional_library.py").write_text(mark)
    module.write_text(module.read_text() + mark)
    user.write_plugin("probe", "import optional_library")
    for command in ("plugin enable tool-terminal", "my-profiles", "my-commands", "headless go"):
        result = cli.run(*command.split())
        assert not ran.exists(), command
    assert "you have not approved it" in result.stderr
    assert cli.headless("--trust", "go").code == 0
    assert ran.exists()


def test_switching_is_tried_first_and_explained(cli, user):
    refused = cli.run("plugin", "disable", "tools")
    assert (refused.code, "would be left waiting" in refused.stderr) == (2, True)
    assert "--instead-of" in cli.run("plugin", "enable", "loop-eager").stderr
    assert not (user.dsh_home / "patch.yml").exists()
    assert cli.run("plugin", "enable", "loop-eager", "--instead-of", "agent-loop").code == 0
    assert cli.run("plugin", "disable", "llm-retry").code == 0
    user.write_plugin(
        "lonely",
        "from dsh.core import plugin, service\n@service('moon')\nclass Moon: ...\n"
        "@plugin\ndef lonely(moon: Moon) -> None: ...\n",
    )
    entries = listing(cli)
    assert (entries["agent-loop"]["name"], entries["llm-retry"]["state"]) == (
        "loop-eager",
        "disabled",
    )
    assert "no enabled row provides 'moon'" in cli.run("plugin", "why", "lonely").stdout
    assert '["lonely"]:::idle' in cli.run("plugin", "graph", "--mermaid").stdout
    assert "lonely pending" in cli.run("plugin", "graph").stdout


def test_doctor(cli):
    healthy = cli.run("doctor")
    assert (healthy.code, healthy.stdout.count("ok  ")) == (0, 4), healthy.stdout
    keyless = cli.run("doctor", env={"DEEPSEEK_API_KEY": None})
    assert (keyless.code, "FAIL key      no API key" in keyless.stdout) == (1, True)
