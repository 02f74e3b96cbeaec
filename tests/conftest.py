"""`install`, for tests marked `counterpart`: it fetches a real program once, into a cache."""

import fcntl
import hashlib
import os
import shutil
import signal
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Taken now: fixtures later give this process a throw-away user's environment.
ENVIRONMENT = dict(os.environ)
CACHE = Path(os.environ.get("DSH_COUNTERPARTS") or Path.home() / ".cache/dsh-counterparts")


class Installer:
    """Each method gives the folder that it installed into. What cannot be had fails the test."""

    env = ENVIRONMENT

    def conda(self, *specs):
        """Programs from conda-forge, in FOLDER/bin."""
        create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"]
        return self.once(["conda", *specs], lambda folder: self.run(*create, "-p", folder, *specs))

    def venv(self, *requirements):
        """An environment of its own, with FOLDER/bin/python."""

        def make(folder):
            self.run("uv", "venv", "-q", "--python", sys.executable, folder)
            self.run("uv", "pip", "install", "-q", "--no-config", "-p", folder, *requirements)

        return self.once(["venv", *requirements, sys.version], make)

    def npm(self, *packages):
        """Packages in FOLDER/node_modules, and their programs in FOLDER/node_modules/.bin."""
        command = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", *packages]
        return self.once(["npm", *packages], lambda folder: self.run(*command, "--prefix", folder))

    def apt(self, program, *packages):
        """The path of `program`; if it is missing, Debian's `packages` are installed first."""
        path = f"{self.env['PATH']}:/usr/sbin"
        if not shutil.which(program, path=path):
            self.run("apt-get", "update", "-q")
            self.run("apt-get", "install", "-qy", "--no-install-recommends", *packages or [program])
        return Path(shutil.which(program, path=path))

    def once(self, key, make):
        """A folder that `make(folder)` creates, once for each list of words `key`."""
        folder = CACHE / f"{key[0]}-{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}"
        CACHE.mkdir(parents=True, exist_ok=True)
        with open(f"{folder}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (done := folder / ".complete").exists():
                shutil.rmtree(folder, ignore_errors=True)
                make(folder)
                done.touch()
        return folder

    def run(self, *command, env=None, **options):
        """Run a program in the real environment, and return its output."""
        if not shutil.which(command[0], path=self.env["PATH"]):
            pytest.fail(f"this test needs {command[0]} on PATH. Install it.", pytrace=False)
        env = {**self.env, "DEBIAN_FRONTEND": "noninteractive", **(env or {})}
        done = subprocess.run(command, env=env, capture_output=True, text=True, **options)
        if done.returncode:
            pytest.fail(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}", False)
        return done.stdout


@pytest.fixture(scope="session")
def install():
    return Installer()


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """A private authority's file, and the context of a loopback server that it signed."""
    folder = tmp_path_factory.mktemp("tls")
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    names = ["-subj", "/CN=lab", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", *make.split(), *names], cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert", folder / "key")
    return folder / "cert", context


def pytest_collection_modifyitems(items):
    for item in items:
        if "install" in getattr(item, "fixturenames", ()) and "counterpart" not in item.keywords:
            raise pytest.UsageError(f"{item.nodeid} installs a program: mark it `counterpart`.")


def pytest_configure():
    # A shell's `&` and nohup leave these ignored, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
