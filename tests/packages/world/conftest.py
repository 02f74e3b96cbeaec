"""The worlds that the contract suites run in.

To add one, write a fixture that returns a `Setting`, and list its name in WORLDS. Its machine
must be this one, as with a loopback server, so that tests can look at the result directly.
"""

from pathlib import Path
from typing import NamedTuple

import pytest

from dsh.fs import FileSystem
from dsh.sandbox import sandbox_gap
from dsh.subprocess import Subprocess
from dsh.workplace import working_in

from .remotes import e2b_world, ssh_world  # noqa: F401

WORLDS = [
    "local_world",
    "e2b_world",
    pytest.param("ssh_world", marks=pytest.mark.counterpart),
]


class Setting(NamedTuple):
    patch: list  # mounts the providers
    root: Path  # where the world's workspace really is


class World:
    def __init__(self, harness, root):
        self.harness = harness
        self.root = root
        self.fs = harness.get(FileSystem)
        self.subprocess = harness.get(Subprocess)

    def bound(self, permission="workspace-write"):
        return working_in(self.harness.agent.workplace._replace(permission=permission))

    def approved(self):
        """As a command runs there: confined, or else with the user's leave."""
        gap = sandbox_gap(self.harness.ctx, self.subprocess.world, self.harness.agent.workplace)
        return self.bound("danger-full-access" if gap else "workspace-write")


@pytest.fixture
def local_world(user):
    return Setting([], user.workspace)


@pytest.fixture(params=WORLDS)
def setting(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def world(setting, harness):
    await harness.start(patch=setting[0])
    return World(harness, setting[1])
