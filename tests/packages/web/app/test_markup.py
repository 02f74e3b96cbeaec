import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dsh.web
from dsh.web import code, conceal, diff, markdown, reveal
from dsh.web_chat._streams import Stream

TAGS = "p a em strong s code pre div span button i h1 h2 h3 h4 h5 h6 ul ol li hr br blockquote"
PIECES = [
    *("<script>", "</pre>", "<img src=x onerror=a>", '"', "'", "&lt;", "\n", "\n\n", " ", "x"),
    *("![a](", "[a](", ")", "javascript:a", "http://h/", "//h", "/api/x", "data:text/html,a", "<"),
    *(
        ">",
        "```",
        "```html\n",
        "`",
        "| a |\n|:-:|\n",
        "# ",
        "- ",
        "1. ",
        "[a]: ",
        "[a]",
        "@@ -1 +1",
    ),
]


class Inert(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag in f"{TAGS} table thead tbody tr th td".split()
        for name, value in attributes:
            assert name in ("class", "href", "target", "rel", "title", "type", "data-copy", "start")
            assert name != "href" or value.startswith("http://")


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_text_stays_text(text):
    for html in (markdown(text), code(text, "html"), code(text, text), diff(text)):
        Inert().feed(str(html))


def test_an_image_becomes_a_link_and_control_characters_show():
    assert ">[logo]</a>" in markdown("![logo](http://h/a.png)")
    assert r"a\u202eb\x1b" in code("a\u202eb\x1b")


def test_a_diff_numbers_both_sides_and_tells_lines_from_file_names():
    rows = re.findall(
        r'"(\w+)"><i>(\d*)</i><i>(\d*)', diff("--- a\n+++ b\n@@ -7,2 +9,2 @@\n x\n--- y\n+z")
    )
    assert rows[3:] == [("same", "7", "9"), ("del", "8", ""), ("add", "", "10")]
    assert [row[0] for row in rows[:3]] == ["file", "file", "hunk"]


def test_a_diff_counts_lines_that_look_like_file_names_or_are_empty():
    text = "@@ -1,3 +1,3 @@\n--- a\n+++ b\n\n x\n--- c\n+++ c\n@@ -5 +5 @@\n-y\n+z\n"
    rows = [" ".join(it) for it in re.findall(r'"(\w+)"><i>(\d*)</i><i>(\d*)', diff(text))]
    assert rows[1:7] == ["del 1 ", "add  1", "same 2 2", "same 3 3", "file  ", "file  "]


@pytest.mark.parametrize("depth", [9, 10, 29, 30, 31, 32, 33, 70, 200])
def test_no_depth_of_nesting_hides_text(depth):
    outline = "".join(f"{'  ' * it}- item{it};\n" for it in range(depth))
    for text in (outline, "> " * depth + f"item{depth - 1};\n"):
        html = markdown(f"{text}\n**after**")
        assert f"item{depth - 1};" in html
        assert ("<strong>after" if depth <= 30 else "after") in html


@pytest.mark.parametrize(
    "text",
    ["![" * 40_000, "*a " * 30_000, "- a\n" * 20_000, f"{'|a' * 99}\n{'|-' * 99}\n" + "a\n" * 900],
    ids=["brackets", "emphasis", "list", "table"],
)
def test_markdown_that_takes_long_to_parse_is_shown_plain(text):
    assert markdown(text) == code(text)


def test_a_long_reply_is_still_formatted_and_its_first_code_coloured():
    prose = "Some **bold** text and `code` here, in a sentence of the usual length.\n\n" * 500
    html = markdown(prose + f"```python\n{'pass  # ' + 'x' * 9000}\n```\n" * 3)
    assert (html.count("<strong>"), html.count(">pass</span>")) == (500, 2)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**注意。**内容", "<strong>注意。</strong>内容"),
        ("这是**“重点”**内容", "这是<strong>“重点”</strong>内容"),
        ("**甲**、**乙**", "<strong>甲</strong>、<strong>乙</strong>"),
        ("用**`ls`**看", "用<strong><code>ls</code></strong>看"),
        ("长 * 宽 * 高", "长 * 宽 * 高"),
        ("**a.**b", "**a.**b"),
    ],
)
def test_emphasis_needs_no_spaces_in_chinese(text, html):
    assert markdown(text) == f"<p>{html}</p>\n"


BLOCKS = [
    "word " * 150,
    "```\na\n\nb\n```",
    "````\n```\n\nx\n````",
    "1. a\n\n   b\n\n2. c",
    "# h",
    "> q",
]


@given(st.lists(st.sampled_from(BLOCKS), max_size=10).map("\n\n".join), st.integers(1, 300))
def test_a_stream_in_pieces_looks_like_the_whole_reply(text, size):
    stream = Stream()
    for at in range(0, len(text), size):
        stream.tail += text[at : at + size]
        stream.settle()
    assert "".join(markdown(it) for it in [*stream.pieces, stream.tail]) == markdown(text)


def test_secrets_are_hidden_and_come_back():
    stored = {"api_key": "s1", "api_key_env": "K", "max_tokens": 5, "env": {"A": "s2", "B": "${B}"}}
    shown = conceal(stored)
    assert shown == stored | {"api_key": "(hidden)", "env": {"A": "(hidden)", "B": "${B}"}}
    assert reveal(shown, stored) == stored


def test_every_word_of_the_interface_has_its_chinese():
    family = Path(dsh.web.__file__).parents[4]
    tables = [json.loads(it.read_bytes()) for it in family.glob("web-*/src/dsh/*/static/zh.json")]
    chinese = {english: it for table in tables for english, it in table.items()}
    said = r"""(?:\bt\(|toast=|\.panel\(ctx, |\.page\(ctx, "[^"]*", )(["'])(.+?)\1"""
    files = [it for kind in ("py", "html") for it in family.glob(f"web*/src/**/*.{kind}")]
    used = {found[2] for file in files for found in re.finditer(said, file.read_text())}
    assert len(used) > 200
    assert used - chinese.keys() == set()
    for english, translated in chinese.items():
        assert set(re.findall(r"{\w+}", english)) == set(re.findall(r"{\w+}", translated))
