"""One seed's user, files and session, which go through several runs."""

import json
import sys
from itertools import count
from pathlib import Path
from random import Random

from dsh.testing import Cli, Json, Model, User

GUESTS = Path(__file__).with_name("guests")
BIG_BODY = "".join(f"line {number} of a large file\n" for number in range(20_000))


def note_text(token: str) -> str:
    return f"{token}\n" * 200


class World:
    def __init__(self, seed: int, folder: Path, disk: Path, mounted: bool, cli: type[Cli]) -> None:
        """What is in `folder` stays writable when `disk` is full."""
        self.random = Random(seed)
        self.disk = disk
        self.mounted = mounted
        self.model = Model(aside_script=None)
        self.user = User(disk, self.model)
        self.cli = cli(self.user)
        self.provider = self.random.choice(["deepseek", "deepseek-anthropic"])
        self.session: str | None = None
        self.printed: list[Json] = []  # by `dsh --json`, in all runs
        self.tasks: list[str] = []  # those that dsh began a turn for
        self.logged: dict[Path, bytes] = {}  # each log's whole lines, when last looked at
        self.ledger = folder / "ledger"
        self.ledger.touch()
        self.user.env["CHAOS_LEDGER"] = str(self.ledger)
        self._numbers = count()
        self.user.write("big.txt", f"marks: \n{BIG_BODY}")
        self.user.write("prose.txt", "Words that fill the model's window, line by line.\n" * 130)
        self.user.write("ledger", "")

    def token(self) -> str:
        return f"tok{next(self._numbers)}x"

    def configure(self, *, idle_timeout: float = 300, mcp: bool = False) -> None:
        models = {"deepseek-flash": {"context_window": 12_000, "max_tokens": 1000}}
        self.user.write_patch(
            [
                {"id": "llm-deepseek", "config": {"models": models, "idle_timeout": idle_timeout}},
                {"id": "llm-retry", "config": {"first_wait": 0.01}},
            ]
        )
        arguments = ["-IS", str(GUESTS / "server.py"), str(self.ledger)]
        servers = self.user.dsh_home / "mcp.json"
        servers.unlink(missing_ok=True)
        if mcp:
            server = {"command": sys.executable, "args": arguments}
            servers.write_text(json.dumps({"mcpServers": {"chaos": server}}))
        self.save_plugin()

    def save_plugin(self, start: str = "", end: str = "") -> None:
        """A new version, with a statement in its start-up and one in its module."""
        source = (GUESTS / "marker.py").read_text().replace("# START", start)
        self.user.write_plugin("marker", f"{source}# {self.token()}\n{end}\n")

    def events(self) -> dict[Path, list[Json]]:
        return {log: self.user.events(log=log) for log in self.user.logs}

    def close(self) -> None:
        self.cli.close()
        self.model.close()
