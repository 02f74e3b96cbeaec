"""Tries failed requests and unusable replies again."""

from ._replies import reply_retry
from ._requests import llm_retry

__all__ = ["llm_retry", "reply_retry"]
