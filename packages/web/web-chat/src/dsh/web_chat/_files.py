"""The templates and assets that this package's plugins share."""

from pathlib import Path

from dsh.screen import ending
from dsh.web import Templates

STATIC = Path(__file__).with_name("static")
templates = Templates(Path(__file__).with_name("templates"), ending=ending)
