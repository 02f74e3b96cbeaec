"""Leave for commands that run outside the sandbox, such as hooks and MCP servers.

A model can rewrite a script in a workspace, so approving a command does not approve its scripts.
"""

import asyncio
import hashlib
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from dsh.agent import Agent
from dsh.core import DshError, Trust

from . import ApprovalRequest, Approvals

Contents = dict[Path, bytes]

_CODE = r"\.((ba|z)?sh|fish|py[wz]?|[cm]?[jt]sx?|rb|pl|php|lua|ps1|awk|go|jar)$"
_INTERPRETER = r"(ba|z|da|k)?sh|source|\.|python[\d.]*|node|deno|bun|ruby|perl|php|pwsh"
_COMPUTED = r"\$\([^()]*\)|`[^`]*`|\$\{[^{}]*\}|\$\w+"
_MAX_SHOWN = 256 * 1024


async def confirm(agent: Agent, tool: str, call_id: str, arguments: object, reason: str) -> None:
    """Show a call to the user. Raises DshError, with words for the model, unless they allow it."""
    detail = json.dumps(arguments, indent=2, ensure_ascii=False)
    request = ApprovalRequest(
        agent=agent, tool=tool, reason=reason, call_id=call_id, detail=detail, syntax="json"
    )
    if not (decision := await agent.ctx.require(Approvals).ask(request)).allowed:
        raise DshError(decision.refusal)


class Consent:
    """Asks one question at a time, and not again about content that was refused."""

    def __init__(self, trust: Trust, what: str) -> None:
        self.trust = trust
        self._what = what
        self._turn = asyncio.Lock()
        self.refused: Contents = {}

    def lacking(self, contents: Contents) -> Path | None:
        """The first of these that is not approved as it is."""
        return next((it for it in contents if not self.trust.approved(it, contents[it])), None)

    async def ask(self, agent: Agent, contents: Contents) -> Path | None:
        """`lacking`, after the user has been asked."""
        while path := self.lacking(contents):
            async with self._turn:
                approvals, content = agent.ctx.get(Approvals), contents[path]
                if not approvals or self.refused.get(path) == content:
                    return path
                if not await approvals.trusts(agent, path, content, self._what):
                    self.refused[path] = content
                    return path
        return None

    def scripts(self, command: str, cwd: str, env: Mapping[str, str]) -> Contents:
        """The programs in exposed folders that a shell command names.

        A folder called `hooks` counts as one, since its scripts load each other.
        """
        found: Contents = {}
        for path in dict.fromkeys(_programs(command, cwd, env)):
            if not self.trust.is_exposed(path):
                continue
            folder = path.parent
            if folder.name == "hooks" and _is_program(path) and self.trust.is_exposed(folder):
                members = filter(_is_program, sorted(folder.rglob("*")))
                found[folder] = b"\n".join(b"# %b\n%b" % (it, _content(it)) for it in members)
            else:
                found[path] = _content(path)
        return found


def _programs(command: str, cwd: str, env: Mapping[str, str]) -> Iterator[Path]:
    # What only the shell can work out, such as `$(git rev-parse --show-toplevel)`, is taken for
    # the working folder or any above it.
    text = re.sub(r"\$(?:\{(\w+)\}|(\w+))", lambda it: env.get(it[1] or it[2], it[0]), command)
    known, computed = re.subn(_COMPUTED, ".", text)
    folders = [Path(cwd), *(Path(cwd).parents if computed else ())]
    readings = [re.findall(r"""[^\s"'`;&|()<>=]+""", it) for it in (text, known)]
    with suppress(ValueError):
        lexer = shlex.shlex(known, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        readings.append(list(lexer))
    for words in dict.fromkeys(map(tuple, readings)):
        yield from _named(words, folders.copy(), env.get("PATH"))


def _named(words: Iterable[str], folders: list[Path], search: str | None) -> Iterator[Path]:
    before, interpreted = "", False
    for word in words:
        names = [os.path.expanduser(word)]
        if before == "-m":
            names = [
                word.replace(".", "/") + end for end in (".py", "/__main__.py", "/__init__.py")
            ]
        elif "/" not in word and "\0" not in word:
            names += filter(None, [shutil.which(word, path=search)])
        for path in {Path(os.path.normpath(it / name)): 0 for it in folders for name in names}:
            if before in ("cd", "--directory") and os.path.isdir(path):
                folders.append(path)
            elif _is_program(path) or (interpreted and os.path.isfile(path)):
                yield path
        if not word.startswith("-"):
            interpreted = bool(re.fullmatch(_INTERPRETER, os.path.basename(word)))
        before = word


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and bool(re.search(_CODE, path.name) or os.access(path, os.X_OK))


def _content(path: Path) -> bytes:
    try:
        if (found := path.stat()).st_size <= _MAX_SHOWN and b"\0" not in (
            data := path.read_bytes()
        ):
            return data
        return _summary(path, (found.st_ino, found.st_ctime_ns, found.st_size))
    except OSError as error:
        return f"It cannot be read: {error.strerror}.".encode()


@lru_cache(64)
def _summary(path: Path, _version: object) -> bytes:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return f"A binary or large file, with SHA-256 {digest}.".encode()
