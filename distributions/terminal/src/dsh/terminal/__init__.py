"""The profile `terminal`."""

from pathlib import Path

from ._plugin import terminal

BUNDLE = Path(__file__).with_name("bundle.yml")
PROFILE = Path(__file__).with_name("profile.yml")

__all__ = ["BUNDLE", "PROFILE", "terminal"]
