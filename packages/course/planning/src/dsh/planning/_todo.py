"""The model's own list of steps."""

from dsh.agent import Agent
from dsh.core import Context, plugin
from dsh.course import Todo, TodosWritten, todos_of
from dsh.history import HistoryEdited
from dsh.system_prompt import SystemPrompt
from dsh.tools import ToolCall, ToolError, Tools

MAX_TODOS = 200


@plugin
def tool_todo(ctx: Context, tools: Tools, prompt: SystemPrompt) -> None:
    """The tool `todo_write`. The list is told again after a compaction."""

    @tools.register(ctx, title=lambda given: f"{len(given['todos'])} items")
    async def todo_write(call: ToolCall, todos: list[Todo]) -> str:
        """Replace your todo list. For tasks of several steps; keep it current."""
        if len(todos) > MAX_TODOS or not all(todo.content.strip() for todo in todos):
            raise ToolError(f"give at most {MAX_TODOS} todos, each with a content.")
        call.agent.session.append(TodosWritten(tuple(todos)))
        return f"Saved: {sum(it.status == 'completed' for it in todos)} of {len(todos)} completed."

    def retell(agent: Agent) -> str | None:
        if not agent.session.follows(HistoryEdited, TodosWritten):
            return None  # the model can see its own call
        lines = "\n".join(f"- [{it.status}] {it.content}" for it in todos_of(agent.session))
        return lines and f"Your todo list, until your next todo_write:\n{lines}"

    prompt.fact(ctx, "todo list", retell)
