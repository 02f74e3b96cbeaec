"""The promises. Each check gives a line for each way in which one is broken."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from run import Run
from world import BIG_BODY, World, note_text

from dsh.testing import Json, Result

NAMES = ("reopens", "verifies", "kept", "once", "whole", "no-process", "orderly")
_TOKEN = re.compile(r"tok\d+x")


def orderly(run: Run, result: Result) -> Iterator[str]:
    """It finished its task if the fault allows, showed no traceback, and sent valid requests."""
    # Until dsh has been imported, Ctrl-C is Python's to report.
    traceback = "Traceback (most" in result.stderr and not (
        run.moment < 0 and not result.stdout and run.signalled
    )
    if result.code not in run.statuses or traceback:
        yield f"status {result.code}: {result.stderr[-1500:]}"
    yield from run.world.model.take_refusals()


def kept(world: World) -> Iterator[str]:
    """Logs only grow, and hold all that was printed, all that the model saw and all that ran."""
    for log, before in world.logged.items():
        if not (log.exists() and log.read_bytes().startswith(before)):
            yield f"{log.name} lost or changed lines"
    events = world.events()
    for log in (log for log, found in events.items() if _of(found, "turn/start")):
        data = log.read_bytes()
        world.logged[log] = data[: data.rfind(b"\n") + 1]
    every = [event for found in events.values() for event in found]
    results = {it["message"]["callId"] for it in _of(every, "tool/result")}
    shown = [it["callId"] for it in world.printed if it["type"] == "tool_result"]
    sent = [call_id for request in world.model.requests for call_id in request.results]
    world.model.requests.clear()
    yield from (f"the result of {it} is not in a log" for it in {*shown, *sent} - results)
    said = [it for it in world.printed if it["type"] in ("text", "tool_call", "final")]
    for kind, known in (
        ("inbox/queued", _tokens(world.tasks)),
        ("assistant/message", _tokens(said)),
        ("tool/call", set(_effects(world))),
    ):
        yield from (f"{it} is in no {kind}" for it in known - _tokens(_of(every, kind)))


def once(world: World) -> Iterator[str]:
    """No call had its effect twice, or was logged or answered twice."""
    seen = Counter(_effects(world))
    for events in world.events().values():
        seen.update(f"the call {it['callId']}" for it in _of(events, "tool/call"))
        seen.update(f"the result {it['message']['callId']}" for it in _of(events, "tool/result"))
    yield from (f"{what} came {times} times" for what, times in seen.items() if times > 1)


def whole(world: World) -> Iterator[str]:
    """Each file is as it was before a call or after it, the tools' temporary ones too."""
    workspace = world.user.workspace
    for file in workspace.rglob("*"):
        if file.is_file() and file.name not in ("ledger", "prose.txt"):
            first, _, rest = (text := file.read_text()).partition("\n")
            if not (rest == BIG_BODY if file.parent == workspace else text == note_text(first)):
                yield f"{file.name} is half written: {len(text):,} bytes"
    changes = {
        it["callId"]: _tokens(it["input"])
        for it in world.printed
        if it["type"] == "tool_call" and it["tool"] in ("edit", "write")
    }
    done = (it["callId"] for it in world.printed if it.get("status") == "completed")
    promised = {token for call_id in done for token in changes.get(call_id, ())}
    yield from (f"the change {it} is gone" for it in promised - set(_effects(world)))


def verifies(world: World) -> Iterator[str]:
    """For the session and each subagent's."""
    for log in world.user.logs:
        if (result := world.cli.run("session", "verify", log.stem)).code:
            yield f"{log.stem}: {result.stdout}{result.stderr}"


def _of(events: list[Json], kind: str) -> list[Json]:
    return [event["data"] for event in events if event["type"] == kind]


def _tokens(value: object) -> set[str]:
    return set(_TOKEN.findall(json.dumps(value)))


def _effects(world: World) -> list[str]:
    workspace = world.user.workspace
    with (workspace / "big.txt").open() as big:
        traces = [world.ledger.read_text(), (workspace / "ledger").read_text(), big.readline()]
    return _TOKEN.findall(" ".join([*traces, *(it.name for it in workspace.glob("notes/*"))]))
