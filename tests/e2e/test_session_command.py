import json
import select
import socket
import sqlite3

import pytest

from dsh.testing import Call, Failure, Hold, Reply, call


@pytest.fixture
def recorded(cli, model, user):
    """The id of a session of three steps."""
    model.script = [
        Reply("look", [call("bash", command="seq 30000; echo 1 > made")], reasoning="hm"),
        Failure(500, headers={"retry-after": "0"}),
        call("read", file_path="made"),
        "答案 <img src=x> \x1b[2J ```",
    ]
    assert cli.headless("修复 the \x1b[31mparser").code == 0
    return user.logs[-1].stem


def data(cli, *arguments, code=0):
    result = cli.run("session", *arguments, "--json")
    assert result.code == code, result.stderr
    return json.loads(result.stdout)


def test_list_search_rename_and_export(cli, recorded, user):
    assert cli.run("session", "list", cwd=user.home).stdout == ""
    listed = cli.run("session", "list", "--all", cwd=user.home).stdout
    assert f"1      3  修复 the \\x1b[31mparser [{user.workspace}]" in listed
    assert cli.run("session", "rename", recorded[:4], "New", "name").code == 0
    (hit,) = data(cli, "search", "答案")
    assert (hit["session"]["title"], hit["matches"][0]["step"]) == ("New name", 3)
    markdown = cli.run("session", "export").stdout
    assert "````markdown\n答案 <img src=x> \\x1b[2J ```\n````" in markdown
    assert cli.run("session", "export", "-o", "copy.jsonl").code == 0
    assert (user.workspace / "copy.jsonl").read_bytes() == user.logs[0].read_bytes()
    assert data(cli, "replay", "copy.jsonl") == {"steps": 3, "difference": None}


def test_show_gives_requests_cache_hits_and_breaks(cli, model, recorded, user):
    patch = user.write_patch([{"id": "persona", "config": {"text": "Be brief."}}], "brief.yml")
    model.script = ["four"]
    cli.headless("--continue", "--patch", patch, "--model", "deepseek-v4-pro", "more")
    shown, trajectory = cli.run("session", "show").stdout, data(cli, "show")
    assert trajectory["breaks"] == [{"step": 4, "causes": ["model", "prompt"]}]
    assert "the model changed and the system prompt changed: step 4" in shown
    usages = [event["data"]["usage"] for event in user.events("assistant/message")]
    cached, fresh = (
        sum(it.get(key, 0) for it in usages) for key in ("cacheReadTokens", "inputTokens")
    )
    assert cached
    assert f"Cache hits: {cached / (cached + fresh):.1%}" in shown
    assert ("You are dsh" in shown, "\x1b" in shown) == (True, False)
    assert [len(step["attempts"]) for step in trajectory["steps"]] == [1, 2, 1, 1]
    assert (
        cli.run("session", "show", "--request", "2").stdout.encode()
        == model.requests[2].body + b"\n"
    )
    assert "reasoning\n  hm" in cli.run("session", "show", "--step", "1").stdout
    difference = data(cli, "replay", code=1)["difference"]
    assert (difference["step"], difference["what"]) == (4, "the system prompt")


def test_verify_finds_a_changed_log(cli, recorded, user):
    assert cli.run("session", "verify")[:2] == (0, "Requests that match what was sent: 4 of 4.\n")
    log = user.logs[0]
    log.write_bytes(log.read_bytes().replace(b'"look"', b'"peek"'))
    assert [it["step"] for it in data(cli, "verify", code=1)["mismatches"]] == [2, 2, 3]
    refused = cli.run("session", "show", "--request", "3")
    assert (refused.code, refused.stdout) == (1, "")


def test_a_fork_goes_on_from_its_step(cli, model, recorded, user):
    original, before = user.logs[0], user.logs[0].read_bytes()
    copy = cli.run("session", "fork", recorded, "--step", "1").stdout.strip()
    model.script = ["forked"]
    assert cli.headless("--resume", copy, "another way").stdout == "forked\n"
    assert model.last.extends(model.requests[1])
    assert len(model.last.results) == 1
    assert data(cli, "verify", copy)["requests"] == 2
    assert original.read_bytes() == before


def test_delete_leaves_nothing_of_a_session_or_its_subagents(cli, model, recorded, user):
    def delegate(request):
        if "child task" in request.user_texts[-1] or request.results.keys() & {"sub"}:
            return "ok"
        return Reply(calls=[Call("subagent", {"description": "d", "prompt": "child task"}, "sub")])

    model.script = delegate
    assert cli.headless("--continue", "delegate").code == 0
    assert (len(user.logs), len(data(cli, "list")), len(data(cli, "search", "ok"))) == (2, 1, 2)
    assert list((user.dsh_home / "spill" / recorded).iterdir())

    assert cli.run("session", "delete", recorded).stdout.count("Deleted") == 2

    assert (user.logs, (user.dsh_home / "spill" / recorded).exists()) == ([], False)
    for folder, tables in {"snapshots": "snapshots blobs", "cache": "summaries texts"}.items():
        db = sqlite3.connect(next((user.dsh_home / folder).glob("*.sqlite")))
        assert [db.execute(f"SELECT * FROM {it}").fetchall() for it in tables.split()] == [[], []]


def test_bad_ids_and_newer_formats_change_nothing(cli, recorded, user):
    log = user.logs[0]
    for name in ("zz1", "zz2"):
        newer = log.read_bytes().replace(b'"version":1', b'"version":99', 1)
        log.with_stem(name).write_bytes(newer)
    before = {path: path.read_bytes() for path in user.logs}
    for arguments, code, message in (
        (["delete", recorded, "nope"], 2, "there is no session 'nope'"),
        (["delete", "zz"], 2, "2 sessions start with 'zz'"),
        (["delete", "zz1"], 1, "log format 99"),
        (["fork", "zz1"], 1, "Upgrade dsh"),
        (["fork", recorded, "--step", "0"], 2, "Give 1 to 3"),
    ):
        result = cli.run("session", *arguments)
        assert (result.code, message in result.stderr, result.stdout) == (code, True, "")
    assert ["format 99" in it["problem"] for it in data(cli, "list")] == [True, True, False]
    assert {path: path.read_bytes() for path in user.logs} == before


def test_a_session_in_use_can_be_read_and_forked_but_not_changed(cli, model, user):
    model.script = [call("bash", command="true"), Reply("late", hold=(hold := Hold()))]
    running = cli.start("headless", "task")
    hold.wait()
    session_id = user.logs[0].stem
    for arguments in (["delete", session_id], ["rename", session_id, "x"]):
        result = cli.run("session", *arguments)
        assert (result.code, "in use by another dsh" in result.stderr) == (1, True)
    copy = cli.run("session", "fork", session_id).stdout.strip()
    assert len(data(cli, "show", copy)["steps"]) == 1
    hold.release()
    assert running.wait()[:2] == (0, "late\n")


def test_checks_of_a_remote_profile_connect_to_nothing(cli, model, user):
    model.script = ["done"]
    cli.headless("go")
    with socket.create_server(("127.0.0.1", 0)) as server:
        config = {"host": "127.0.0.1", "port": server.getsockname()[1]}
        user.write_patch(
            [
                {"id": "fs-local", "name": "fs-remote"},
                {"id": "subprocess-local", "name": "subprocess-remote"},
                {"insert": [{"id": "ssh", "config": config}]},
            ]
        )
        assert cli.run("session", "verify").code == 0
        replayed = cli.run("session", "replay")
        assert (replayed.code, "needs another machine" in replayed.stderr) == (2, True)
        assert select.select([server], [], [], 0)[0] == []
