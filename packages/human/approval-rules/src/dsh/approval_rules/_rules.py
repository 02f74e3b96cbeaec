"""What a rule allows, and which rules a request needs."""

import shlex
from typing import NamedTuple

import msgspec

from dsh.agent import Agent
from dsh.approval import ApprovalRequest
from dsh.session import Event, Record
from dsh.subprocess import Subprocess


class Rule(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """It has one of `words`, `text` and `path`."""

    tool: str
    grant: str
    workspace: str
    world: str = ""  # empty for this machine
    words: tuple[str, ...] = ()  # a command of literal words
    more: bool = False  # further words may follow those
    text: str = ""  # any other shell text, letter for letter
    after: str = ""  # what came before it and changes its meaning, such as a `cd`
    path: str = ""

    def covers(self, need: "Rule") -> bool:
        if self.more and self.words:
            need = msgspec.structs.replace(need, words=need.words[: len(self.words)], more=True)
        return need == self

    @property
    def subject(self) -> str:
        if self.path:
            return f"{self.tool} of {self.path}"
        command = f"`{shlex.join(self.words) or self.text}`"
        extent = f"{command} with any arguments" if self.more else f"exactly {command}"
        return f"{extent} after `{self.after}`" if self.after else extent

    @property
    def scope(self) -> str:
        return f" ({self.grant}, in {self.workspace}{self.world and f' on {self.world}'})"


class RuleAdded(Record, frozen=True):
    """Rules for the rest of this session, and its subagents."""

    TYPE = "approval/rules"
    rules: tuple[Rule, ...]


class SessionRules:
    READS = (RuleAdded,)

    def __init__(self) -> None:
        self.rules: list[Rule] = []

    def apply(self, event: Event[RuleAdded]) -> None:
        self.rules += event.data.rules


class Need(NamedTuple):
    exact: Rule  # one part of a request
    offered: Rule  # the rule to propose for it


def needs_of(request: ApprovalRequest, agent: Agent) -> list[Need]:
    """Empty if no rule can describe the request."""
    runner = agent.ctx.get(Subprocess)
    world = runner.world.name if runner and not runner.world.local else ""
    base = Rule(request.tool, request.grant, agent.cwd, world)
    replace = msgspec.structs.replace
    if request.path:
        return [Need(rule := replace(base, path=request.path), rule)]
    if not request.command:
        return []
    from ._commands import Part, parts_of, stem_of

    needs: list[Need] = []
    for part in parts_of(request.command) if request.tool == "bash" else [Part(request.command)]:
        exact = replace(base, words=part.words, text=part.text, after=part.after)
        stem = stem_of(part.words)
        needs.append(Need(exact, replace(exact, words=stem, more=True) if stem else exact))
    return needs
