import pytest

from dsh.approval import ApprovalRequest, ApprovalRules, Approvals
from dsh.commands import Commands
from dsh.core import DshError

FULL = "danger-full-access"


@pytest.fixture
async def ask(harness, person):
    """Puts a request, runs nothing, and gives the id of the choice."""
    await harness.start()
    person.sits_down("deny")

    async def ask(command=None, says="deny", **fields):
        person.says = says
        fields = {"tool": "bash", "grant": FULL, **fields}
        request = ApprovalRequest(agent=harness.agent, reason="", command=command, **fields)
        return (await harness.get(Approvals).ask(request)).choice.id

    return ask


async def test_each_part_is_judged(ask, person, user):
    await ask("git push origin main 2>&1 | tail -5", "always")
    assert person.asked[0].choices[2].label == (
        "Always allow: `git push` with any arguments, exactly `tail -5` "
        f"({FULL}, in {user.workspace})"
    )
    for command in (
        "git push",
        "git  'push' -u \"a b\" # note",
        "(git push a && git push HEAD~1) >/dev/null; tail -5",
        "git push \\\n origin",
    ):
        assert await ask(command) == "rule", command
    for command in (
        "git pushy",
        "git -c a=b push",
        "tail -5 file",
        *(f"git push{glue}other" for glue in (";", "&&", "||", "|", "&", "\n", "\r", " # x\n")),
        "git push $(other)",
        'git push "`other`"',
        "git push <(other)",
        "git push > file",
        "git push >/dev/null > file",
        "> file git push",
        "tail -5 2>/dev/null file",
        "git push <<E\n$(other)\nE",
        "X=1 git push",
        "PATH=.; git push",
        "git() { other; }; git push",
        "cd elsewhere && git push",
        "git push 'unclosed",
        "git push\\\nother",
        "git push a\\ #;other",
        "git push {a,b}*",
        "git push; [[ $(other) ]]",
        "git push; ((x=1))",
        "#",
    ):
        assert await ask(command) == "deny", command


async def test_only_what_is_missing_is_offered_and_whatever_was_chosen_matches(ask, person):
    await ask("npm test", "session")
    await ask("npm test && python x.py && uv run pytest -q")
    label = person.asked[-1].choices[1].label
    assert "session: exactly `python x.py`, `uv run pytest` with any arguments (" in label
    for command in ("cd a && rm x", "for f in *; do cat $f; done", "cat > f <<E\na\nE", "a 'b"):
        await ask(command, "session")
        assert await ask(command) == "rule"
    await ask("touch ~/* > log && make; X=1; make b", "session")
    assert await ask("make; touch ~/* > log") == "rule"
    for command in ("make b", "rm x", "cd a || rm x", "cd b && rm x", "cat > f <<E\nb\nE"):
        assert await ask(command) == "deny"


async def test_a_rule_holds_for_one_grant_tool_and_path(ask):
    await ask("ls", "session", grant="workspace-write")
    await ask(says="session", tool="edit", path="/a")
    assert [await ask("ls"), await ask("ls", grant="workspace-write")] == ["deny", "rule"]
    assert await ask("ls", tool="pwsh", grant="workspace-write") == "deny"
    assert [await ask(tool="edit", path=it) for it in ("/a", "/a/b")] == ["rule", "deny"]


async def test_how_long_and_where_rules_last(ask, harness, user, model):
    model.script = ["Hello."]
    await harness.run("Hello.")
    await ask("one", "session")
    await ask("two", "always")
    await harness.resume()
    await harness.new_agent(parent=harness.agent)
    assert [await ask("one"), await ask("two")] == ["rule", "rule"]
    await harness.new_agent(user.home)
    assert await ask("two") == "deny"
    await harness.new_agent()
    assert [await ask("one"), await ask("two")] == ["deny", "rule"]
    (saved,) = (rules := harness.get(ApprovalRules)).saved()
    assert saved.text in await harness.get(Commands).run("/rules", harness.agent, None)
    rules.remove(saved.id)
    assert await ask("two") == "deny"
    with pytest.raises(DshError, match="no saved rule"):
        rules.remove(saved.id)


@pytest.mark.parametrize("text", ['{"version": 1, "rules": [', '{"version": 2, "rules": 0}'])
async def test_an_unreadable_file_allows_nothing_and_is_kept(ask, harness, user, person, text):
    file = user.write(user.dsh_home / "approval-rules.json", text)
    assert await ask("ls") == "deny"
    assert [it.id for it in person.asked[0].choices] == ["once", "session", "deny"]
    assert str(file) in harness.events("notice")[0]["data"]["text"]
    assert file.read_text() == text
