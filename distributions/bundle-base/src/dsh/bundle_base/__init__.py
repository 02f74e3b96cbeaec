"""The bundle `dsh-base`, which lies under every profile."""

from pathlib import Path

BUNDLE = Path(__file__).with_name("bundle.yml")
PROFILE = Path(__file__).with_name("profile.yml")
