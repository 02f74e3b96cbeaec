"""`dsh plugin` and `dsh doctor`."""

from ._commands import plugin_command
from ._doctor import doctor

__all__ = ["doctor", "plugin_command"]
