"""Reads skills: Markdown with YAML front matter, as `NAME/SKILL.md` or `NAME.md`."""

import os
import re
import stat
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from dsh.core import DshError, parse_yaml

from ._files import as_text

MAX_BYTES = 256 * 1024
MAX_DESCRIPTION = 1024
_FRONT = r"(?s)---[ \t]*(\n.*?)\n---[ \t]*(?:\n|$)(.*)"
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Skill(NamedTuple):
    name: str
    description: str
    body: str
    path: Path
    for_model: bool
    for_user: bool

    def loaded(self, arguments: str = "") -> str:
        body = self.body.replace("$ARGUMENTS", arguments) if arguments else self.body
        return f"Skill {self.name}. Its paths are relative to {self.path.parent}.\n\n{body}"


class Shelf:
    """Parses a file again only when it has changed."""

    def __init__(self) -> None:
        self._parsed: dict[Path, tuple[object, Skill | str]] = {}

    def scan(
        self, roots: Iterable[Path], is_secret: Callable[[Path], bool]
    ) -> tuple[dict[str, Skill], list[str]]:
        """The skills by name, the first root's winning; and what is wrong with the others."""
        skills: dict[str, Skill] = {}
        problems: list[str] = []
        for path in (path for root in roots for path in _candidates(root)):
            if isinstance(found := self._load(path, is_secret), Skill):
                skills.setdefault(found.name, found)
            elif found:
                problems.append(f"Skipped a skill: {found}")
        return skills, problems

    def _load(self, path: Path, is_secret: Callable[[Path], bool]) -> Skill | str | None:
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                return None
            if is_secret(path):
                return f"{path} leads to a file that may hold secrets."
            stamp = (status.st_ino, status.st_ctime_ns, status.st_size)
            if path not in self._parsed or self._parsed[path][0] != stamp:
                try:
                    self._parsed[path] = (stamp, _parse(path, status.st_size))
                except DshError as error:
                    self._parsed[path] = (stamp, str(error))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            return f"cannot read {path}: {error.strerror}."
        return self._parsed[path][1]


def _candidates(root: Path) -> list[Path]:
    try:
        names = sorted(os.listdir(root))
    except OSError:
        return []
    names = [it for it in names if not it.startswith(".") and it.lower() != "readme.md"]
    return [root / it if it.endswith(".md") else root / it / "SKILL.md" for it in names]


def _parse(path: Path, size: int) -> Skill:
    if size > MAX_BYTES:
        raise DshError(f"{path} is over {MAX_BYTES >> 10} KiB. Move details to files beside it.")
    if not (parts := re.fullmatch(_FRONT, as_text(path.read_bytes(), str(path)))):
        raise DshError(f"{path} must start with a `description:` between two `---` lines.")
    document, origin = parse_yaml(parts[1].encode(), path)
    fields = origin.mapping(document or {}, "the front matter")
    name = fields.get("name") or (path.parent.name if path.name == "SKILL.md" else path.stem)
    if not re.fullmatch(r"\w[\w.-]{0,63}", name := str(name).strip()):
        raise origin.at("name").error("a name has up to 64 letters, digits and -, and no spaces.")
    description = origin.at("description").string(fields.get("description"), "`description`")
    when: Any = fields.get("whenToUse") or fields.get("when_to_use") or ""

    def switch(key: str, default: bool) -> bool:
        if (value := _SWITCHES.get(str(fields.get(key, default)).lower())) is None:
            raise origin.at(key).error(f"`{key}` must be true or false.")
        return value

    summary = " ".join(f"{description} {when}".split())[:MAX_DESCRIPTION]
    for_model = not switch("disable-model-invocation", False)
    return Skill(name, summary, parts[2].strip(), path, for_model, switch("user-invocable", True))
