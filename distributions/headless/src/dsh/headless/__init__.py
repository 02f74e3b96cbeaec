"""The profile `headless`."""

from pathlib import Path

from ._app import headless

BUNDLE = Path(__file__).with_name("bundle.yml")
PROFILE = Path(__file__).with_name("profile.yml")

__all__ = ["BUNDLE", "PROFILE", "headless"]
