"""What the providers have in common: their settings, and one running program."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

import attrs

from dsh.agent import Agent
from dsh.approval import ApprovalRequest, Approvals
from dsh.budget import Account, Budgets
from dsh.core import DshError
from dsh.jsonrpc import LineFrames, Peer
from dsh.sandbox import Policies, Policy
from dsh.subprocess import Process, Subprocess
from dsh.workplace import Permission, narrower

from ._transcript import Transcript


@attrs.frozen
class Config:
    name: str | None = None  # what the model gives as `provider`
    description: str | None = None  # tells the model what it is good for
    command: tuple[str, ...] = ()
    env: dict[str, str] = attrs.field(factory=dict[str, str])
    model: str | None = None


class Program(ABC):
    """It lives for one stretch of a child's work, and then is stopped."""

    NAME: ClassVar[str]
    DESCRIPTION: ClassVar[str]

    def __init__(self, agent: Agent, config: Config, earlier: str | None) -> None:
        """`earlier` is the program's own id for the conversation, if it has had one."""
        self.agent = agent
        self.config = config
        self.name = config.name or self.NAME
        self.permission: Permission = agent.workplace.permission
        self.conversation = earlier
        self.transcript = Transcript(agent, self.name)

    @abstractmethod
    def argv(self) -> Sequence[str]: ...

    def credentials(self) -> Sequence[str]:
        """The names of the keys that it is given. It gets no others."""
        return ()

    def unreported(self) -> Sequence[str]:
        """What it spends without telling: "tokens", "cost" or both."""
        return ()

    @abstractmethod
    async def listen(self, process: Process) -> None:
        """Read its output to the end. This starts before `open`."""

    @abstractmethod
    async def open(self) -> None:
        """Start a conversation, or go on with `self.conversation`."""

    @abstractmethod
    async def prompt(self, text: str) -> None:
        """Return when it has answered, or raise DshError."""

    def check_bounds(self) -> None:
        """Raise DshError if it cannot be held to what now applies to its parent."""
        if narrower(self.permission, self.agent.workplace.permission) != self.permission:
            raise DshError("its permission was narrowed. A message makes it go on.")
        for figure in self.unreported():
            if any(getattr(it.limits, f"max_{figure}") for it in self.accounts()):
                raise DshError(
                    f"max-{figure} cannot be kept, as {self.name} does not report its {figure}. "
                    "Use another provider; or the user can limit steps or time instead."
                )

    def accounts(self) -> list[Account]:
        budgets = self.agent.ctx.get(Budgets)
        return list(budgets.over(self.agent)) if budgets else []

    def policy(self) -> Policy | None:
        """What the parent's own commands are held to, unless they are free or run elsewhere."""
        ctx = self.agent.ctx
        if self.permission == "danger-full-access" or not ctx.require(Subprocess).world.local:
            return None
        return ctx.require(Policies).of(self.agent.workplace)

    async def may(
        self, tool: str, reason: str, command: str | None = None, detail: str = ""
    ) -> bool:
        """Whether the user allows what the program asks for."""
        if self.agent.workplace.permission == "danger-full-access":
            return True
        request = ApprovalRequest(
            agent=self.agent,
            tool=f"{self.name} {tool}",
            reason=reason,
            command=command,
            detail=detail,
            syntax="",
        )
        return (await self.agent.ctx.require(Approvals).ask(request)).allowed


class RpcProgram(Program):
    peer: Peer

    async def listen(self, process: Process) -> None:
        self.peer = Peer(LineFrames(process.stdout), process.write, client=True)
        for method, handler in self.handlers().items():
            self.peer.on(method)(handler)
        await self.peer.serve()

    @abstractmethod
    def handlers(self) -> Mapping[str, Callable[..., object]]: ...


def locate(program: str, package: str, bundled: str, distribution: str) -> str:
    """The user's own copy of a program, or else the one in its makers' Python package."""
    if found := shutil.which(program):
        return found
    spec = find_spec(package)
    if spec and spec.origin and (found := shutil.which(str(Path(spec.origin).parent / bundled))):
        return found
    remedy = f"The user can put it on PATH, or run `dsh plugin add {distribution}`."
    raise DshError(f"{program} is not installed. {remedy}")
