"""What every screen shares. All text from here is plain: the screen must still escape it."""

from ._diff import DiffRow, diff_rows
from ._first_run import ProviderOption, missing_key, provider_options, set_up
from ._status import Status, ago, count, duration, ending, logged_status, money, status_of
from ._tools import ToolState, ToolSummary, as_displayed, diff_stat, summarize

__all__ = [
    "DiffRow",
    "ProviderOption",
    "Status",
    "ToolState",
    "ToolSummary",
    "ago",
    "as_displayed",
    "count",
    "diff_rows",
    "diff_stat",
    "duration",
    "ending",
    "logged_status",
    "missing_key",
    "money",
    "provider_options",
    "set_up",
    "status_of",
    "summarize",
]
