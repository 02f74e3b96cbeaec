"""The trial's process: mounts the plugins from stdin on a dsh of its own, and tests the last."""

import asyncio
import faulthandler
import inspect
import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

import msgspec

from dsh.core import Row
from dsh.creations import Defined
from dsh.llm import AssistantMessage, Call, Reply, Text, llm_stream
from dsh.testing import Harness, Model, User

from ._trial import SECONDS


async def _scripted_turn(harness: Harness) -> None:
    """Two steps, so that a loop or a listener has to do all of its work."""
    replies = [Call("probe", "glob", '{"pattern": "*"}'), Text("Done.")]

    @harness.ctx.on(llm_stream, priority=-1_000_000)
    async def answer() -> Reply:
        return Reply(AssistantMessage((replies.pop(0) if len(replies) > 1 else replies[0],)))

    outcome = await harness.run("List the files, then say done.")
    if outcome.reason.kind == "error":
        raise AssertionError(f"a turn ended with an error: {outcome.reason.message}")
    if outcome.reason.kind == "completed" and not harness.events("tool/call"):
        raise AssertionError("a turn ended without running the model's call.")
    if harness.failures:
        raise AssertionError(str(harness.failures[0]))


async def _run(plugins: list[Defined], model: Model) -> str:
    folder, candidate = Path.cwd(), plugins[-1]
    (tests := folder / "test.py").write_text(candidate.test, encoding="utf-8")
    found = {name: it for name, it in runpy.run_path(str(tests)).items() if name.startswith("test")}
    for name, test in {**found, "a scripted turn": _scripted_turn}.items():
        user = User(folder / name, model)
        os.environ.update(user.env)
        harness = Harness(user)
        await harness.start()
        for it in plugins:
            path = user.write(
                user.dsh_home / f"made_{it.plugin.replace('-', '_')}.py", it.source.encode()
            )
            await harness.mount(Row(it.plugin, str(path)))
        fixtures: dict[str, Any] = {
            "harness": harness,
            "user": user,
            "workspace": user.workspace,
            "model": model,
        }
        result = test(*(fixtures[parameter] for parameter in inspect.signature(test).parameters))
        if inspect.isawaitable(result):
            await result
        await harness.close()
    return ", ".join([*found, "a scripted turn"])


def main() -> None:
    faulthandler.dump_traceback_later(SECONDS - 5, exit=True)  # shows the line of a hang
    plugins = msgspec.json.decode(sys.stdin.buffer.read(), type=list[Defined])
    try:
        with Model([]) as model:
            passed = asyncio.new_event_loop().run_until_complete(_run(plugins, model))
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename.startswith(os.getcwd())]
        print(
            *traceback.format_list(own), *traceback.format_exception_only(error), sep="", flush=True
        )
        os._exit(1)
    print(f"\nPassed: {passed}.", flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
