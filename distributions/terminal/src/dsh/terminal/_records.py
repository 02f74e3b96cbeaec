"""What the app itself logs."""

from dsh.session import Record


class ShellRan(Record, frozen=True):
    """The user ran `!command`. What the model is told of it is logged as a message."""

    TYPE = "terminal/shell"
    command: str
    output: str
    failed: bool = False
