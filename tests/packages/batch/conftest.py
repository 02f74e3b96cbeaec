"""A model that acts out each task, and `dsh batch` with either runner."""

import json
import socket
import subprocess
import threading
from typing import NamedTuple

import pytest

from dsh.testing import Cli, Failure, Hold, Reply, User, call, wait_until


class Actor:
    """A task's text is its script: one command for each step, then "done".

    The line `hold NAME` stalls the first request that reaches it, and `refuse` is an HTTP 400.
    """

    def __init__(self):
        self.holds = {}
        self._used = set()
        self._lock = threading.Lock()

    def hold(self, name):
        return self.holds.setdefault(name, Hold())

    def __call__(self, request):
        task = next(it for it in request.user_texts if "Do:\n" in it).partition("Do:\n")[2]
        done = len(request.results)
        for line in task.partition("End.")[0].splitlines():
            if line.startswith("hold "):
                with self._lock:
                    if not done and line not in self._used:
                        self._used.add(line)
                        return Reply("held", hold=self.hold(line[5:]))
            elif done:
                done -= 1
            else:
                return Failure(400, "no") if line == "refuse" else call("bash", command=line)
        return "done"


@pytest.fixture
def actor(model):
    model.script = Actor()
    return model.script


class Batches:
    def __init__(self, cli, options=()):
        self.cli = cli
        self.options = options
        self.workers = []
        self.out = cli.user.workspace / "out"

    @staticmethod
    def task(task_id, *lines, **fields):
        return {"id": task_id, "task": "\n".join(["Do:", *lines, "End."]), **fields}

    def write(self, *tasks):
        self.cli.user.write("tasks.jsonl", "".join(f"{json.dumps(it)}\n" for it in tasks))

    def start(self, *options, **popen):
        command = ["batch", "tasks.jsonl", "--out", "out", *self.options, *options]
        return self.cli.start(*command, **popen)

    def run(self, *options, **popen):
        return self.start(*options, **popen).wait(timeout=120)

    @property
    def lines(self):
        file = self.out / "results.jsonl"
        return list(map(json.loads, file.read_text().split("\n")[:-1])) if file.exists() else []

    @property
    def results(self):
        by_id = {it["id"]: it for it in self.lines}
        assert len(by_id) == len(self.lines), "a task has two results"
        return by_id

    def said(self, process):
        return "".join(it.stderr for it in (process, *self.workers))

    def read(self, task_id, name):
        return (self.out / self.results[task_id]["log"]).with_name(name).read_text()


class Server(NamedTuple):
    address: str
    program: str


@pytest.fixture(scope="session")
def temporal(install, tmp_path_factory):
    program = str(install.conda("temporalio-cli") / "bin/temporal")
    folder = tmp_path_factory.mktemp("temporal")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "-p", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    env = {"HOME": str(folder)}
    with subprocess.Popen(command, env=env, **quiet) as server:
        try:
            address = f"127.0.0.1:{port}"
            ready = [program, "workflow", "list", "--address", address]
            wait_until(lambda: subprocess.run(ready, env=env, **quiet).returncode == 0)
            yield Server(address, program)
        finally:
            server.kill()


class Cluster:
    """Workers, each with a home of its own, and a client that has no key."""

    def __init__(self, server, cli, model):
        self.server = server
        self.store = cli.user.folder / "store"
        self.queue = cli.user.folder.name
        self.options = ["--address", server.address, "--store", f"file://{self.store}"]
        self.options += ["--queue", self.queue]
        self.batches = Batches(cli, ["--engine", "temporal", *self.options])
        self.clis = []
        self._model = model
        self._folder = cli.user.folder
        cli.user.env = {name: it for name, it in cli.user.env.items() if "API_KEY" not in name}

    def worker(self, *options, **popen):
        self.clis.append(cli := Cli(User(self._folder / f"worker{len(self.clis)}", self._model)))
        process = cli.start("worker", *self.options, "--checkpoint-every", "0", *options, **popen)
        process.expect("serving the queue")
        self.batches.workers.append(process)
        return process


@pytest.fixture
def cluster(temporal, cli, model, actor):
    cluster = Cluster(temporal, cli, model)
    yield cluster
    for worker in cluster.clis:
        worker.close()


@pytest.fixture
def batches(cli, actor):
    return Batches(cli)


@pytest.fixture(params=["embedded", pytest.param("temporal", marks=pytest.mark.counterpart)])
def any_runner(request):
    if request.param == "embedded":
        return request.getfixturevalue("batches")
    cluster = request.getfixturevalue("cluster")
    cluster.worker()
    return cluster.batches
