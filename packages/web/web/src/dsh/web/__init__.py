"""Contract for the web app. Plugins draw HTML here; the server keeps each tab in step with it."""

from markupsafe import Markup

from dsh.core import Context, plugin

from ._actions import Action, Download, Form, Reply
from ._logs import Logs, web_logs
from ._markup import code, diff, markdown
from ._settings import change_row, conceal, reveal
from ._templates import Templates
from ._visit import Visit
from ._web import Page, Panel, Slot, ToolUse, Web

__all__ = [
    "Action",
    "Download",
    "Form",
    "Logs",
    "Markup",
    "Page",
    "Panel",
    "Reply",
    "Slot",
    "Templates",
    "ToolUse",
    "Visit",
    "Web",
    "change_row",
    "code",
    "conceal",
    "diff",
    "markdown",
    "reveal",
    "web",
    "web_logs",
]


@plugin
def web(ctx: Context) -> Web:
    """The registries of the web app's pages, panels, tool renderers and actions."""
    return Web(ctx)
