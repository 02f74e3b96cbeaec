"""Says why text was not found. It only ever advises: a near match is never applied."""

import difflib
import re
import unicodedata
from collections import Counter

from ._document import NEWLINE, Document


def why_not_found(document: Document, wanted: str) -> str:
    lines = re.split(NEWLINE, document.text)
    sought = re.split(NEWLINE, wanted.strip("\r\n"))
    if document.has_escapes and ("\\x" in wanted or not wanted.isascii()):
        return " The file has bytes that do not decode. Pass its `encoding`, or avoid them."
    if all(re.match(r"\s*\d+:( |$)", line) for line in sought):
        return " Leave out the line numbers that read shows."
    if (start := _nearest(lines, sought)) is None:
        return " Nothing in the file is close to it. Read the file again."
    found = lines[start : start + len(sought)]
    shown = "\n".join(f"{n}: {line[:300]}" for n, line in enumerate(found[:30], start + 1))
    return f" {_difference(found, sought, start)} The nearest text:\n{shown}"


def _squeeze(line: str) -> str:
    return "".join(unicodedata.normalize("NFKC", line[:2000]).casefold().split())


def _nearest(lines: list[str], sought: list[str]) -> int | None:
    """Each sought line votes for the places where the whole would then start."""
    places: dict[str, list[int]] = {}
    for number, line in enumerate(lines):
        places.setdefault(_squeeze(line), []).append(number)
    keys, votes = [_squeeze(line) for line in sought], Counter[int]()
    for index, key in enumerate(keys):
        for number in places.get(key, [])[:200]:
            votes[number - index] += len(key)
    if not +votes:
        index, key = max(enumerate(keys), key=lambda it: len(it[1]))
        close = [it for it in places if key and key in it] or difflib.get_close_matches(
            key[:200], [it for it in places if len(it) < 400][:20_000], n=1
        )
        if not close or not key:
            return None
        votes[places[close[0]][0] - index] = 1
    return max(votes.most_common(1)[0][0], 0)


def _difference(found: list[str], sought: list[str], start: int) -> str:
    for index, (has, wants) in enumerate(zip(found, sought, strict=False)):
        first, last = index == 0, index == len(sought) - 1
        partial = has.endswith(wants) if first else last and has.startswith(wants)
        if has == wants or (partial and len(sought) > 1):
            continue
        where = f"Line {start + index + 1}"
        if has.rstrip() == wants.rstrip():
            return f"{where} differs in trailing whitespace."
        if has.strip() == wants.strip():
            indents = [it[: len(it) - len(it.lstrip())] for it in (has, wants)]
            return f"{where} is indented with {indents[0]!r}, not {indents[1]!r}."
        steps = difflib.SequenceMatcher(None, has[:2000], wants[:2000]).get_opcodes()
        changed = [it for it in steps if it[0] != "equal"]
        inner = [it for it in changed if it[0] != "delete" or 0 < it[3] < len(wants)]
        if changed:
            _, a, b, c, d = (inner or changed)[0]
            return f"{where} has {has[a:b][:80]!a} where you gave {wants[c:d][:80]!a}."
    return "The difference is in the line breaks at its start or end."
