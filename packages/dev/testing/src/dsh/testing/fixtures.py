"""The pytest plugin. It is found through its entry point, so there is nothing to import."""

import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from ._cli import Cli, Environment, Process
from ._harness import Harness
from ._model import Model
from ._tty import Tty
from ._user import User

try:
    from pytest_asyncio import fixture as async_fixture
except ImportError:  # every pytest run beside dsh loads this module, async tests or not
    async_fixture = pytest.fixture


@pytest.fixture
def model() -> Iterator[Model]:
    """A strict scripted model. A request that it refused fails the test."""
    with Model() as server:
        yield server
    if server.refusals:
        pytest.fail("\n".join(["the model refused:", *server.refusals]), pytrace=False)


@pytest.fixture
def user(tmp_path: Path, model: Model) -> User:
    """A throw-away HOME, DSH_HOME and workspace, and an environment that points at `model`."""
    return User(tmp_path, model)


@pytest.fixture
def workspace(user: User) -> Path:
    """The folder in which agents work."""
    return user.workspace


@pytest.fixture
def cli(user: User) -> Iterator[Cli]:
    """Runs the real command as `user`. What still runs after the test is killed."""
    runner = Cli(user)
    yield runner
    runner.close()


@pytest.fixture
def tty(cli: Cli) -> Iterator[Callable[..., Tty]]:
    """Starts `dsh ARGUMENTS` in a terminal of `size`, columns and rows. `options` are Popen's."""
    opened: list[Tty] = []

    def open_one(
        *arguments: str | Path,
        size: tuple[int, int] = (80, 24),
        env: Environment | None = None,
        **options: Any,
    ) -> Tty:
        def start(**streams: Any) -> Process:
            variables = {"TERM": "xterm-256color", **(env or {})}
            return cli.start(*arguments, env=variables, **{**streams, **options})

        opened.append(Tty(start, *size))
        return opened[-1]

    yield open_one
    for it in opened:
        it.close()


@pytest.fixture
def as_user(user: User, monkeypatch: pytest.MonkeyPatch) -> User:
    """`user`, with this process in that user's environment and workspace."""
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(user.workspace)
    return user


@async_fixture
async def harness(as_user: User) -> AsyncIterator[Harness]:
    """dsh in this process, as `user`."""
    running = Harness(as_user)
    yield running
    await running.close()
