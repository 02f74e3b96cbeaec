"""`dsh web`: start-up against the original, a long session, chunk to screen, and many sessions.

Needs `chromium` on PATH. The original is measured if scripts/race/install-peers has installed it.
Like the race, this moves into a network namespace that has only loopback.
"""

import argparse
import asyncio
import json
import os
import re
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import aiohttp
import msgspec
from aiohttp import web
from playwright.async_api import Browser, Page, async_playwright

from dsh import history as log
from dsh.llm import AssistantMessage, Call, ModelChoice, Text, ToolMessage, Usage, UserMessage
from dsh.session import FORMAT, Event, Header, Record

sys.path.append(str(Path(__file__).parents[1] / "race"))
peers: Any = __import__("peers")
race: Any = __import__("race")

DSH = [str(Path(sys.executable).with_name("dsh")), "web"]
CHUNKS_A_SECOND = 50
CODE = "def total(items):\n    return sum(it.price * it.count for it in items)  # in cents\n"
# Each chunk carries the time at which it was written; this notes when each is about to be painted.
WATCH = r"""() => { window.delays = []; let seen = 0;
  new MutationObserver(() => {
    const text = document.querySelector('.streaming')?.lastElementChild?.textContent ?? '';
    const stamps = [...text.matchAll(/t(\d{13})/g)].map(it => +it[1]).filter(it => it > seen);
    seen = stamps.at(-1) ?? seen;
    requestAnimationFrame(() => delays.push(...stamps.map(it => Date.now() - it)));
  }).observe(document.body, {subtree: true, childList: true, characterData: true}); }"""
SCROLL = """async list => { const gaps = []; let last = await new Promise(requestAnimationFrame);
  for (let frame = 0; frame < 300; frame++) {
    list.scrollTop -= 60;
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - last); last = now;
  } return gaps; }"""


def show(name: str, samples: Sequence[float], note: str = "") -> None:
    ordered = sorted(samples)
    high = f"p99 {ordered[int(len(ordered) * 0.99)]:6.1f}" if len(ordered) >= 100 else ""
    print(f"{name:44} median {median(ordered):7.1f} ms  {high}{note}", flush=True)


def environment(home: Path, model_url: str = "http://127.0.0.1:9") -> dict[str, str]:
    home.mkdir(exist_ok=True)
    ours = {"DSH_HOME": str(home / "state"), "DEEPSEEK_BASE_URL": model_url}
    return {"PATH": os.environ["PATH"], "HOME": str(home), "DEEPSEEK_API_KEY": "key", **ours}


@asynccontextmanager
async def serving(argv: Sequence[str], env: dict[str, str]) -> AsyncGenerator[str]:
    """Starts a server, and gives the URL that it prints."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    process = await asyncio.create_subprocess_exec(
        *(*argv, "--no-open", "--port", port),
        env=env,
        cwd=env["HOME"],
        stdout=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    try:
        assert process.stdout
        while not (found := re.search(rb"http://127\S+", line := await process.stdout.readline())):
            assert line, f"{argv} printed no URL"
        yield found[0].decode()
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


async def start_up(browser: Browser, folder: Path, peers_dir: Path, runs: int) -> None:
    commands = {"ours": (DSH, environment(folder / "ours"))}
    if (peers_dir / "dsh-npm").exists():  # the page of the original's PyPI build does not start
        peer = peers.DshNpm(peers_dir / "dsh-npm", folder / "original", peers_dir)
        env = environment(peer.home) | peer.configure("http://127.0.0.1:9")
        commands["original"] = ([*peer.argv("", False)[:-2], "web"], env)
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(runs + 1):
        for name, (argv, env) in commands.items():
            page = await browser.new_page()
            began = perf_counter()
            async with serving(argv, env) as url:
                await page.goto(url, wait_until="commit")
                await page.wait_for_function(
                    "() => document.querySelector('button')", timeout=60_000
                )
                times[name].append((perf_counter() - began) * 1000)
            await page.close()
    for name, samples in times.items():
        ratio = median(times["ours"][1:]) / median(samples[1:])
        show(f"start to the first drawn page: {name}", samples[1:], f"ours is {ratio:.2f} of it")


def write_long_session(home: Path, steps: int) -> None:

    records: list[Record] = [log.RequestHeader(ModelChoice("deepseek", "deepseek-flash"), "", ())]
    for number in range(steps):
        turn, step = number // 50 + 1, number % 50 + 1
        text = f"Step {number} reads **one** more file.\n\n```python\n{CODE}# {number}\n```"
        call = Call(f"c{number}", "read", json.dumps({"file_path": f"src/f{number}.py"}))
        usage = Usage(500, 60, 500 * (number % 900))
        records += [log.TurnStart(turn)] * (step == 1)
        records += [log.StepStart(turn, step)]
        records += [log.UserSaid(UserMessage((Text(f"Task {turn}"),)))] * (step == 1)
        records += [
            log.RequestSent("", 1000),
            log.AssistantChunk("text", text),
            log.AssistantSaid(AssistantMessage((Text(text), call)), usage),
            log.ToolCalled(call.id, "read", call.arguments, f"src/f{number}.py", "read"),
            log.ToolReturned(ToolMessage(call.id, "read", (Text(CODE * 25),))),
            log.StepEnd(turn, step),
        ]
        records += [log.TurnEnd(turn, log.Reason("completed"))] * (step == 50)
    events = [Event(it.TYPE, seq, 1.8e12 + 100 * seq, it) for seq, it in enumerate(records)]
    (path := home / "state/history/bench/long.jsonl").parent.mkdir(parents=True)
    path.write_bytes(
        msgspec.json.Encoder().encode_lines([Header(FORMAT, "long", 0, str(home)), *events])
    )


async def long_session(browser: Browser, folder: Path, steps: int, runs: int) -> None:
    env = environment(home := folder / "long")
    write_long_session(home, steps)
    for view, path, items in (("chat", "", ".log"), ("trajectory", "/trajectory", ".rows")):
        times: list[float] = []
        gaps: list[float] = []
        for run in range(runs):
            page = await browser.new_page()
            async with serving(DSH, env) as url:
                await page.goto(url)
                await page.wait_for_selector("#session-long")
                began = perf_counter()
                await page.goto(url.replace("/?", f"/s/long{path}?"), wait_until="commit")
                text = f"document.querySelector('{items}')?.textContent"
                await page.wait_for_function(f"() => {text}.includes('f{steps - 1}.py')")
                times.append((perf_counter() - began) * 1000)
                gaps += [] if run else await page.locator(items).evaluate(SCROLL)
            await page.close()
        show(f"open {steps:,} steps: {view}", times)
        show(f"a frame while scrolling back: {view}", gaps)


async def endless_reply(request: web.BaseRequest) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    with suppress(ConnectionError):
        for number in range(1, 10**6):
            word = f"t{time.time() * 1000:.0f}" + (" " if number % 30 else ".\n\nA `new` line: ")
            event = json.dumps({"choices": [{"index": 0, "delta": {"content": word}}]})
            await response.write(f"data: {event}\n\n".encode())
            await asyncio.sleep(1 / CHUNKS_A_SECOND)
    return response


async def watch_a_reply(page: Page, url: str) -> None:
    await page.goto(url)
    await page.fill("#text", "Go")
    await page.keyboard.press("Enter")
    await page.wait_for_selector(".streaming")
    await page.evaluate(WATCH)


async def streaming(browser: Browser, folder: Path, sessions: int) -> None:
    await (runner := web.ServerRunner(web.Server(endless_reply), shutdown_timeout=0.1)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    env = environment(folder / "streams", f"http://127.0.0.1:{runner.addresses[0][1]}")
    async with serving(DSH, env) as url, aiohttp.ClientSession() as http:
        base, token = url.split("/?token=")
        hidden = asyncio.Event()

        async def act(action: str, **fields: str) -> Any:
            headers = {"Authorization": f"Bearer {token}"}
            async with http.post(f"{base}/api/{action}", json=fields, headers=headers) as response:
                return await response.json()

        async def tab(started: "asyncio.Future[str]") -> None:
            async with http.ws_connect(f"{base}/api/socket", protocols=["dsh", token]) as own:
                await own.send_json({"type": "go", "url": "/"})
                session = re.findall(r'id=\\"log-(\w+)', await own.receive_str())[0]
                path = (await act("chat.send", session=session, text="Go"))["go"]
                await own.send_json({"type": "go", "url": path})
                await own.send_str('{"type":"shown"}')
                started.set_result(session)
                async for _ in own:
                    if rested := hidden.is_set():  # as the page does in a tab that nobody sees
                        await asyncio.sleep(1)
                    await own.send_json({"type": "shown", "rested": rested})

        await watch_a_reply(page := await browser.new_page(), url)
        await asyncio.sleep(6)
        show("chunk to screen", (await page.evaluate("delays"))[30:])
        tabs: list[asyncio.Task[None]] = []
        session = ""
        for _ in range(sessions - 1):
            tabs.append(asyncio.create_task(tab(started := asyncio.Future[str]())))
            session = await started
        await page.evaluate("delays.length = 0")
        times: list[float] = []
        for _ in range(300):
            began = perf_counter()
            await act("chat.commands", session=session)
            times.append((perf_counter() - began) * 1000)
            await asyncio.sleep(0.01)
        show(f"API, {sessions} sessions streaming to {sessions} tabs", times)
        show("chunk to screen meanwhile", await page.evaluate("delays"))
        hidden.set()
        await asyncio.sleep(1)
        await page.evaluate("delays.length = 0")
        await asyncio.sleep(4)
        show("chunk to screen, the other tabs hidden", await page.evaluate("delays"))
        assert not any(it.done() for it in tabs)
        for it in tabs:
            it.cancel()
        await page.close()
    await runner.cleanup()


async def measure(options: argparse.Namespace, folder: Path) -> None:
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        if options.only in (None, "start"):
            await start_up(browser, folder, options.peers_dir, options.runs)
        if options.only in (None, "long"):
            await long_session(browser, folder, options.steps, options.runs)
        if options.only in (None, "streams"):
            await streaming(browser, folder, options.sessions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("start", "long", "streams"))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--sessions", type=int, default=50)
    parser.add_argument("--peers-dir", type=Path, default=Path.home() / ".cache/dsh-race/peers")
    parser.add_argument("--no-isolate", action="store_true", help="stay in this network namespace")
    options = parser.parse_args()
    if not options.no_isolate:
        race.isolate(None)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(options, Path(folder).resolve()))


if __name__ == "__main__":
    main()
