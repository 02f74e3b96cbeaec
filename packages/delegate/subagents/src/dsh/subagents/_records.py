"""What a parent's log says of its children. A child's own log is the session of its id."""

from typing import NamedTuple, Self

from dsh.history import AssistantSaid, Progress, Reason, SideUsage, StepStart
from dsh.llm import Usage
from dsh.session import Event, Record, Session


class SubagentStarted(Record, frozen=True):
    """A child has been given a task, or a further message after it had finished."""

    TYPE = "subagent/started"
    id: str
    parent: str  # a fork copies these records, but does not get the children
    provider: str
    description: str
    call_id: str = ""
    worktree: bool = False


class SubagentFinished(Record, frozen=True):
    """`usage`, `cost` and `steps` are the child's, and its children's, since `subagent/started`."""

    TYPE = "subagent/finished"
    id: str
    reason: Reason
    answer: str = ""
    branch: str = ""  # holds changes that wait to be merged
    steps: int = 0
    usage: Usage = Usage()
    cost: float | None = None


class SubagentMerged(Record, frozen=True):
    """The child's changes are in the parent's files, and no longer wait on a branch."""

    TYPE = "subagent/merged"
    id: str


def total(*costs: float | None) -> float | None:
    """None if nothing had a price."""
    known = [it for it in costs if it is not None]
    return sum(known) if known else None


class Spent(NamedTuple):
    steps: int
    usage: Usage
    cost: float | None  # None if nothing had a price

    @classmethod
    def since(cls, session: Session, position: int) -> Self:
        """By the session and its finished subagents, from a position of its log on."""
        steps, usage, cost = session.types[position:].count(StepStart.TYPE), Usage(), None
        for event in session.read(AssistantSaid, SideUsage, SubagentFinished, start=position):
            record = event.data
            steps += record.steps if isinstance(record, SubagentFinished) else 0
            usage += record.usage
            cost = total(cost, record.cost)
        return cls(steps, usage, cost)


class Child(NamedTuple):
    started: SubagentStarted
    finished: SubagentFinished | None = None
    branch: str = ""  # while its changes wait to be merged

    @property
    def status(self) -> str:
        return self.finished.reason.kind if self.finished else "running"

    def __str__(self) -> str:
        waiting = f" (unmerged, on {self.branch})" if self.branch else ""
        return f"{self.started.id} [{self.status}] {self.started.description}{waiting}"


class _Children:
    READS = (SubagentStarted, SubagentFinished, SubagentMerged)

    def __init__(self) -> None:
        self.by_id: dict[str, Child] = {}
        self.cost: float | None = None

    def apply(self, event: Event[SubagentStarted | SubagentFinished | SubagentMerged]) -> None:
        if isinstance(record := event.data, SubagentStarted):
            self.by_id[record.id] = Child(record)
        elif child := self.by_id.get(record.id):
            if isinstance(record, SubagentMerged):
                self.by_id[record.id] = child._replace(branch="")
            else:
                self.by_id[record.id] = Child(child.started, record, record.branch)
                self.cost = total(self.cost, record.cost)


def children_of(session: Session) -> dict[str, Child]:
    """The session's subagents by id, oldest first."""
    known = session.project(_Children).by_id
    return {it: child for it, child in known.items() if child.started.parent == session.id}


def logged_cost(session: Session) -> float | None:
    """Of the session and its finished subagents."""
    return total(session.project(Progress).cost, session.project(_Children).cost)
