"""Times as the model writes and reads them."""

from datetime import UTC, datetime, timedelta

from dsh.tools import ToolError


def parse_time(text: str | None, *, end: bool = False) -> float | None:
    """Milliseconds since 1970. A bare date that ends a range includes that day."""
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text)
        if end and len(text) <= len("2026-01-31"):
            moment += timedelta(days=1, milliseconds=-1)
        return moment.timestamp() * 1000
    except (ValueError, OverflowError):
        raise ToolError(f"{text!r} is not a time. Write it as 2026-01-31T09:00:00Z.") from None


def show_time(milliseconds: float) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
