"""Talking with the person at any screen."""

from ._ask import ask_user
from ._commands import session_commands

__all__ = ["ask_user", "session_commands"]
