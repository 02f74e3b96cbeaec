"""The model asks the user."""

from dsh.core import Context, plugin
from dsh.questions import Answer, Question, ask
from dsh.tools import ToolCall, ToolError, Tools


@plugin
def ask_user(ctx: Context, tools: Tools) -> None:
    """The tool `ask_user_question`."""

    # Not `read_only`: a question must not be asked early, or twice.
    @tools.register(
        ctx, timeout=None, title=lambda it: " ".join(q["question"] for q in it["questions"])
    )
    async def ask_user_question(call: ToolCall, questions: list[Question]) -> str:
        """Ask the user what only they can decide. Put the best option first."""
        if not questions or len({it.id for it in questions}) < len(questions):
            raise ToolError("give at least one question, each with an id of its own.")
        if (answers := await ask(call.agent, questions)) is None:
            raise ToolError(
                "nobody is here to answer, so do not ask again. Take the most reasonable "
                "option, and say in your reply what you assumed."
            )
        return "\n".join(f"{answer.id}: {_words(answer)}" for answer in answers)


def _words(answer: Answer) -> str:
    return "; ".join(filter(None, (*answer.selected, answer.text))) or "(declined to answer)"
