"""A server's prompts, as slash commands."""

import shlex
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from dsh.agent import Agent, Input, Stop
from dsh.commands import Command, Invocation
from dsh.core import DshError
from dsh.llm import Part, Text, UserMessage

from ._connection import Connection
from ._content import parts_of, public_name

if TYPE_CHECKING:
    from mcp_types import Prompt


def _named(servers: Iterable[Connection]) -> "dict[str, tuple[Connection, Prompt]]":
    return {
        public_name(server.name, it.name): (server, it)
        for server in servers
        for it in (server.link.prompts if server.link else ())
    }


def commands_of(servers: Iterable[Connection]) -> dict[str, Command]:
    async def run(invocation: Invocation) -> None:
        invocation.agent.followup(f"/{invocation.name} {invocation.argument}".strip())

    return {
        name: Command(name, " ".join((it.description or it.name).split()), _usage(it), run)
        for name, (_, it) in _named(servers).items()
    }


async def expand_prompts(
    agent: Agent, messages: Input, servers: Sequence[Connection]
) -> Input | Stop:
    """Here and not in the command, so that a headless task can be one too."""
    added: Input = []
    for text in [it.text for it in messages if it.source == "user" and it.text[:6] == "/mcp__"]:
        name, *rest = text[1:].split(maxsplit=1)
        try:
            if found := _named(servers).get(name):
                added.append(await _fetch(agent, *found, "".join(rest)))
        except DshError as error:
            return Stop(f"/{name}: {error}", discard_input=True)
    return [*messages, *added]


async def _fetch(agent: Agent, server: Connection, prompt: "Prompt", line: str) -> UserMessage:
    link, arguments = await server.ready(), _arguments(prompt, line)
    content: list[Part] = []
    for message in (await link.ask(link.client.get_prompt(prompt.name, arguments))).messages:
        content += [Text("An assistant said:")] * (message.role == "assistant")
        content += parts_of(agent.ctx, [message.content])
    return UserMessage(tuple(content) or (Text("(an empty prompt)"),), "mcp")


def _usage(prompt: "Prompt") -> str:
    return " ".join(it.name if it.required else f"[{it.name}]" for it in prompt.arguments or ())


def _arguments(prompt: "Prompt", line: str) -> dict[str, str]:
    """By `name=value` or in order. The last takes the rest of the line."""
    names = [it.name for it in prompt.arguments or ()]
    try:
        words = shlex.split(line)
    except ValueError:  # an apostrophe
        words = line.split()
    if len(names) == 1 and line and not line.startswith((f"{names[0]}=", '"')):
        words = [line]
    pairs = [it.partition("=") for it in words]
    given = {name: value for name, sign, value in pairs if sign and name in names}
    loose = ["".join(it) for it in pairs if not (it[1] and it[0] in names)]
    free = [it for it in names if it not in given]
    if free and len(loose) > len(free):
        loose[len(free) - 1 :] = [" ".join(loose[len(free) - 1 :])]
    given |= zip(free, loose, strict=False)
    if missing := [
        it.name for it in prompt.arguments or () if it.required and it.name not in given
    ]:
        raise DshError(f"give {' and '.join(missing)}. It takes: {_usage(prompt)}")
    return given
