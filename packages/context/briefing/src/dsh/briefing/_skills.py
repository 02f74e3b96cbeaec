"""Skills: the model is told their names, and loads one when it needs it."""

import os
from pathlib import Path
from weakref import WeakKeyDictionary

import attrs

from dsh.agent import Agent, Input, Stop, agent_pre_step
from dsh.commands import Command, Invocation, commands_listed
from dsh.core import Context, Home, Next, nearest, plugin
from dsh.fs import FileSystem
from dsh.llm import Text, UserMessage
from dsh.system_prompt import FACT, SystemPrompt
from dsh.tools import ToolCall, ToolError, ToolResult, Tools, tools_execute

from ._files import Watch, project_root
from ._skill_files import Shelf, Skill

_LISTING = 16_000  # characters for all descriptions together


@attrs.frozen
class Config:
    folders: tuple[Path, ...] = ()  # searched after the project's and before the user's


class _Seen(Watch):
    listing = ""


def _listing(skills: dict[str, Skill]) -> str:
    offered = [it for it in skills.values() if it.for_model]
    fits = sum(len(it.description) for it in offered) <= _LISTING
    width = None if fits else _LISTING // len(offered)
    return "\n".join(f"- {it.name}: {it.description[:width]}" for it in offered)


def _command(skill: Skill) -> Command:
    async def run(invocation: Invocation) -> None:
        invocation.agent.followup(f"/{skill.name} {invocation.argument}".strip())

    return Command(skill.name, skill.description, "[TEXT]", run)


@plugin
def skills(ctx: Context, home: Home, tools: Tools, prompt: SystemPrompt, config: Config) -> None:
    """Skills, the tool `skill`, and `/NAME` for each."""
    shelf = Shelf()
    seen = WeakKeyDictionary[Agent, _Seen]()

    def state(agent: Agent) -> _Seen:
        return seen.get(agent) or seen.setdefault(agent, _Seen())

    def scan(agent: Agent) -> dict[str, Skill]:
        project = Path(project_root(agent.cwd) or agent.cwd)
        shared = Path(os.environ.get("DSH_AGENTS_HOME") or "~/.agents").expanduser()
        bases = dict.fromkeys((Path(agent.cwd), project))
        theirs = [base / name / "skills" for base in bases for name in (".dsh", ".agents")]
        own = [*config.folders, home.path / "skills", shared / "skills"]
        fs = agent.ctx.get(FileSystem)

        def is_secret(path: Path) -> bool:  # a repository can hold a link to anywhere
            foreign = not any(path.is_relative_to(root) for root in own)
            return foreign and fs is not None and fs.hides(os.path.realpath(path))

        found, problems = shelf.scan(dict.fromkeys((*theirs, *own)), is_secret)
        for problem in problems:
            state(agent).warn(agent, problem)
        state(agent).listing = _listing(found)
        return found

    def tell(agent: Agent) -> str | None:
        if not tools.usable(agent.ctx, "skill"):
            return None
        if (known := state(agent)).due(agent):
            scan(agent)
        if known.listing:
            return f"When a task fits one of these, load it first with skill:\n{known.listing}"
        return "There are none now." if f"{FACT}skills" in agent.history.context else None

    prompt.fact(ctx, "skills", tell)

    @tools.register(ctx, read_only=True)
    async def skill(call: ToolCall, name: str) -> str:
        """Load a listed skill's instructions."""
        found = {it.name: it for it in scan(call.agent).values() if it.for_model}
        if (name := name.strip().removeprefix("/")) not in found:
            hint = nearest(name, found) or f" Skills: {', '.join(found) or 'none'}."
            raise ToolError(f"there is no skill {name!r}.{hint}")
        return found[name].loaded()

    @ctx.on(commands_listed)
    def offer(agent: Agent, commands: dict[str, Command]) -> None:
        commands.update((it.name, _command(it)) for it in scan(agent).values() if it.for_user)

    @ctx.on(agent_pre_step)
    async def expand(
        next: Next[Input, Input | Stop], messages: Input, agent: Agent
    ) -> Input | Stop:
        """Here and not in the command, so that `/NAME` works in a headless task too."""
        for text in [it.text for it in messages if it.source == "user"]:
            if text.startswith("/"):
                name, *rest = text.split(maxsplit=1)
                if (found := scan(agent).get(name[1:])) and found.for_user:
                    loaded = UserMessage((Text(found.loaded("".join(rest))),), "skill")
                    messages = [*messages, loaded]
        return await next(messages)

    @ctx.on(tools_execute)
    async def notice(next: Next[ToolCall, ToolResult], call: ToolCall) -> ToolResult:
        if call.tool.kind == "edit" and "skills" in call.tool.summarize(call.arguments):
            state(call.agent).expire()
        return await next(call)
