from pathlib import Path

import pytest

from dsh.testing import call

DOCS = Path(__file__).parents[2] / "docs"


def example(name):
    return (DOCS / "examples" / f"{name}.py").read_text()


@pytest.mark.parametrize("name", ["wordcount", "no_push", "notes", "reflect"])
def test_the_tutorial_shows_the_file(name):
    assert f"```python\n{example(name)}```" in (DOCS / "plugins.md").read_text()


def test_the_examples_run_together(cli, model, user):
    for name in ("wordcount", "no_push", "notes"):
        user.write_plugin(name, example(name))
    user.write_patch("- id: no_push\n  config: {phrases: [git push, npm publish]}\n")
    user.write("reflect.py", example("reflect"))
    assert cli.run("plugin", "enable", "./reflect.py", "--instead-of", "agent-loop").code == 0
    user.write("a.txt", "one two three")
    model.script = [
        call("count_words", file_path="a.txt"),
        call("bash", command="echo npm publish"),
        call("bash", command="echo fine"),
        call("remember", text="a"),
        call("remember", text="b"),
        "done",
    ]
    assert cli.headless("go").stdout == "done\n"
    counted, denied, allowed, _, noted = model.last.results.values()
    assert (counted, allowed.strip(), noted) == ("3", "fine", "Saved as note 2.")
    assert "is for the user to run" in denied
    assert model.last.user_texts[-1].startswith("Take stock")
