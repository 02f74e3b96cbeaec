import io
import json
import time

import pytest
from PIL import Image

from dsh.commands import Commands
from dsh.core import DshError
from dsh.history import HistoryEdited, Splice
from dsh.testing import call

SKILL = (
    "---\nname: {name}\ndescription: Does {name} things.\n{more}---\nSteps of {name}: $ARGUMENTS\n"
)


def told(request):
    return "\n".join(request.user_texts)


def warnings(harness):
    return [it["data"]["text"] for it in harness.events("notice")]


def write_skill(user, name, root=".agents/skills", more=""):
    return user.write(f"{root}/{name}/SKILL.md", SKILL.format(name=name, more=more))


def picture(size=(8, 8), kind="PNG"):
    Image.new("RGB", size, "red").save(file := io.BytesIO(), kind)
    return file.getvalue()


async def test_instructions_come_from_the_home_and_from_the_root_down(harness, model, user):
    user.write(user.dsh_home / "AGENTS.md", "rule-home")
    user.write(user.folder / "AGENTS.md", "rule-outside")
    user.write(".git/HEAD", "ref: refs/heads/topic\n")
    user.write("AGENTS.md", "rule-root")
    user.write("CLAUDE.md", "rule-root")
    user.write("app/CLAUDE.md", "rule-app")
    user.write("app/AGENTS.local.md", "rule-local")
    model.script = ["Ok."]
    await harness.start(agent=False)
    await harness.new_agent(user.workspace / "app")
    await harness.run("Hi.")
    text = told(model.last)
    rules = [word for word in text.split() if word.startswith("rule-")]
    assert rules == ["rule-home", "rule-root", "rule-app", "rule-local"]
    assert "rule-" not in model.last.system
    assert "on branch topic" in text
    assert time.strftime("%Y") in text


async def test_deeper_instructions_arrive_once_and_outlast_a_resume_and_an_edit(
    harness, model, user
):
    user.write("lib/AGENTS.md", "rule-lib")
    user.write("other/AGENTS.md", "rule-other")
    user.write("lib/deep/a.py", "x")
    read = call("read", file_path="lib/deep/a.py")
    model.script = [read, read, "Ok.", "Ok."]
    await harness.run("Hi.")
    assert [told(it).count("rule-lib") for it in model.requests] == [0, 1, 1]
    assert model.last.extends(model.requests[0])
    agent = await harness.resume()
    model.script = ["Ok.", "Ok."]
    await harness.run("Again.")
    agent.session.append(HistoryEdited("compaction", (Splice(0, agent.history.seqs[-1]),)))
    await harness.run("More.")
    assert told(model.last).count("rule-lib") == 1
    assert "rule-other" not in told(model.last)


async def test_changed_instructions_are_appended(harness, model, user):
    file = user.write("AGENTS.md", "rule-one")
    model.script = ["Ok."] * 3
    await harness.run("Hi.")
    file.write_text("rule-two")
    await harness.run("Hi.")
    assert "rule-two" in told(model.last)
    file.unlink()
    await harness.run("Hi.")
    assert "There are none now" in model.last.user_texts[-2]
    assert model.last.extends(model.requests[0])


async def test_unusable_instructions_are_named_and_long_ones_cut(harness, model, user):
    user.write(user.dsh_home / "AGENTS.md", "rule-short")
    user.write(user.dsh_home / "credentials.yml", "OTHER_KEY: very-secret")
    user.write("AGENTS.md", "long " * 30_000)
    user.write("CLAUDE.md", "wide".encode("utf-16"))
    (user.workspace / "AGENTS.local.md").symlink_to(user.dsh_home / "credentials.yml")
    model.script = ["Ok."]
    await harness.run("Hi.")
    assert "rule-short" in told(model.last)
    assert "very-secret" not in told(model.last)
    assert len(told(model.last)) < 68_000
    said = "\n".join(warnings(harness))
    assert "CLAUDE.md is not UTF-8" in said
    assert f"Only the start of {user.workspace}/AGENTS.md" in said


async def test_skills_are_listed_loaded_on_demand_and_picked_up_live(harness, model, user):
    write_skill(user, "deploy")
    user.write(user.dsh_home / "skills/deploy.md", "---\ndescription: Hidden.\n---\nx")
    user.write(user.home / ".agents/skills/flat.md", "---\ndescription: Flat one.\n---\nx")
    model.script = [call("skill", name="deploy"), "Ok.", "Ok."]
    await harness.run("Hi.")
    first = told(model.requests[0])
    assert "- deploy: Does deploy things.\n- flat: Flat one." in first
    assert "Steps of" not in first
    assert "Steps of deploy" in model.last.last_result
    write_skill(user, "review", ".dsh/skills")
    await harness.run("Hi.")
    assert "- review:" in told(model.last)
    assert model.last.extends(model.requests[0])
    assert "Did you mean 'review'" in (await harness.call("skill", name="revue")).text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"No front matter", "must start with"),
        (b"---\nname: bad\n---\nx", "`description` must be a text"),
        (b"---\nname: bad\ndescription: Use when: needed\n---\nx", "SKILL.md:3: not valid YAML"),
        (b"---\nname: two words\ndescription: d\n---\nx", "SKILL.md:2: a name has"),
        ("---\ndescription: d\n---\nx".encode("utf-16"), "not UTF-8"),
        (b"---\ndescription: d\n---\n" + b"x" * 300_000, "over 256 KiB"),
    ],
    ids=["bare", "undescribed", "yaml", "name", "utf-16", "huge"],
)
async def test_one_bad_skill_is_named_and_the_others_load(harness, model, user, content, cause):
    windows = b"\xef\xbb\xbf\r\n--- \r\ndescription: >\r\n  Saved on\r\n  Windows.\r\n---\r\nx"
    user.write(".agents/skills/good/SKILL.md", windows)
    bad = user.write(".agents/skills/bad/SKILL.md", content)
    model.script = ["Ok."] * 2
    await harness.run("Hi.")
    await harness.run("Hi.")
    assert "- good: Saved on Windows." in told(model.last)
    (warning,) = warnings(harness)
    assert str(bad) in warning
    assert cause in warning


async def test_a_skill_is_a_command_unless_it_says_otherwise(harness, model, user):
    write_skill(user, "ship", more="disable-model-invocation: true\n")
    write_skill(user, "inner", more="user-invocable: no\n")
    model.script = ["Ok."]
    await harness.start()
    commands = harness.get(Commands)
    await commands.run("/ship version 2", harness.agent, None)
    await harness.agent.idle()
    assert "Steps of ship: version 2" in told(model.last)
    assert "- ship" not in told(model.last)
    assert (await harness.call("skill", name="ship")).is_error
    with pytest.raises(DshError, match="no command /inner"):
        await commands.run("/inner", harness.agent, None)


async def test_an_image_is_stored_once_and_sent(harness, model, user):
    user.write("a.png", picture())
    user.write("b.png", picture())
    model.script = [call("read_image", file_path=it) for it in ("a.png", "b.png")] + ["Red."]
    await harness.run("Look.")
    assert model.last.body.count(b"data:image/png;base64,") == 2
    assert len(list((user.dsh_home / "images").iterdir())) == 1
    assert "base64" not in json.dumps(harness.events())


async def test_images_that_a_provider_would_refuse_never_reach_it(harness, user):
    user.write("wide.jpg", picture((9000, 30), "JPEG"))
    user.write("torn.png", picture((300, 300))[:200])
    user.write("text.png", "words")
    assert not (await harness.call("read_image", file_path="wide.jpg")).is_error
    (stored,) = (user.dsh_home / "images").iterdir()
    with Image.open(stored) as image:
        assert image.width == 2000
    assert "is damaged" in (await harness.call("read_image", file_path="torn.png")).text
    assert "not a PNG" in (await harness.call("read_image", file_path="text.png")).text


async def test_a_model_that_cannot_see_is_told_so(harness, user):
    user.write("a.png", picture())
    await harness.start(flags={"--model": "deepseek-v4-pro"})
    result = await harness.call("read_image", file_path="a.png")
    assert "deepseek/deepseek-v4-pro cannot see images" in result.text


def test_an_image_goes_with_the_task(cli, model, user):
    user.write("a.png", picture())
    model.script = ["Red."]
    assert cli.headless("--image", "a.png", "What colour?").stdout == "Red.\n"
    assert b"data:image/png" in model.last.body
    blind = cli.headless("--image", "a.png", "--model", "deepseek-v4-pro", "What colour?")
    assert blind.code == 2
    assert "cannot see images" in blind.stderr


def test_a_headless_task_can_name_a_skill(cli, model, user):
    write_skill(user, "ship")
    model.script = ["Ok."]
    assert cli.headless("/ship the fix").code == 0
    assert model.last.user_texts[-2] == "/ship the fix"
    assert model.last.user_texts[-1].endswith("Steps of ship: the fix")
