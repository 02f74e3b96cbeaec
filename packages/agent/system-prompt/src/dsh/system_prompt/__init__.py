"""What the model is told beside the conversation.

Sections make the system prompt, and should not change during a session: a change costs the
provider's cache. What does change is a fact, which is appended as a logged message.
"""

from collections.abc import Callable

from dsh.agent import Agent, Input, Stop, agent_pre_step
from dsh.core import Context, Next, Registry, plugin, service
from dsh.llm import Text, UserMessage, well_formed

Source = str | Callable[[Agent], str | None]
FACT = "fact:"  # starts the `source` of a fact's message


@service("system-prompt")
class SystemPrompt:
    def __init__(self) -> None:
        self._sections = Registry[Source]("prompt section")
        self._facts = Registry[Source]("fact")

    def section(self, ctx: Context, name: str, text: Source) -> None:
        """Add a section, in row order. In an inner scope, it replaces the one of that name."""
        self._sections.add(ctx, name, text)

    def fact(self, ctx: Context, name: str, text: Source) -> None:
        """Keep the model told of `text`: when it changes, and when compaction has dropped it.

        A function is called before every step, so it must be quick. None says nothing.
        """
        self._facts.add(ctx, name, text)

    def assemble(self, agent: Agent) -> str:
        sections = (_text(source, agent) for source in self._sections.view(agent.ctx).values())
        return "\n\n".join(filter(None, sections))

    def news(self, agent: Agent) -> list[UserMessage]:
        """The facts that the model's history does not hold as they are now."""
        told, news = agent.history.context, list[UserMessage]()
        for name, source in self._facts.view(agent.ctx).items():
            if text := _text(source, agent):
                content = (Text(f'<context name="{name}">\n{text}\n</context>'),)
                known = told.get(FACT + name)
                if known is None or known.content != content:
                    news.append(UserMessage(content, FACT + name))
        return news


def _text(source: Source, agent: Agent) -> str:
    return well_formed(source if isinstance(source, str) else source(agent) or "")


@plugin
def system_prompt(ctx: Context) -> SystemPrompt:
    """Assembles the system prompt, and logs facts as they change."""
    prompt = SystemPrompt()

    @ctx.on(agent_pre_step, priority=-1000)
    async def add_facts(
        next: Next[Input, Input | Stop], messages: Input, agent: Agent
    ) -> Input | Stop:
        return await next([*prompt.news(agent), *messages])

    return prompt
