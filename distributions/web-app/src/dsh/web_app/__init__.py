"""The profile `web`."""

from pathlib import Path

BUNDLE = Path(__file__).with_name("bundle.yml")
PROFILE = Path(__file__).with_name("profile.yml")
