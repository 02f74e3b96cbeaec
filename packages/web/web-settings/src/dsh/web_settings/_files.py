"""The templates and assets that the sections share."""

from pathlib import Path

from dsh.web import Templates

STATIC = Path(__file__).with_name("static")
templates = Templates(Path(__file__).with_name("templates"))
