"""What stands beside the chat: the goal, the todo list, subagents and jobs."""

import asyncio

from dsh.agent import Agents
from dsh.core import Context, plugin
from dsh.course import goal_of, todos_of
from dsh.jobs import Jobs
from dsh.subagents import children_of
from dsh.web import Form, Logs, Markup, Visit, Web

from ._files import templates

_LISTED = 30
_OUTPUT_SECONDS = 1


class _Kill(Form, frozen=True):
    session: str
    job: str


@plugin
def web_activity(ctx: Context, web: Web, logs: Logs, agents: Agents) -> None:
    """Panels for a session's goal, todo list, subagents and jobs."""

    @web.panel(ctx, "Goal")
    def goal(visit: Visit) -> Markup | None:
        found = goal_of(logs.shown(visit))
        return found and templates.draw("goal.html", visit, goal=found)

    @web.panel(ctx, "To do")
    def todos(visit: Visit) -> Markup | None:
        found = todos_of(logs.shown(visit))
        return templates.draw("todos.html", visit, todos=found) if found else None

    @web.panel(ctx, "Subagents")
    def subagents(visit: Visit) -> Markup | None:
        session = logs.shown(visit)
        children = list(children_of(session).values())[-_LISTED:]
        return templates.draw("subagents.html", visit, children=children) if children else None

    @web.panel(ctx, "Jobs")
    def jobs(visit: Visit) -> Markup | None:
        agent, registry = logs.live(logs.shown(visit).id), ctx.get(Jobs)
        own = (
            [it for it in registry.of(agent) if it.kind != "subagent"] if agent and registry else []
        )
        return templates.draw("jobs.html", visit, jobs=own[-_LISTED:]) if own else None

    async def show_output() -> None:
        while True:
            await asyncio.sleep(_OUTPUT_SECONDS)
            registry = ctx.get(Jobs)
            for agent in agents.live.values():
                if registry and registry.running(agent):
                    web.changed(agent.id)

    ctx.spawn(show_output())

    @web.action(ctx, "job.kill")
    async def kill(form: _Kill) -> None:
        await ctx.require(Jobs).get(await logs.agent(form.session), form.job).kill()
