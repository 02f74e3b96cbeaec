import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh.questions import Option
from dsh.terminal import _stream
from dsh.terminal._dialog import Dialog
from dsh.terminal._diff import diff_lines
from dsh.terminal._files import matching
from dsh.terminal._images import image_paths
from dsh.terminal._lines import row, span, wrap
from dsh.terminal._stream import MarkdownStream, markdown

PIECES = st.sampled_from(
    [
        *("\n", "\n\n", "\r\n", " ", "    ", "word ", "数据，", "- ", "1. ", "> ", "# ", "**", "`"),
        *("```py\n", "```\n", "| a | b |\n", "|--|--|\n", '"""', "[a](b)", "<b>", "---"),
        *("\x1b[2J", "\x1b]0;x\x07", "\x9b", "\r", "&#13;", "&#x202e;", "\u202e", "\ud83d"),
    ]
)
TEXTS = st.lists(PIECES, max_size=30).map("".join)


def plain(lines):
    return ["".join(text for _, text in line) for line in lines]


def streamed(text, size, width=40):
    stream, lines = MarkdownStream(), []
    for at in range(0, len(text), size):
        stream.feed(text[at : at + size])
        lines += stream.take(width)
        stream.tail(width)
    return [*lines, *stream.take(width, final=True)]


@settings(max_examples=60)
@given(TEXTS, st.integers(1, 9))
def test_a_reply_reads_the_same_however_it_is_cut(text, size):
    assert plain(streamed(text, size)) == plain(markdown(text, 40))


@given(TEXTS, st.integers(1, 30))
def test_no_control_character_is_laid_out(text, width):
    stream = MarkdownStream()
    stream.feed(text)
    lines = [*stream.take(width), *stream.tail(width), *stream.take(width, final=True)]
    lines += [row(text), *wrap(text, width=width), *diff_lines(f"@@ -1 +1 @@\n+{text}", width)]
    assert not re.search("[\x00-\x1f\x7f-\x9f\u202e\ud800-\udfff]", "".join(plain(lines)))


@given(TEXTS, st.integers(4, 30))
def test_lines_fit_their_width(text, width):
    lines = [row(text, width=width), *wrap(text, width=width, first="› ")]
    assert max(map(span, lines)) <= width


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Use List<int> and <b>x</b>", ["Use List<int> and <b>x</b>"]),
        ("[a]: https://x.org", ["[a]: https://x.org"]),
        ("[a](https://x.org) <https://y.org>", ["a (https://x.org) https://y.org"]),
        ("9. a\n10. b\n    - c\n\n      d", ["9. a", "10. b", "    • c", "", "      d"]),
        ("- ```sh\n  ls\n  ```\n\n**end**", ["- ```sh", "  ls", "  ```", "", "end"]),
        ("````md\n```\n# x\n```\n````\n# y", ["````md", "```", "# x", "```", "````", "y"]),
        ("So:\n|a|b|\n|-|-|\n|1|2|", ["So:", "", "a │ b", "──┼──", "1 │ 2"]),
        ("```\n" + "x " * 40 + "\n```", ["```", "x " * 40, "```"]),
        ("用 Go " + "字" * 17 + "。好", ["用 Go " + "字" * 16, "字。好"]),
    ],
)
def test_markdown(text, expected):
    assert plain(streamed(text, 3)) == expected


def test_a_string_keeps_its_colour_across_frames():
    lines = streamed('```python\nx = """\n' + "if a\n" * 60 + '"""\nif b: pass\n```', 5)
    colours = {text: style for line in lines for style, text in line}
    assert (colours["if a"], colours["if"]) == ("ansigreen", "ansimagenta")


@pytest.mark.parametrize(
    ("start", "unit"),
    [("", "word "), ("", "字"), ("", "word\n"), ("", "- word\n"), ("|a|\n|-|\n", "|word|\n")],
)
def test_what_is_laid_out_grows_in_step_with_the_reply(monkeypatch, start, unit):
    sizes = []
    monkeypatch.setattr(_stream, "prose", lambda text, _: sizes.append(len(text)) or [row(text)])
    totals = []
    for count in (5000, 20_000):
        sizes.clear()
        shown = "".join(plain(streamed(start + unit * count, 200)))
        assert shown.count(unit.strip(" -|\n")) == count
        totals.append(sum(sizes))
    assert totals[1] < totals[0] * 4.5


def test_a_diff_has_line_numbers_and_marks_the_change():
    diff = (
        "--- a\n+++ b\n@@ -9,2 +9,2 @@\n same\n-x = one(1)\n+x = one(2)\n@@ -20 +20,0 @@\n--- y\n"
    )
    lines = list(diff_lines(diff, 40))
    expected = ["   9   same", "  10 - x = one(1)", "  10 + x = one(2)", "   ⋮", "  20 - -- y"]
    assert plain(lines) == expected
    assert ("reverse ansigreen", "2") in lines[2]


def test_file_names_match_by_start_then_part_then_letters():
    paths = ["src/", "docs/apply.md", "src/wrapper.py", "src/deep/App.py"]
    assert matching(paths, "app", 9) == ["docs/apply.md", "src/deep/App.py", "src/wrapper.py"]
    assert matching(paths, "sdap", 9) == ["src/deep/App.py"]
    assert matching(paths, "src/", 9) == ["src/wrapper.py", "src/deep/App.py"]
    assert matching(paths, "]^\\", 9) == []


@pytest.mark.parametrize(
    "text",
    ["see {}/a\\ b.PNG", "'{}/a b.PNG' is?", '@"a b.PNG"', "file://{}/a%20b.PNG", "(a\\ b.PNG)."],
)
def test_an_image_is_found_as_terminals_and_people_spell_it(tmp_path, text):
    (tmp_path / "a b.PNG").touch()
    found = image_paths(f"{text.format(tmp_path)} missing.png ~nobody/x.png", str(tmp_path))
    assert found == [tmp_path / "a b.PNG"]


@pytest.mark.parametrize(
    ("count", "keys", "picked"),
    [(9, "1", 1), (13, "1", None), (13, "12", 12), (13, "10", 10), (13, "2", 2), (13, "0", None)],
)
async def test_a_number_picks_an_option_once_it_is_whole(count, keys, picked):
    dialog = Dialog("", "Which?", [Option(str(it)) for it in range(count)])
    for key in keys:
        dialog.press(key)
    assert (dialog.answer.result().indexes[0] + 1 if dialog.answer.done() else None) == picked
