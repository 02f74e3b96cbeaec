import sys

import pytest

from dsh.approval import ONCE, Decision, approval_request
from dsh.testing import call

SHAPES = '''
    class Shape:
        def área(self) -> float:
            """How large it is."""
            return 0.0


    class Square(Shape):
        def área(self) -> float:
            return 1.0
'''
USE = "from shapes import Shape\r\n\r\nname = '😀😀界'; size = Shape().área()\r\nold: int = 'a'\r\n"
# Pushes a problem for each line that holds "bad", and dies at a question about line 2.
FAKE = r"""
    import json, sys

    def send(**fields):
        body = json.dumps(fields).encode()
        sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        sys.stdout.flush()

    while header := sys.stdin.buffer.readline():
        sys.stdin.buffer.readline()
        message = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
        method, given = message.get("method"), message.get("params")
        if method == "initialize":
            send(id=message["id"], result={"capabilities": {"hoverProvider": True}})
        elif method == "textDocument/hover":
            if given["position"]["line"] == 1:
                sys.exit("it hurt")
            send(id=message["id"], result={"contents": [str(given["position"]["character"])]})
        elif method in ("textDocument/didOpen", "textDocument/didChange"):
            document = given["textDocument"]
            text = given.get("contentChanges", [document])[0]["text"]
            found = [
                {"range": {"start": {"line": number, "character": 0}}, "message": line}
                for number, line in enumerate(text.splitlines()) if "bad" in line
            ]
            report = {"uri": document["uri"], "diagnostics": found}
            if "mute" not in text:
                send(method="textDocument/publishDiagnostics", params=report)
        elif method == "shutdown":
            send(id=message["id"], result=None)
"""


def row(command, extension, **config):
    servers = [{"command": command, "languages": {extension: "python"}}]
    return {"id": "tool-lsp", "disabled": False, "config": {"servers": servers, **config}}


@pytest.fixture
def lsp(harness):
    async def ask(operation, file_path, line, **where):
        given = {"operation": operation, "file_path": file_path, "line": line, **where}
        return (await harness.call("lsp", **given)).text

    return ask


@pytest.fixture
def fake(user):
    user.write("a.x", "\ufeff😀 word a.word\nbad old\n")
    return [sys.executable, str(user.write("server.py", FAKE))]


async def edit(harness, path, old, new):
    await harness.call("read", file_path=path)
    return (await harness.call("edit", file_path=path, old_string=old, new_string=new)).text


async def test_positions_and_mistakes(harness, lsp, fake, user):
    await harness.start(patch=[row(fake, ".x")])
    assert await lsp("hover", "a.x", 1, character=3) == "3"
    assert await lsp("hover", "a.x", 1, symbol="word") == "3"
    assert await lsp("hover", "a.x", 1, symbol="a.word") == "10"
    assert "is not on line 1" in await lsp("hover", "a.x", 1, symbol="wor")
    assert "from 1 to 14" in await lsp("hover", "a.x", 1, character=0)
    assert "from 1 to 3" in await lsp("hover", "a.x", 9, character=1)
    assert "does not offer" in await lsp("findReferences", "a.x", 1, character=1)
    assert "does not exist" in await lsp("hover", "b.x", 1, character=1)
    user.write("a.unknown", "a")
    assert "no language server for a.unknown" in await lsp("hover", "a.unknown", 1, character=1)


async def test_a_server_that_died_is_named_and_started_again(harness, lsp, fake):
    await harness.start(patch=[row(fake, ".x")])
    assert "it hurt" in await lsp("hover", "a.x", 2, character=1)
    assert await lsp("hover", "a.x", 1, character=1) == "0"


async def test_an_edit_brings_new_problems_only_while_a_server_runs(harness, lsp, fake):
    await harness.start(patch=[row(fake, ".x", diagnostics_wait=1)])
    assert "problems" not in await edit(harness, "a.x", "old", "old\nbad unseen")
    await lsp("hover", "a.x", 1, character=1)
    text = await edit(harness, "a.x", "bad old", "fine\nbad new\nbad old")
    assert text.endswith(":\n3:1: error: bad new")
    assert await edit(harness, "a.x", "fine", "mute") == "Edited a.x at line 2."


async def test_with_no_sandbox_a_server_needs_approval_once(harness, lsp, fake):
    await harness.start(patch=[row(fake, ".x"), {"id": "sandbox", "disabled": True}])
    assert "needs approval" in await lsp("hover", "a.x", 1, character=1)
    asked = []

    @harness.ctx.on(approval_request)
    async def allow(request):
        asked.append(request.command)
        return Decision(ONCE)

    assert [await lsp("hover", "a.x", 1, character=1) for _ in "ab"] == ["0", "0"]
    assert asked == [" ".join(fake)]


def test_through_the_command(cli, model, user, fake):
    user.write_patch([row(fake, ".x")])
    model.script = [call("lsp", operation="hover", file_path="a.x", line=1, character=3), "Done."]
    assert cli.headless("Go.").code == 0
    assert model.last.last_result == "3"


@pytest.mark.counterpart
@pytest.mark.parametrize("command", [("ty", "server"), ("basedpyright-langserver", "--stdio")])
async def test_real_servers(harness, install, lsp, user, command):
    program = install.venv("ty", "basedpyright") / "bin" / command[0]
    user.write("shapes.py", SHAPES)
    user.write("my use 界.py", USE.encode("utf-8-sig"))
    await harness.start(patch=[row([program, *command[1:]], ".py", diagnostics_wait=60)])

    use = "my use 界.py:3:30: name = '😀😀界'; size = Shape().área()"
    found = await lsp("findReferences", "shapes.py", 2, symbol="área")
    assert use in found.split("\n")
    definition = "shapes.py:2:9: def área(self) -> float:"
    assert await lsp("goToDefinition", "my use 界.py", 3, character=30) == definition
    assert "How large it is" in await lsp("hover", "my use 界.py", 3, symbol="área")
    assert "shapes.py:7:7:" in await lsp("goToImplementation", "shapes.py", 1, symbol="Shape")

    changes = "sed -i '1i # moved' shapes.py; echo 'import shapes; shapes.Shape().área()' > new.py"
    await harness.call("bash", command=changes)
    assert (await lsp("goToDefinition", "my use 界.py", 3, character=30)).startswith(
        "shapes.py:3:9"
    )
    assert "new.py:1:31:" in await lsp("findReferences", "shapes.py", 3, symbol="área")

    text = await edit(harness, "my use 界.py", "Shape().área()", "missing")
    assert "\n3:22: error: " in text
    assert "\n4:" not in text
