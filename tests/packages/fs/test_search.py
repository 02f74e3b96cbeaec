import pytest


@pytest.fixture
def tree(user):
    names = "a.py .hidden.py src/b.py src/c.ts src/x/d.py lib/x/e.py out/f.py .git/g.py"
    for name in names.split():
        user.write(name, "needle\n")
    user.write(".gitignore", "out/\n!a.py\n")


async def test_glob(harness, user, tree):
    for pattern, expected in {
        "*.py": ".hidden.py a.py lib/x/e.py src/b.py src/x/d.py",
        "**/*": ".gitignore .hidden.py a.py lib/x/e.py src/b.py src/c.ts src/x/d.py",
        "src/*.{py,ts}": "src/b.py src/c.ts",
        "src/**/*.py": "src/b.py src/x/d.py",
        "*.ts, *.tsx": "src/c.ts",
        "[ls]*/[bc].*": "src/b.py src/c.ts",
        "src/": "src/b.py src/c.ts src/x/d.py",
        "./a.*": "a.py",
        "*/x/*.py": "lib/x/e.py src/x/d.py",
        "**/x/**": "lib/x/e.py src/x/d.py",
        "{src/*.ts,lib/**}": "lib/x/e.py src/c.ts",
        "out/*": "out/f.py",
        f"{user.workspace}/lib/**/*.py": "lib/x/e.py",
        "nowhere/*": "No files match.",
    }.items():
        found = (await harness.call("glob", pattern=pattern)).text
        assert found.replace("\n", " ") == expected, pattern


async def test_rules_from_above_apply(harness, user, tree):
    user.write(".gitignore", "*.ts\n")
    assert (await harness.call("glob", pattern="src/*")).text == "src/b.py"
    user.write(user.folder / ".ignore", "a.py\n")
    assert (await harness.call("glob", pattern="a.*")).text == "No files match."


async def test_brackets_in_a_name_that_exists(harness, user):
    for name in ("app/[id]/page.tsx", "app/[slug].tsx", "app/s.tsx"):
        user.write(name, "")
    for pattern, expected in {
        "app/[id]/*.tsx": "app/[id]/page.tsx",
        "app/[slug].tsx": "app/[slug].tsx",
        "app/[st].tsx": "app/s.tsx",
    }.items():
        assert (await harness.call("glob", pattern=pattern)).text == expected


async def test_grep(harness, user, tree):
    async def grep(pattern, **arguments):
        return (await harness.call("grep", pattern=pattern, **arguments)).text

    user.write("odd:1\nname", b"-v \xb5\r\n")
    user.write("wide", "针\r\n".encode("utf-16"))
    user.write("gbk", "线\n".encode("gbk"))
    user.write("binary", b"thread\0")
    assert (
        await grep("ne+dle", include="src/**/*.py") == "src/b.py\n1: needle\nsrc/x/d.py\n1: needle"
    )
    assert await grep("needle", path="out") == "out/f.py\n1: needle"
    assert await grep("needle", path="a.py") == "a.py\n1: needle"
    assert (await grep("-v")).startswith("odd:1\nname\n1: -v \\xb5\n[Bytes that do not decode")
    assert await grep("针$") == "wide\n1: 针"
    assert await grep("线", encoding="gbk") == "gbk\n1: 线"
    assert await grep("thread") == "No matches."
    assert "binary file" in await grep("thread", path="binary")
    assert "unclosed group" in await grep("(")
    assert "no such file" in await grep("a", path="gone")


async def test_limits_are_stated(harness, user):
    for number in range(130):
        user.write(f"{number:03}", "hit\nhit\n")
    user.write("long", "far " * 9000)
    *paths, note = (await harness.call("glob", pattern="[0-9]*")).text.splitlines()
    assert (paths, "100 of 130" in note) == ([f"{n:03}" for n in range(100)], True)
    text = (await harness.call("grep", pattern="hit")).text
    assert (text.count(": hit"), "Stopped at 250" in text) == (250, True)
    assert 2000 < len((await harness.call("grep", pattern="far")).text) < 2100
