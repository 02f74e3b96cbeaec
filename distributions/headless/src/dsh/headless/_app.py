"""One task, from the command line to an exit status."""

import asyncio
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import attrs

from dsh.agent import Agent, Agents, Outcome, settle
from dsh.core import App, ConfigError, Context, Failure, flag, plugin, plugin_failed
from dsh.course import GoalChanged, goal_of
from dsh.history import TurnEnd
from dsh.llm import Models
from dsh.reload import Reloaded, reload_done, reload_pending
from dsh.session import Event, Notice, Record, Session, session_event

from ._output import JsonOutput, PlainOutput, note

MAX_TASK_BYTES = 16 * 1024**2


@attrs.frozen
class Config:
    task: tuple[str, ...] = flag("task", default=(), nargs=-1, metavar="TASK")
    latest: bool = flag(
        "--continue", default=False, is_flag=True, help="Go on with this folder's last session."
    )
    resume: str | None = flag(
        "--resume", "--session-id", default=None, metavar="ID", help="Go on with that session."
    )
    json: bool = flag("--json", default=False, is_flag=True, help="Print events as JSON lines.")
    workspace: Path | None = flag(
        "--workspace", default=None, type=Path, metavar="DIR", help="The folder to work in."
    )


async def _read_task(words: tuple[str, ...], session: Session) -> str:
    """With no task, an active goal is the task."""
    task, goal = " ".join(words), goal_of(session)
    objective = goal.objective if goal and goal.status == "active" else ""
    if not words and objective and session.follows(GoalChanged, TurnEnd):  # given just now
        return objective
    if task == "-" or (not words and not sys.stdin.isatty()):
        data = await asyncio.to_thread(sys.stdin.buffer.read, MAX_TASK_BYTES + 1)
        if len(data) > MAX_TASK_BYTES:
            raise ConfigError(
                f"the task is over {MAX_TASK_BYTES >> 20} MiB. Put the data in a file."
            )
        task = data.decode("utf-8-sig", "backslashreplace")
    if not task.strip() and not objective:
        raise ConfigError('give a task, as in: dsh headless "fix the failing test". Or pipe it in.')
    return task if task.strip() else "Go on with the goal."


class Headless:
    def __init__(self, ctx: Context, agents: Agents, models: Models, config: Config) -> None:
        self._ctx = ctx
        self._agents = agents
        self._models = models
        self._config = config
        self._output = (JsonOutput if config.json else PlainOutput)(sys.stdout)
        self._started = ctx.keep("agents", list[str])  # a reload must not send the task again

    async def run(self) -> int:
        with redirect_stdout(sys.stderr):  # whatever plugins print, stdout holds only the result
            agent = (
                await self._agents.resume(self._started[0])
                if self._started
                else await self._start()
            )
            outcome = await settle(agent)
        self._output.end(outcome)
        if not outcome.succeeded:
            note(
                f"dsh: {_failure(outcome)}\ndsh: go on with: dsh headless --resume {agent.id} TASK"
            )
        return 0 if outcome.succeeded else 1

    def on_event(self, session: Session, event: Event[Record]) -> None:
        if session.id in self._started:
            self._output.show(event.data)
        elif isinstance(event.data, Notice) and not session.header.parent_session:
            note(f"dsh: {event.data.text}")

    async def _start(self) -> Agent:
        config = self._config
        agent = await self._agents.open(
            config.workspace, resume=config.resume, latest=config.latest
        )
        task = await _read_task(config.task, agent.session)
        self._models.check(agent.ctx, agent.model)
        self._started.append(agent.id)
        self._output.begin(agent)
        agent.followup(task)
        return agent


def _failure(outcome: Outcome) -> str:
    if outcome.reason.kind == "completed":
        return "the turn ended with no answer."
    return f"{outcome.reason.kind}: {outcome.reason.message or 'the turn did not finish.'}"


@plugin
def headless(ctx: Context, agents: Agents, models: Models, config: Config) -> App:
    """Runs one task: the answer goes to stdout, and progress to stderr."""
    app = Headless(ctx, agents, models, config)
    ctx.on(session_event)(app.on_event)

    @ctx.on(plugin_failed)
    def report(failure: Failure) -> None:
        note(f"dsh: plugin {failure}")

    @ctx.on(reload_pending)
    def pending(blockers: Sequence[str], overdue: bool) -> None:
        note(f"dsh: reload {'still waits for' if overdue else 'pending:'} {', '.join(blockers)}")

    @ctx.on(reload_done)
    def reloaded(report: Reloaded) -> None:
        note(f"dsh: {report.text}")

    return app
