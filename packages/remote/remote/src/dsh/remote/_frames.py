"""A message is JSON and raw bytes, after the length of each. Both ends use this module."""

import json
import struct
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]
READY = b"dsh-helper-ready\n"  # what comes before it is a login script's
_HEAD = struct.Struct(">II")


def frame(message: Message, data: bytes = b"") -> bytes:
    text = json.dumps(message).encode()
    return _HEAD.pack(len(text), len(data)) + text + data


def take_frames(buffer: bytearray) -> Iterator[tuple[Message, bytes]]:
    """Remove and give the whole ones. So one that was cut off is never acted on."""
    while len(buffer) >= _HEAD.size:
        text_size, data_size = _HEAD.unpack_from(buffer)
        middle = _HEAD.size + text_size
        if len(buffer) < (end := middle + data_size):
            return
        message, data = json.loads(buffer[_HEAD.size : middle]), bytes(buffer[middle:end])
        del buffer[:end]
        yield message, data
