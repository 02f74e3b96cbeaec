"""Turns what servers say of a failure into a ModelError with a remedy."""

import re
import time
from collections.abc import Mapping
from typing import Any, cast

import msgspec

from dsh.llm import Fault, ModelError

_OVERFLOW = re.compile(
    r"maximum context length|exceeds? the (available )?context|exceed_context_size"
    r"|prompt is too long|context_length_exceeded|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_REMEDIES: dict[Fault, str] = {
    "auth": " Check the API key.",
    "balance": " Add credit to the account.",
    "overflow": " The conversation no longer fits the model: compact it, or start a new session.",
}


def refusal(status: int, headers: Mapping[str, str], body: bytes) -> ModelError:
    try:
        error: object = msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        error = body.decode(errors="replace")
    kind = _kind(status, str(error))
    remedy = _REMEDIES.get(
        kind, " Check the base URL and the model." if status in (404, 405) else ""
    )
    text = f"HTTP {status}: {_message(error).rstrip('.')}.{remedy}"
    return ModelError(kind, text, _retry_after(headers))


def stream_error(error: object) -> ModelError:
    """An error that came inside a stream with status 200."""
    code = _fields(error).get("code")
    kind = _kind(code if isinstance(code, int) else 500, str(error))
    return ModelError(kind, f"the stream held an error: {_message(error)}{_REMEDIES.get(kind, '')}")


def _fields(error: object) -> dict[str, Any]:
    return cast(dict[str, Any], error) if isinstance(error, dict) else {}


def _kind(status: int, text: str) -> Fault:
    if status == 402 or "insufficient_quota" in text:
        return "balance"
    if status in (401, 403):
        return "auth"
    if status == 429:
        return "rate-limit"
    if status == 413 or _OVERFLOW.search(text):
        return "overflow"
    return "server" if status >= 500 or status in (408, 409) else "invalid"


def _message(error: Any) -> str:
    match error:
        case [first, *_]:
            return _message(first)
        case _:
            fields = _fields(error)
    if inner := fields.get("error") or fields.get("message") or fields.get("detail"):
        return _message(inner)
    return " ".join(str(error).split())[:600] or "no reason given"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d{1,9}(\.\d+)?", value, re.ASCII):
        return float(value)
    date = parsedate_tz(value)
    return max(mktime_tz(date) - time.time(), 0) if date else None
