"""Text from elsewhere, made safe for a terminal."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""`text` with control characters, but for tabs and newlines, shown as escapes.

    >>> printable("\x1b[2Jhi")
    '\\x1b[2Jhi'
    """
    return _CONTROL.sub(lambda it: ascii(it[0])[1:-1], text.replace("\r\n", "\n"))
