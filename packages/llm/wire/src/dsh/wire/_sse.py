"""Server-sent events, in bulk: one call takes all that a read brought."""

from dsh.llm import ModelError

MAX_EVENT_BYTES = 64 * 1024**2


class EventSplitter:
    """Gives each event's data. Every dialect repeats an event's name inside it."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        searched = max(len(self._pending) - 1, 0)
        self._pending += chunk.replace(b"\r", b"")  # JSON holds none, so it is a line's end
        if (end := self._pending.rfind(b"\n\n", searched)) < 0:
            if len(self._pending) > MAX_EVENT_BYTES:
                raise ModelError("invalid", f"a stream event is over {MAX_EVENT_BYTES >> 20} MiB.")
            return []
        whole = bytes(self._pending[:end])
        del self._pending[: end + 2]
        found: list[bytes] = []
        for event in whole.split(b"\n\n"):
            if event.startswith(b"data: ") and b"\n" not in event:
                found.append(event[6:])
            elif data := _data(event):
                found.append(data)
        return found

    def rest(self) -> list[bytes]:
        """A last event that no blank line followed."""
        return self.feed(b"\n\n")


def _data(event: bytes) -> bytes:
    lines = event.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    return b"\n".join(line[5:].strip() for line in lines if line.startswith(b"data:"))
