"""Splits a bash script into the commands that it runs.

Only what is plain is taken apart. Anything with an expansion, a redirection to a file or control
flow stays one piece of text, which a rule must match letter for letter.
"""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_PARSER = Parser(Language(tree_sitter_bash.language()))
_GROUPS = {"program", "list", "pipeline", "subshell", "compound_statement", "negated_command"}
_HARMLESS_REDIRECT = re.compile(r"[12]?>&[12]|([12&]?>>?|<) ?/dev/null")
# Where bash and the parser could split words differently.
_DOUBTFUL = re.compile(r"[^\S \t\n]|[\x00-\x08\x0e-\x1f\x7f]|\S\\\n|\(\(")
_LITERAL = re.compile(r"""(?:[\w@%+=:,./^-]|(?<=\w)~|'[^']*'|"[^"$`\\]*")+""")
_CHANGES_THE_SHELL = """. alias builtin cd command declare enable eval exec export getopts hash let
    local mapfile popd printf pushd read readarray readonly set shopt source time trap typeset
    umask unset"""

# Programs whose every use is much the same act. Any other is allowed only word for word.
_RUNNERS = "echo eslint jest ls mypy nox pyright pytest ruff tox tsc vitest"
_SUBCOMMANDS = {
    "git": "add branch checkout commit diff fetch log merge pull push show stash status switch tag",
    "cargo": "add build check clippy doc fetch fmt test update",
    "go": "build fmt get mod test vet",
    "uv": "add build lock remove sync",
    "pip": "install list show",
    "docker": "build images logs ps pull",
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "add ci install test"),
}
_LAUNCHERS = (("uv", "run"), ("poetry", "run"), ("python", "-m"), ("python3", "-m"), ("npx",))


class Part(NamedTuple):
    text: str  # empty if it has `words`
    words: tuple[str, ...] = ()
    after: str = ""


def parts_of(script: str) -> list[Part]:
    whole = [Part(script.strip(" \t\n"))]
    source = script.encode(errors="replace")
    if len(source) > 20_000 or _DOUBTFUL.search(script):
        return whole
    if (root := _PARSER.parse(source).root_node).has_error:
        return whole
    parts, before = list[Part](), list[str]()
    try:
        leaves = list(_leaves(root))
    except (_Opaque, RecursionError):
        return whole
    for node, following in zip(leaves, [*leaves[1:], None], strict=False):
        words = _words(node)
        if words[:1] != ("cd",):
            parts.append(Part("" if words else _text(node), words, " ".join(before)))
        if _may_change_the_shell(node):
            end = following.start_byte if following else node.end_byte
            before.append(source[node.start_byte : end].decode().strip(" "))
    return parts or whole


def stem_of(words: tuple[str, ...]) -> tuple[str, ...]:
    """The leading words that a rule may stand on, whatever follows; or none."""
    for launcher in _LAUNCHERS:
        if words[: len(launcher)] == launcher:
            inner = stem_of(words[len(launcher) :])
            return (*launcher, *inner) if inner else ()
    match words:
        case (program, *_) if program in _RUNNERS.split():
            return (program,)
        case (program, action, *_) if action in _SUBCOMMANDS.get(program, "").split():
            return (program, action)
        case ("npm" | "pnpm" | "yarn", "run", name, *_) if not name.startswith("-"):
            return words[:3]
        case _:
            return ()


class _Opaque(Exception):
    """The script can be judged only as a whole."""


def _leaves(node: Node) -> Iterator[Node]:
    children = [it for it in node.named_children if it.type != "comment"]
    if node.type == "redirected_statement":
        body, *redirects = children
        if all(_HARMLESS_REDIRECT.fullmatch(_text(it)) for it in redirects) and redirects:
            yield from _leaves(body)
        elif "<<" in _text(node):
            raise _Opaque
        else:
            yield node
    elif node.type in _GROUPS:
        for child in children:
            yield from _leaves(child)
    else:
        yield node


def _may_change_the_shell(node: Node) -> bool:
    body = node.named_children[0] if node.type == "redirected_statement" else node
    name = body.child_by_field_name("name") if body.type == "command" else None
    if name is None or not re.fullmatch(r"[\w./-]+", _text(name)):
        return True
    assigns = re.search(r"\$[{\[]|\{\w+\}[<>]", _text(node))  # as ${PATH:=.} does
    return bool(assigns) or _text(name) in _CHANGES_THE_SHELL.split()


def _words(node: Node) -> tuple[str, ...]:
    """The words of a command in which nothing is expanded, or none."""
    children = node.named_children
    if node.type != "command" or children[0].type != "command_name":
        return ()
    if any("redirect" in it.type or not _LITERAL.fullmatch(_text(it)) for it in children):
        return ()
    words = [shlex.split(_text(it))[0] for it in children]
    # A second opinion on where the words end.
    return tuple(words) if words == shlex.split(_text(node).replace("\\\n", " ")) else ()


def _text(node: Node) -> str:
    return (node.text or b"").decode()
