"""Remote worlds on loopback. Each is reached through a relay, which a test can cut or stall."""

import getpass
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from dsh.testing import wait_until

from .envd import KEY, StandIn


class Far(NamedTuple):
    patch: list
    root: Path
    home: Path
    relay: "Relay"
    server: object = None

    @property
    def config(self):
        return self.patch[-1]["insert"][0]["config"]


class Relay:
    def __init__(self, port):
        self.allowance = None  # bytes towards the server, after which it cuts every connection
        self.stalled = False
        self._target = port
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.allowance, self.stalled = None, False
        ends, self._sockets = self._sockets, []
        for end in ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                far = socket.create_connection(("127.0.0.1", self._target))
                self._sockets += [near, far]
                for ends in ((near, far, True), (far, near, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, target, counted):
        with source, suppress(OSError):
            while data := source.recv(65_536):
                if counted and self.allowance is not None:
                    self.allowance -= len(data)
                    if self.allowance < 0:
                        return self.cut()
                if not self.stalled:
                    target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)
        return None


def far_side(user):
    """Its own home, with a login script that prints, and a workspace that is not the session's."""
    home = user.folder / "far"
    (home / "work").mkdir(parents=True)
    (home / "tmp").mkdir()
    (home / ".profile").write_text(f"printf 'Welcome'; export TMPDIR={home}/tmp FAR_TOKEN=hush\n")
    return home, home / "work"


def pointing_at(row, **config):
    return [
        {"id": "fs-local", "name": "fs-remote"},
        {"id": "subprocess-local", "name": "subprocess-remote"},
        {"insert": [{"id": row, "config": {"workspace": "~/work", **config}}]},
    ]


@pytest.fixture
def e2b_world(user, as_user, monkeypatch):
    home, root = far_side(user)
    server = StandIn({"HOME": str(home), "PATH": os.defpath})
    relay = Relay(server.port)
    url = f"http://127.0.0.1:{relay.port}"
    for name, value in {"E2B_API_KEY": KEY, "E2B_API_URL": url, "E2B_SANDBOX_URL": url}.items():
        user.env[name] = value
        monkeypatch.setenv(name, value)
    yield Far(pointing_at("e2b", python=sys.executable), root, home, relay, server)
    relay.close()
    server.close()


@pytest.fixture
def ssh_world(user, install):
    """OpenSSH's sshd, and the oldest Python that the helper supports."""
    program = install.apt("sshd", "openssh-server")
    python = install.conda("python=3.9") / "bin/python"
    home, root = far_side(user)
    (keys := user.home / ".ssh").mkdir()
    for key in (home / "host_key", keys / "id_ed25519"):
        install.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (settings := home / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {home}/host_key\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {keys}/id_ed25519.pub\nPasswordAuthentication no\n"
        f"KbdInteractiveAuthentication no\nSetEnv HOME={home}\n"
    )
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    log = home / "sshd.log"
    with subprocess.Popen([program, "-D", "-E", log, "-f", settings]) as daemon:
        relay = Relay(port)
        try:
            wait_until(lambda: log.exists() and "listening" in log.read_text())
            host_key = (home / "host_key.pub").read_text()
            (keys / "known_hosts").write_text(f"[127.0.0.1]:{relay.port} {host_key}")
            host = f"{getpass.getuser()}@127.0.0.1"
            yield Far(
                pointing_at("ssh", host=host, port=relay.port, python=python), root, home, relay
            )
        finally:
            relay.close()
            daemon.terminate()
