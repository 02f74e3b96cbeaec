"""One dsh process: the task that the model leads it through, and when the fault strikes."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from world import World, note_text

from dsh.testing import Answer, Call, Process, Reply, Request, Result, call

STEPS = ("bash", "job", "edit", "write", "mark", "read", "read", "subagent", "reload", "mcp")
WEIGHTS = (4, 2, 4, 2, 4, 2, 2, 1, 1, 0.3)


class Run:
    """A fault sets itself up by changing these attributes before `play`."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.random = world.random
        self.steps: list[str] = self.random.choices(STEPS, WEIGHTS, k=self.random.randint(2, 4))
        self.moment = self.random.randrange(len(self.steps))  # the request at which it strikes
        self.strike: Callable[[], object] = lambda: None
        self.delay = 0.0  # seconds from that request; or, with a moment of -1, from the start
        self.spoil: Callable[[Reply], Answer] = lambda reply: reply
        self.prepare: Callable[[], object] = lambda: None
        self.idle_timeout = 300.0
        self.fate = "live"  # of the MCP server, when it is called
        self.watch = False
        self.signalled = False
        self.statuses = {0}  # those that dsh may exit with
        self.struck = threading.Event()
        self._started = threading.Event()
        self._requests = 0
        self._timer: threading.Timer | None = None
        self.process: Process

    def play(self) -> Result:
        world, task = self.world, f"TASK {self.world.token()}"
        world.configure(idle_timeout=self.idle_timeout, mcp="mcp" in self.steps)
        world.model.script = self._answer
        self.prepare()
        flags = ["--json", "--model", f"{world.provider}/deepseek-flash"]
        flags += ["--resume", world.session] if world.session else []
        flags += ["--watch"] if self.watch or "reload" in self.steps else []
        self.process = world.cli.start("headless", *flags, task)
        self._started.set()
        if self.moment < 0:
            self._arm()
        try:
            result = self.process.wait(timeout=120)
        finally:
            if self._timer:
                self._timer.cancel()
                self._timer.join()
        printed = [json.loads(line) for line in result.stdout.split("\n")[:-1]]
        world.printed += printed
        if any(line.get("phase") == "turn_start" for line in printed):
            world.session = printed[0]["sessionId"]
            world.tasks.append(task)
        return result

    def save(self, start: str = "", end: str = "") -> None:
        """Save the plugin until dsh has noticed: its watcher starts beside the first request."""
        before = self.process.stderr
        for attempt in range(1000):
            if attempt % 50 == 0:
                with suppress(OSError):  # the disk may be full
                    self.world.save_plugin(start, end)
            fresh = self.process.stderr.removeprefix(before)
            if "eload" in fresh or "marker" in fresh or self.process.popen.returncode is not None:
                return
            if self.struck.is_set() and self.statuses != {0}:
                return
            time.sleep(0.01)

    def _arm(self) -> None:
        def strike() -> None:
            self.strike()
            self.struck.set()

        self._timer = threading.Timer(self.delay, strike)
        self._timer.start()

    def _answer(self, request: Request) -> Answer:
        self._started.wait()
        texts = request.user_texts
        if not request.tools or "replaced by your summary" in texts[-1]:
            reply = Reply("TASK: the work so far.")
        elif "report" in request.tools:
            marks = [call("mark", token=self.world.token()), self._bash()]
            reply = Reply("Done.") if request.results else Reply(calls=marks)
        elif self.steps:
            reply = Reply(["Next, ", self.world.token()], self._calls(self.steps.pop(0)))
        else:
            if self._timer:
                self.struck.wait(60)  # so that no fault comes too late
            reply = Reply(f"Finished {self.world.token()}")
        self._requests += 1
        if self._requests - 1 != self.moment:
            return reply
        self._arm()
        if self.watch:
            self.struck.wait(60)
        return self.spoil(reply)

    def _bash(self) -> Call:
        return call("bash", command=f"echo {self.world.token()} >> ledger", description="Mark")

    def _calls(self, step: str) -> list[Call]:
        token = self.world.token()
        match step:
            case "bash":
                return [self._bash()]
            case "job":
                command = f"echo {token} >> ledger; setsid sleep 600 & sleep 600"
                return [call("bash", command=command, description="Stay", run_in_background=True)]
            case "edit":
                change = {"old_string": "marks: ", "new_string": f"marks: {token} "}
                read = call("read", file_path="big.txt", limit=1)
                return [read, call("edit", file_path="big.txt", **change)]
            case "write":
                return [call("write", file_path=f"notes/{token}", content=note_text(token))]
            case "read":
                return [call("read", file_path="prose.txt"), call("grep", pattern="marks: ")]
            case "subagent":
                waits = {"run_in_background": self.random.random() < 0.5}
                return [call("subagent", description="Help", prompt=f"CHILD {token}", **waits)]
            case "mcp":
                return [call("mcp__chaos__mark", token=token, fate=self.fate)]
            case _:
                if step == "reload":
                    self.save()
                return [call("mark", token=token), call("mark", token=self.world.token())]
