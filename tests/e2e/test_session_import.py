"""`dsh session import`. The counterpart tests have the original write the logs."""

import base64
import io
import json
import subprocess
from pathlib import Path

import pytest
import zstandard

from dsh.testing import Failure, Model, Reply, Request, call

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
INSTALL_PEERS = Path(__file__).parents[2] / "scripts/race/install-peers"


def imported(cli, *arguments, code=0):
    result = cli.run("session", "import", *arguments, "--json")
    assert result.code == code, result.stderr
    return json.loads(result.stdout)


def lines_of(*events, version=4):
    header = {"type": "session", "version": version, "id": "session-abc", "createdAt": 1e12}
    numbered = (
        {"type": kind, "seq": seq, "time": 1e12, "data": data}
        for seq, (kind, data) in enumerate(events)
    )
    return [json.dumps(line).encode() + b"\n" for line in (header, *numbered)]


def text(words):
    return [{"type": "text", "text": words}]


SAME_ID = {"type": "tool-call", "id": "c", "name": "read", "arguments": "{}"}
CRASHED = lines_of(
    ("permission/preset", {"preset": "danger-full-access"}),
    ("turn/start", {"turn": 1}),
    ("step/start", {"turn": 1, "step": 1}),
    ("user/message", {"content": text("你好 \ud83d"), "source": {"kind": "user"}}),
    ("goal/change", {"goal": "theirs"}),
    ("assistant/message", {"message": {"content": [SAME_ID] * 3}}),
    ("tool/result", {"message": {"role": "tool", "toolCallId": "c", "content": text("one")}}),
    ("user/message", {"content": text(5)}),
    ("tool/result", {"message": {"role": "tool", "toolCallId": "c", "content": text("two")}}),
)
SAVED = {
    "plain": b"".join(CRASHED),
    "BOM and CRLF": b"\xef\xbb\xbf" + b"".join(CRASHED).replace(b"\n", b"\r\n").rstrip(),
    "zstd, torn": b"".join(map(zstandard.compress, [*CRASHED, CRASHED[1]]))[:-9],
}


@pytest.mark.parametrize("form", SAVED)
def test_a_crashed_log_with_repeated_ids_goes_on(cli, model, user, form):
    (report,) = imported(cli, user.write("session.jsonl", SAVED[form]))
    assert (report["title"], report["notes"]) == ("你好 \ufffd", ["skipped damaged lines: 9."])
    model.script = ["on"]
    assert cli.headless("--resume", report["id"], "go on").stdout == "on\n"
    assert [it[:6] for it in model.last.results.values()] == ["one", "two", "Error:"]
    assert user.events("permission/preset")[-1]["data"] == {"preset": "workspace-write"}
    assert user.events("original/goal/change")


def test_what_is_not_a_known_log_is_named_and_the_rest_imported(cli, user):
    paths = [
        user.write("newer", lines_of(version=5)[0]),
        user.write("picture", PIXEL),
        user.write("empty", b""),
        user.write("good", SAVED["plain"]),
        user.workspace / "good",
    ]
    reports = imported(cli, *paths, code=1)
    assert [it["status"] for it in reports] == [*["failed"] * 3, "imported", "already imported"]
    assert "log format 5" in reports[0]["notes"][0]
    assert len(user.logs) == 1
    missing = cli.run("session", "import")
    assert (missing.code, "there is no log at" in missing.stderr) == (2, True)


@pytest.fixture(params=["dsh-npm", "dsh-bin"])
def original(request, install, user):
    """Runs a task in the original, in the user's own home, and gives its last request."""
    name = request.param
    peers = install.once(
        [name, INSTALL_PEERS.read_text()],
        lambda folder: install.run(str(INSTALL_PEERS), folder, name),
    )
    if name == "dsh-npm":
        argv = [peers / "node/bin/node", peers / name / "node_modules/@deepseek-ai/dsh/lib/bin.js"]
    else:
        argv = [
            *peers.glob(f"{name}/lib/*/site-packages/*/runtime/deepseek-harness-sdk-runtime-*64")
        ]
        reporters = ("session-log-deepseek", "plugin-package-inventory-deepseek")
        user.write_patch([{"id": it, "disabled": True} for it in reporters], "cordis.patch.yml")

    def run(script) -> Request:
        with Model(script, strict=False) as theirs:
            env = {**user.env, **theirs.environment, "DSH_TELEMETRY_DISABLED": "1"}
            command = [*argv, "--profile", "headless", "读一下"]
            options = {"cwd": user.workspace, "stdin": subprocess.DEVNULL, "timeout": 120}
            subprocess.run(command, env=env, check=True, capture_output=True, **options)
            return theirs.last

    run.sees_images = name == "dsh-bin"
    return run


@pytest.mark.counterpart
@pytest.mark.parametrize("plain", [False, True])
def test_the_originals_conversation_goes_on(original, cli, model, user, plain):
    user.write("a.txt", "你好 alpha\n")
    user.write("p.png", PIXEL)
    reads = [call("read", file_path="a.txt"), call("read", file_path="nope")]
    todo = call("todo_write", todos=[{"content": "x", "status": "pending"}])
    theirs = original(
        [Reply("look", reads, "hm"), call("read_image", file_path="p.png"), todo, "end"]
    )
    (log,) = (user.dsh_home / "sessions").rglob("*.zstd")
    if plain:
        frames = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(log.read_bytes()))
        log.with_suffix("").write_bytes(frames.readall())
        log.unlink()

    (report,) = imported(cli)

    assert (report["title"], report["notes"]) == ("A scripted aside", [])
    model.script = ["going on"]
    assert cli.headless("--continue", "and now?").stdout == "going on\n"
    # On the wire, the original adds a note to an image.
    ours = model.last.results
    assert ours == {key: it[: len(ours[key]) or None] for key, it in theirs.results.items()}
    assert "1: 你好 alpha" in next(iter(ours.values()))
    assert model.last.user_texts[0] == "读一下"
    replies = [it for it in model.last.messages if it["role"] == "assistant"]
    assert (replies[0]["reasoning_content"], replies[-1]["content"]) == ("hm", "end")
    assert [it.read_bytes() for it in user.dsh_home.glob("images/*")] == [
        PIXEL
    ] * original.sees_images
    assert user.events("todo/write")
    assert cli.run("session", "verify").code == 0


@pytest.mark.counterpart
def test_the_originals_compaction_holds(original, cli, model, user):
    user.write("big.txt", "a long line of text here\n" * 600)
    reads = [call("read", file_path="big.txt", offset=offset) for offset in (1, 2, 3)]
    overflow = Failure(400, "maximum context length is 1000 tokens", code="context_length_exceeded")
    theirs = original([*reads, overflow, "THE SUMMARY", "end"])
    imported(cli)
    model.script = ["going on"]
    assert cli.headless("--continue", "and now?").code == 0
    assert "THE SUMMARY" in model.last.user_texts[0]
    assert model.last.results == theirs.results
    assert "pruning and compaction: step 4" in cli.run("session", "show").stdout
