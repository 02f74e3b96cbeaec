"""Turns what servers say of a failure into a ModelError with a remedy."""

import re
import time
from collections.abc import Mapping
from typing import Any, cast

import msgspec

from dsh.llm import Fault, ModelError

_OVERFLOW = (
    r"(?i)maximum context length|exceeds? (the )?(available )?context|exceed_context_size"
    r"|prompt is too long|context_length_exceeded|exceeds the maximum number of tokens"
)
_WINDOW = (
    r"(?:maximum context length is |n_ctx\W+|context size \(|tokens allowed \(|\d (?:tokens )?> )"
    r"(\d{3,9})\b"
)
_STATUSES = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}
_REMEDIES: dict[Fault, str] = {
    "auth": " Check the API key.",
    "balance": " Add credit to the account.",
    "overflow": " The conversation does not fit the model.",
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
    return ModelError(kind, text, _retry_after(headers), _window(kind, error))


def stream_error(error: object) -> ModelError:
    """An error that came inside a stream with status 200."""
    code = _fields(error).get("code") or _fields(error).get("type")
    kind = _kind(code if isinstance(code, int) else _STATUSES.get(str(code), 500), str(error))
    text = f"the stream held an error: {_message(error)}{_REMEDIES.get(kind, '')}"
    return ModelError(kind, text, window=_window(kind, error))


def _window(kind: Fault, error: object) -> int | None:
    named = re.search(_WINDOW, str(error)) if kind == "overflow" else None
    return int(named[1]) if named else None


def _fields(error: object) -> dict[str, Any]:
    return cast(dict[str, Any], error) if isinstance(error, dict) else {}


def _kind(status: int, text: str) -> Fault:
    if status == 402 or "insufficient_quota" in text or "credit balance is too low" in text:
        return "balance"
    if status in (401, 403) or "API_KEY_INVALID" in text:  # Gemini's is a 400
        return "auth"
    if status == 429:
        return "rate-limit"
    if status == 413 or re.search(_OVERFLOW, text):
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
