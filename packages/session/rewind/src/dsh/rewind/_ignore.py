"""The lines of a .gitignore file, as a test of paths."""

import re
from collections.abc import Callable
from functools import lru_cache

from pathspec import GitIgnoreSpec


@lru_cache(maxsize=256)
def compile_rules(lines: tuple[str, ...]) -> Callable[[str], bool | None]:
    spec = GitIgnoreSpec.from_lines(filter(_is_valid, lines))

    @lru_cache(maxsize=100_000)  # every turn asks about the same paths
    def judge(path: str) -> bool | None:
        return spec.check_file(path).include

    return judge


def _is_valid(line: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):  # git passes over such a line too
        return False
    return True
