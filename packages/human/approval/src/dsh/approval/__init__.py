"""Asking a person for leave. When nobody can answer, the answer is no."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from dsh.agent import Agent
from dsh.core import Context, Gate, Next, Trust, event, plugin, service
from dsh.session import Record


class Choice(msgspec.Struct, frozen=True):
    id: str
    label: str  # shown as it is; for a lasting choice it holds the exact rule
    allows: bool = True


ONCE = Choice("once", "Allow once")
DENY = Choice("deny", "Deny", allows=False)
THIS_RUN = Choice("run", "Allow, with any later change to this file, for this run")
UNAVAILABLE = Choice("unavailable", "Nobody can answer", allows=False)


class ApprovalRequest(msgspec.Struct, frozen=True, kw_only=True):
    agent: Agent | None  # None when it concerns the whole process, as a reload does
    tool: str
    reason: str  # why leave is needed
    call_id: str = ""
    grant: str = ""  # what a yes gives, such as a permission preset; a rule holds for one grant
    command: str | None = None  # the shell command, if it is one
    path: str | None = None  # the file, if it is about one
    detail: str = ""  # a diff or source code to show
    syntax: str = "diff"  # of `detail`
    choices: tuple[Choice, ...] = (ONCE, DENY)
    id: str = msgspec.field(default_factory=lambda: os.urandom(8).hex())


class Decision(msgspec.Struct, frozen=True):
    choice: Choice
    note: str = ""  # the person's words, for the model

    @property
    def allowed(self) -> bool:
        return self.choice.allows

    @property
    def refusal(self) -> str:
        """What to tell the model of a no."""
        if self.choice == UNAVAILABLE:
            return (
                "this needs approval, and nobody is here to give it. Work within your permissions."
            )
        return f"the user denied this{f': {self.note}' if self.note else '.'}"


class ApprovalAsked(Record, frozen=True):
    TYPE = "approval/asked"
    id: str
    tool_name: str
    call_id: str
    reason: str


class ApprovalDecided(Record, frozen=True):
    TYPE = "approval/decided"
    id: str
    outcome: str  # the choice's id, or "cancelled"
    note: str = ""


@event("approval/request", "waterfall")
async def approval_request(
    next: Next[ApprovalRequest, Decision], request: ApprovalRequest
) -> Decision:
    """Rules (priority above 0) answer or add choices; a screen shows the choices and answers.

    It is dispatched in the scope of the root agent, so a subagent's requests reach the user.
    """
    raise NotImplementedError


class SavedRule(NamedTuple):
    id: str
    text: str  # the exact rule, in the words that were shown when it was chosen


@service("approval-rules")
class ApprovalRules(Protocol):
    """The rules that were chosen with "always", for a settings page."""

    def saved(self) -> Sequence[SavedRule]: ...

    def remove(self, rule_id: str) -> None:
        """Raises DshError if there is no such rule."""
        ...


async def _nobody(_: ApprovalRequest) -> Decision:
    return Decision(UNAVAILABLE)


@service("approval")
class Approvals:
    def __init__(self, ctx: Context, gate: Gate, trust: Trust) -> None:
        self._ctx = ctx
        self._gate = gate
        self._trust = trust

    async def trusts(self, agent: Agent | None, path: Path, content: bytes, what: str) -> bool:
        """Whether a workspace's file may run unconfined. Asks, unless that content is approved."""
        if self._trust.approved(path, content):
            return True
        request = ApprovalRequest(
            agent=agent,
            tool=what,
            reason=f"{path} is in a workspace, and would run outside the sandbox.",
            detail=content.decode(errors="backslashreplace"),
            syntax=path.suffix.removeprefix("."),
            choices=(ONCE, THIS_RUN, DENY),
        )
        if (decision := await self.ask(request)).allowed:
            self._trust.approve(path, content, for_this_run=decision.choice == THIS_RUN)
        return decision.allowed

    async def ask(self, request: ApprovalRequest) -> Decision:
        if (agent := request.agent) is None:
            return await self._ctx.waterfall(approval_request, _nobody, request)
        agent.session.append(
            ApprovalAsked(request.id, request.tool, request.call_id, request.reason)
        )
        decided = ApprovalDecided(request.id, "cancelled")
        try:
            async with self._gate.paused():
                decision = await agent.root.ctx.waterfall(approval_request, _nobody, request)
            decided = ApprovalDecided(request.id, decision.choice.id, decision.note)
        finally:
            agent.session.append(decided)
        return decision


@plugin(guard=True)
def approval(ctx: Context, gate: Gate, trust: Trust) -> Approvals:
    """Takes requests for approval to whoever can answer, and logs the outcome."""
    return Approvals(ctx, gate, trust)
