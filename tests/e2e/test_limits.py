"""Each input of docs/limits.md, past its limit, in a dsh with capped memory and CPU time."""

import json
import os
import resource
from functools import partial

import pytest
from PIL import Image

from dsh.testing import Call, Raw

MEMORY, SECONDS = 768 << 20, 20
HUGE = object()  # a sparse file that is larger than MEMORY
DEEP = "[" * 200 + "]" * 200
ABYSS = "[" * 200_000
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
BATCH = ("batch", "a.jsonl", "--out", "out")
TASK = ("headless", "go")


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


@pytest.fixture
def dsh(cli, model):
    model.script = lambda _: "done"
    return partial(cli.run, preexec_fn=cap)


def put(user, name, content):
    path = user.write(name.replace("~", str(user.dsh_home)), "" if content is HUGE else content)
    if content is HUGE:
        os.truncate(path, 1 << 30)
    return path


KEYLESS = ("credentials", "dotenv")
FILES = {
    "large patch": ("~/patch.yml", HUGE, TASK, 2, "over 1 MiB"),
    "deep patch": ("~/patch.yml", ABYSS, TASK, 2, "deeper than 64"),
    "patch of aliases": ("~/patch.yml", BOMB, TASK, 2, "200,000 values"),
    "profile": ("~/profiles/headless.yml", HUGE, TASK, 2, "over 1 MiB"),
    "credentials": ("~/credentials.yml", HUGE, TASK, 2, "over 1 MiB"),
    "dotenv": (".env", HUGE, TASK, 2, "over 1 MiB"),
    "instructions": ("AGENTS.md", HUGE, TASK, 0, "over 4 MiB"),
    "large skill": ("~/skills/a.md", HUGE, TASK, 0, "over 256 KiB"),
    "deep skill": ("~/skills/a.md", f"---\na: {ABYSS}\n---\n", TASK, 0, "deeper than 64"),
    "large settings": ("~/mcp.json", HUGE, TASK, 0, "over 1 MiB"),
    "deep settings": ("~/mcp.json", f'{{"a":{DEEP}}}', TASK, 0, "deeper than 128"),
    "hooks": ("~/hooks.json", HUGE, TASK, None, "over 1 MiB"),
    "image": ("a.png", HUGE, (*TASK, "--image", "a.png"), None, "over 20 MiB"),
    "large batch line": ("a.jsonl", HUGE, BATCH, 2, "over 16 MiB"),
    "deep batch line": ("a.jsonl", DEEP, BATCH, 2, "deeper than 128"),
    "replayed log": ("a.jsonl", HUGE, ("session", "replay", "a.jsonl"), 2, "over 512 MiB"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_file(dsh, user, case):
    name, content, arguments, status, words = FILES[case]
    path = put(user, name, content)
    result = dsh(*arguments, env={"DEEPSEEK_API_KEY": None} if case in KEYLESS else {})
    assert words in result.stderr
    assert path.name in result.stderr
    assert result.code == status or (status is None and result.code in (1, 2))


def test_an_endless_task(cli):
    with open("/dev/zero", "rb") as endless:
        result = cli.start("headless", stdin=endless, preexec_fn=cap).wait()
    assert (result.code, "over 16 MiB" in result.stderr) == (2, True)


def test_a_small_image_of_many_pixels(dsh, user):
    Image.new("1", (10_000, 10_000)).save(user.workspace / "a.png")
    assert "over 80,000,000 pixels" in dsh(*TASK, "--image", "a.png").stderr


def test_a_log_opens_past_a_huge_line_and_a_deep_one(dsh, user, model):
    dsh("headless", "first")
    with user.logs[0].open("r+b") as log:
        log.seek(1 << 30)
        log.write(f'\n{{"type":"a","seq":99,"time":0,"data":{ABYSS}\n'.encode())
    result = dsh("headless", "--continue", "second")
    assert (result.code, "Skipped damaged lines" in result.stderr) == (0, True), result.stderr
    assert {"first", "second"} <= set(model.last.user_texts)


@pytest.mark.parametrize("provider", ["deepseek", "deepseek-anthropic"])
def test_deep_arguments_are_refused_and_not_sent_back(dsh, model, provider):
    deep = [Call("read", f'{{"a":{"[" * n}{"]" * n}}}') for n in (128, 960, 100_000)]
    model.script = [*deep, "done"]
    assert dsh(*TASK, "--model", f"{provider}/deepseek-flash").code == 0
    assert ["nothing was run" in it for it in model.last.results.values()] == [True] * 3
    assert dsh("session", "verify").code == 0


def event(**delta):
    return b"data: %b\n\n" % json.dumps({"choices": [{"delta": delta}]}).encode()


@pytest.mark.parametrize(
    ("chunks", "words"),
    [
        (lambda: [b"data: " + b"x" * (1 << 20)] * 65, "event is over 64 MiB"),
        (lambda: [b":" + b"x" * (1 << 20) + b"\n\n"] * 257, "reply is over 256 MiB"),
        (lambda: [b'data: {"a":%b\n\n' % ABYSS.encode()], "unreadable event"),
        (
            lambda: [event(reasoning_details=[{"a": json.loads(DEEP)}]), b"data: [DONE]\n\n"],
            "deeper than 128",
        ),
    ],
)
def test_a_stream(dsh, user, model, chunks, words):
    user.write_patch([{"id": "llm-retry", "config": {"retries": 0}}])
    model.script = [Raw(chunks())]
    result = dsh(*TASK)
    assert (result.code, words in result.stderr) == (1, True), result.stderr


def test_frames(dsh):
    params = [f'"{"x" * (33 << 20)}"', DEEP, ABYSS]
    lines = [f'{{"id":{n},"method":"initialize","params":{it}}}\n' for n, it in enumerate(params)]
    answers = dsh("run", "--profile", "sdk", stdin="".join(lines)).json_lines
    said = {it["id"]: it["error"]["message"] for it in answers}
    assert "over the limit" in said[0]
    assert "deeper than 128" in said[1]
    assert "not valid JSON" in said[2]
