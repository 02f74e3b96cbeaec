"""What makes an agent go on when it would stop: a goal, or a schedule."""

from ._goal import goal
from ._schedule import schedule

__all__ = ["goal", "schedule"]
