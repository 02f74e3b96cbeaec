"""Workers that die, stall and leave, against a real Temporal server."""

import asyncio
import json
import os
import signal
import subprocess
import time

import pytest
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from dsh.temporal._workflow import ACTIVITY, BatchWorkflow, Order, Ticket, page_size
from dsh.testing import Failure, call, wait_until

pytestmark = pytest.mark.counterpart
QUICK = ("--heartbeat-timeout", "3s")


def histories(cluster):
    async def fetch():
        client = await Client.connect(cluster.server.address)
        plan = json.loads((cluster.batches.out / "batch.json").read_text())
        history = await client.get_workflow_handle(f"dsh-batch-{plan['id']}-1").fetch_history()
        return b"".join(it.SerializeToString() for it in history.events)

    return asyncio.run(fetch())


def test_a_killed_workers_task_goes_on_elsewhere(cluster, actor, model, user):
    batches, workers = cluster.batches, [cluster.worker("-j", "2") for _ in range(2)]
    for name in ("gone", "dir/a", "file"):
        user.write(f"project/{name}", name)
    user.write("project/.gitignore", "ignored\n")
    changes = "rm gone file; mv dir file; ln -s /etc link; echo i > ignored; git init -q"
    check = "test ! -e gone -a ! -e dir -a -f file/a -a -L link -a -f ignored -a -d .git"
    steps = (changes, "echo 1 >> n", "hold victim", "echo 2 >> n")
    others = [batches.task(f"t{it}", f"echo {it} > n", check=f"grep {it} n") for it in range(9)]
    batches.write(batches.task("victim", *steps, workspace="project", check=check), *others)
    client = batches.start(*QUICK)
    actor.hold("victim").wait()
    workers.sort(key=lambda it: "victim" not in it.stderr)
    workers[0].kill()
    done = client.wait()
    assert done.code == 0, done.stderr
    assert {name: it["passed"] for name, it in batches.results.items()} == dict.fromkeys(
        ["victim", *(it["id"] for it in others)], True
    )
    assert "victim (default, repeat 1): goes on from a checkpoint" in workers[1].stderr
    assert "@@\n+1\n+2\n" in batches.read("victim", "diff.patch")
    assert batches.results["victim"]["steps"] == 4
    assert sum("hold victim" in str(it.user_texts) and not it.results for it in model.requests) == 1
    history = histories(cluster)
    assert b"dsh-trial" in history
    for private in (model.key, "echo", "victim", str(cluster.store)):
        assert private.encode() not in history
    assert not list(cluster.store.rglob("*.checkpoint"))


def test_a_worker_that_was_given_up_on_cannot_overwrite_its_successor(cluster, actor):
    batches, stalled = cluster.batches, cluster.worker()
    batches.write(batches.task("a", "echo 1 > n", "hold a", "echo 2 >> n"))
    client = batches.start(*QUICK)
    actor.hold("a").wait()
    os.kill(stalled.pid, signal.SIGSTOP)
    cluster.worker()
    assert client.wait(timeout=180).code == 0
    (stored,) = cluster.store.rglob("*.result")
    before = stored.read_bytes()
    actor.hold("a").release()  # its reply has no call, so it takes the task for finished
    os.kill(stalled.pid, signal.SIGCONT)
    wait_until(lambda: ": completed" in stalled.stderr or ": stopped here" in stalled.stderr)
    assert stored.read_bytes() == before
    (batches.out / "results.jsonl").write_text("")  # a new submission reads the store again
    assert batches.run().code == 0
    assert batches.results["a"]["answer"] == "done"
    assert "+1\n+2\n" in batches.read("a", "diff.patch")


def test_a_worker_that_is_stopped_hands_its_task_back(cluster, actor):
    batches, leaving = cluster.batches, cluster.worker("--checkpoint-every", "1h")
    batches.write(batches.task("a", "echo 1 >> n", "hold a", "echo 2 >> n"))
    client = batches.start("--heartbeat-timeout", "1h")
    actor.hold("a").wait()
    leaving.interrupt()
    assert leaving.wait().code == 130
    successor = cluster.worker()
    assert client.wait().code == 0
    assert "goes on from a checkpoint" in successor.stderr
    assert "@@\n+1\n+2\n" in batches.read("a", "diff.patch")
    assert not list((cluster.clis[0].user.home / ".cache/dsh/batch/workers").iterdir())


def test_a_worker_without_a_key_leaves_the_task_to_others(cluster):
    batches, keyless = cluster.batches, cluster.worker(env={"DEEPSEEK_API_KEY": None})
    batches.write(batches.task("a"))
    client = batches.start()
    keyless.expect("DEEPSEEK_API_KEY")
    client.expect("a worker cannot run this batch")
    keyless.interrupt()
    keyless.wait()
    assert not list(cluster.store.rglob("*.retry"))
    cluster.worker()
    assert client.wait().code == 0
    assert batches.results["a"]["status"] == "completed"


def test_a_task_that_loses_its_attempts_ends_in_error(cluster, actor, user):
    fewer = user.write(
        "site/sitecustomize.py", "import dsh.temporal._attempt as it; it.MOST_ATTEMPTS = 1"
    )
    batches, leaving = cluster.batches, cluster.worker()
    batches.write(batches.task("a", "hold a"), batches.task("b"))
    client = batches.start("-j", "1")
    actor.hold("a").wait()
    leaving.interrupt()
    leaving.wait()
    cluster.worker(env={"PYTHONPATH": str(fewer.parent)})
    assert client.wait().code == 1
    assert "attempts were lost" in batches.results["a"]["error"]
    assert batches.results["b"]["status"] == "completed"


def test_cancelling_the_workflow_stops_the_batch(cluster, actor, user):
    batches, worker = cluster.batches, cluster.worker()
    batches.write(batches.task("a", "hold a"), batches.task("b"))
    client = batches.start("-j", "1")
    actor.hold("a").wait()
    plan = json.loads((batches.out / "batch.json").read_text())
    cancel = ["workflow", "cancel", "--address", cluster.server.address]
    cancel += ["-w", f"dsh-batch-{plan['id']}-1"]
    subprocess.run([cluster.server.program, *cancel], env=user.env, check=True)
    assert "stopped from elsewhere" in client.wait().stderr
    worker.expect("stopped here")
    assert batches.lines == []


def test_a_rate_limit_reaches_the_other_workers(cluster, model):
    batches, limited, waits = cluster.batches, [], []
    for _ in range(2):
        cluster.worker("-j", "1")

    def answer(request):
        if "Limited." in str(request.user_texts):
            wait_until(lambda: len(model.requests) > 1)
            if not limited:
                limited.append(time.monotonic())
                return Failure(429, headers={"retry-after": "10"})
        elif not request.results:
            wait_until(lambda: list(cluster.store.glob("*/pauses.json")))
            return call("bash", command="sleep 4")
        waits.append(time.monotonic() - limited[0])
        return "done"

    model.script = answer
    batches.write({"id": "a", "task": "Limited."}, {"id": "b", "task": "Free."})
    assert batches.run().code == 0
    assert min(waits) >= 10


def test_the_client_follows_a_batch_over_pages(cluster, user):
    user.write("site/sitecustomize.py", "import dsh.temporal._workflow as it; it._PAGE = 1")
    batches = cluster.batches
    batches.write(*(batches.task(f"t{it}") for it in range(10)))
    client = batches.start("-j", "1", env={"PYTHONPATH": str(user.workspace / "site")})
    client.expect("no worker serves the queue")
    cluster.worker()
    assert client.wait().code == 0
    assert len(batches.results) == 10
    listing = ["workflow", "list", "--address", cluster.server.address, "-o", "json"]
    runs = json.loads(subprocess.check_output([cluster.server.program, *listing], env=user.env))
    assert sum(it["taskQueue"] == cluster.queue for it in runs) == 3


async def test_the_history_of_100_000_tasks_stays_within_the_limits(temporal):
    """The last two pages are run. An earlier one is the same, but for its numbers."""
    seen = []

    @activity.defn(name=ACTIVITY)
    async def trial(ticket: Ticket) -> str:
        seen.append(ticket.index)
        return "000001-000000001.result"

    client, page = await Client.connect(temporal.address), page_size(100)
    order = Order("0" * 16, 1, 100_000, 100, 30, page, first=100_000 - page - 10)
    async with Worker(client, task_queue="large", workflows=[BatchWorkflow], activities=[trial]):
        handle = await client.start_workflow(
            BatchWorkflow.run, order, id="large", task_queue="large"
        )
        await handle.result()
    first = client.get_workflow_handle("large", run_id=handle.first_execution_run_id)
    events = (await first.fetch_history()).events
    assert sorted(seen) == list(range(order.first, 100_000))
    assert 3 * page < len(events) < 10_240
    assert sum(it.ByteSize() for it in events) < 10 << 20
    assert max(it.ByteSize() for it in events) < 2048
    assert 6 * page_size(1000) + 10 < 51_200
