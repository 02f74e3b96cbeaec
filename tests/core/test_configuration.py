"""Profiles, patches and config, from files to filled classes."""

import codecs
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import attrs
import msgspec
import pytest

from dsh.core import ConfigError, Home, Host, Origin, Settings, parse_yaml


@pytest.fixture
def rows(as_user):
    def compose(*patches, profile="base"):
        files = [as_user.write(f"patch{at}.yml", text) for at, text in enumerate(patches)]
        host = Host(profile, files, home=Home(as_user.dsh_home))
        composition = host.compose()
        host.prepare(it for it in host.rows(composition) if len(it.layers) > 1 or it.path)
        return {row.id: row for row in composition.rows}

    return compose


def test_later_layers_win_and_replace_the_whole_config(rows, user):
    user.write_patch("patch: [{id: tools, config: {timeout: 1}}]", "profiles/mine.yml")
    assert rows(profile="mine")["tools"].config == {"timeout": 1}
    user.write_patch("- {id: tools, config: {max_parallel: 2}}")
    assert rows(profile="mine")["tools"].config == {"max_parallel": 2}
    patches = [f"- {{id: tools, config: {{timeout: {n}}}}}" for n in (3, 4)]
    row = rows(*patches, profile="mine")["tools"]
    assert (row.config, len(row.layers)) == ({"timeout": 4}, 5)


def test_a_patch_renames_disables_and_inserts(rows, user):
    user.write("greet.py", "from dsh.core import plugin\n@plugin\ndef greet(): ...")
    found = rows("""
        - {id: agent-loop, name: loop-eager}
        - insert:
            - id: group
              isolate: [tools]
              rows: [{id: greet, name: ./greet.py}, {id: more, name: tools}]
        - {id: group, disabled: true}
        - {id: greet, disabled: false}
    """)
    assert found["agent-loop"].name == "loop-eager"
    assert list(found)[-2:] == ["greet", "more"]
    assert found["greet"].path == user.workspace / "greet.py"
    assert (found["greet"].disabled, found["more"].disabled) == (False, True)
    assert found["more"].isolated == {"tools": "group"}


def test_the_homes_patch_may_name_another_profiles_row(rows, user):
    user.write_patch("- {id: headless, disabled: true}")
    assert "headless" not in rows()
    with pytest.raises(ConfigError, match="no row has the id 'headless'"):
        rows("- {id: headless, disabled: true}")


@pytest.mark.parametrize(
    ("patch", "line", "words"),
    [
        ("- id: tools\n- id: tols", 2, "Did you mean 'tools'"),
        ("- id: tools\n  disable: true", 2, "Did you mean 'disabled'"),
        ("- id: tools\n  disabled: maybe", 2, "must be true or false"),
        ("- id: agent-loop\n  name: loop-eagre", 2, "Did you mean 'loop-eager'"),
        ("- id: agent-loop\n  name: ./gone.py", 2, "there is no file"),
        ("- id: tools\n  config:\n    timeot: 1", 3, "Did you mean 'timeout'"),
        ("- id: tools\n  config:\n    timeout: soon", 3, "expected a number, not the text 'soon'"),
        ("- id: tools\n  config:\n    timeout: ${UNSET}", 3, "UNSET is not set"),
        ("- id: tools\n  config: {max_parallel: 0}", 2, "`max_parallel` must be at least 1"),
        ("- id: llm\n  config: {a: 1}", 2, "takes no config"),
        ("- insert:\n    - id: tools", 2, "is taken by"),
        ("id: tools", 1, "must be a list"),
        ("- tools", 1, "must be a mapping"),
        ("- disabled: true", 1, "`id` must be"),
        ("- id: tools\n  id: llm", 2, "duplicate key"),
        ("- id: tools\n\tdisabled: true", 2, "not tabs"),
        ("```yaml\n- id: tools\n```", 1, "remove the Markdown fence"),
        ("- id:\xa0tools\n  disabled: true", 2, "no-break space"),
        ("- id: TOOLS", 1, "Did you mean 'tools'"),
        ("- !!python/object/apply:os.getpid []", 1, "not valid YAML"),
    ],
)
def test_a_mistake_gives_file_line_and_remedy(rows, patch, line, words):
    with pytest.raises(ConfigError) as caught:
        rows(patch.encode())
    assert f"patch0.yml:{line}: " in str(caught.value)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("profile", "words"),
    [("bundles: [dsh-headles]", "Did you mean 'dsh-headless'"), ("bundle: []", "'bundles'")],
)
def test_a_mistake_in_a_profile(rows, user, profile, words):
    user.write_patch(profile, "profiles/mine.yml")
    with pytest.raises(ConfigError, match=f"mine.yml:1: .*{words}"):
        rows(profile="mine")
    with pytest.raises(ConfigError, match="Did you mean 'mine'"):
        rows(profile="mien")


TEXT = "# café\n- id: persona\n  config:\n    text: |\n      你好\n      é\n"


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode(),
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-16"),
        f"---\n{TEXT}...\n".encode(),
    ],
)
def test_a_patch_reads_the_same_however_it_was_saved(rows, saved):
    assert rows(saved)["persona"].config == {"text": "你好\né\n"}


LAUGHS = "- &a0 [x]\n" + "".join(f"- &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("- café".encode("latin-1"), "not UTF-8"),
        (b"#" * 2**21, "over 1 MiB"),
        (b"[" * 5000, "nests deeper"),
        (LAUGHS.encode(), "expands to more"),
        (b"&a [*a]", "expands to more"),
    ],
    ids=["latin-1", "large", "deep", "aliases", "recursive"],
)
def test_input_past_a_limit_is_refused(text, words):
    with pytest.raises(ConfigError, match=words):
        parse_yaml(text, Path("x.yml"))


@attrs.frozen
class Server:
    arguments: tuple[str, ...] = ()


@attrs.frozen
class Config:
    count: int = 1
    on: bool = False
    text: str = ""
    limit: float | None = None
    mode: Literal["a", "b"] = "a"
    file: Path | None = None
    words: Sequence[str] = ()
    groups: list[list[str]] = attrs.Factory(list)
    tags: frozenset[str] = frozenset()
    servers: list[Server] = attrs.Factory(list)
    extra: dict[str, Any] = attrs.Factory(dict)


def fill(**values):
    return Settings().fill(Config, values, Origin(Path("/folder/patch.yml")))


def test_variables_take_the_fields_type(monkeypatch):
    for name, value in {"N": "3", "B": "b", "EMPTY": ""}.items():
        monkeypatch.setenv(name, value)
    config = fill(limit="${N}", on="${NO:-true}", count="${EMPTY}", text="$${N} ${N}", file="f")
    assert config == Config(limit=3.0, on=True, text="${N} 3", file=Path("/folder/f"))
    config = fill(mode="${B}", extra={"a": ["${B}", {"c": "${N}"}]})
    assert msgspec.json.encode([config.mode, config.extra]) == b'["b",{"a":["b",{"c":"3"}]}]'


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"count": "2"}, "config.count: expected a whole number"),
        ({"count": True}, "config.count: expected a whole number"),
        ({"on": "false"}, "config.on: expected true or false"),
        ({"text": None}, "config.text: expected a text"),
        ({"mode": "c"}, "config.mode: expected one of 'a', 'b', not 'c'"),
        ({"words": "abc"}, "config.words: expected a list"),
        ({"groups": ["abc"]}, "config.groups.0: expected a list"),
        ({"tags": "abc"}, "config.tags: expected a list"),
        ({"servers": [{"arguments": "-v"}]}, "config.servers.0.arguments: expected a list"),
        ({"servers": [{"argumens": []}]}, "Did you mean 'arguments'"),
        ({"servers": ["x"]}, "config.servers.0 must be a mapping"),
        ({"extra": ["x"]}, "config.extra must be a mapping"),
    ],
)
def test_config_is_filled_strictly(values, words):
    with pytest.raises(ConfigError) as caught:
        fill(**values)
    assert words in str(caught.value)
