import json
import tomllib
from pathlib import Path
from types import SimpleNamespace

from dsh.plugin_cli._environment import own_sources

ROOT = Path(__file__).parents[3]


def test_an_install_from_wheels_takes_each_optional_member_by_path(tmp_path):
    (wheel := tmp_path / "extras" / "dsh_ssh-0.1.0-py3-none-any.whl").parent.mkdir()
    wheel.touch()
    came_from = json.dumps({"url": (tmp_path / "dsh_core-0.1.0-py3-none-any.whl").as_uri()})
    sources = own_sources({"dsh-core": SimpleNamespace(read_text=lambda _: came_from)})

    def project(path):
        return tomllib.loads(path.read_text())["project"]

    standard = {it.split()[0] for it in project(ROOT / "pyproject.toml")["dependencies"]}
    members = {project(it)["name"] for it in ROOT.glob("packages/*/*/pyproject.toml")}
    assert sources.keys() == members - standard
    assert sources["dsh-ssh"] == f"dsh-ssh @ {wheel.as_uri()}"
    assert all(" @ file://" in source for source in sources.values())
