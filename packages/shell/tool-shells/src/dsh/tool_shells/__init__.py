"""Shell tools beside the plain `bash`."""

from ._persistent import tool_bash_persistent
from ._pwsh import tool_pwsh

__all__ = ["tool_bash_persistent", "tool_pwsh"]
