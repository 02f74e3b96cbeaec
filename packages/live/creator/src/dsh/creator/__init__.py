"""Self-extension: an agent defines, tests and runs plugins of its own, for its own session."""

from pathlib import Path

from dsh.approval import Approvals
from dsh.core import Context, Host, plugin
from dsh.system_prompt import SystemPrompt
from dsh.tools import Tools

from ._guide import SECTION
from ._probation import supervise
from ._tools import register_tools
from ._workshop import Workshops

BUNDLE = Path(__file__).with_name("bundle.yml")


@plugin
def tool_cordis(
    ctx: Context, host: Host, tools: Tools, prompt: SystemPrompt, approvals: Approvals
) -> None:
    """Tools with which the agent inspects the tree, and writes and runs its own plugins."""
    workshops = Workshops(ctx, host, approvals)
    prompt.section(ctx, "creator", SECTION)
    register_tools(ctx, host, tools, workshops)
    supervise(ctx, workshops)
