"""The profile `acp`."""

from pathlib import Path

from ._server import acp

BUNDLE = Path(__file__).with_name("bundle.yml")
PROFILE = Path(__file__).with_name("profile.yml")

__all__ = ["BUNDLE", "PROFILE", "acp"]
