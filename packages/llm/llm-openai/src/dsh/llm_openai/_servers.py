"""The ready-made providers, and how their servers differ."""

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from dsh.llm import Json, ModelChoice, ModelInfo, Price
from dsh.wire import Server


def _gpt(price: Price | None) -> ModelInfo:
    # The window is larger, but a prompt of over 272,000 tokens costs double.
    return ModelInfo(272_000, 128_000, images=True, price=price)


def effort_word(choice: ModelChoice) -> str | None:
    """In the words that nearly every server knows."""
    return {"off": "none", "max": "high"}.get(choice.effort or "", choice.effort)


def _openai_effort(choice: ModelChoice) -> str | None:
    model = choice.model
    if choice.effort == "off" and ("-astra" in model or model.endswith((".1-sol", ".2-sol"))):
        return "low"  # these always reason
    return "max" if choice.effort == "max" and model.startswith("gpt-6") else effort_word(choice)


def _named(word: Callable[[ModelChoice], str | None]) -> Callable[[ModelChoice], Json]:
    return lambda choice: {"reasoning_effort": word(choice)} if choice.effort else {}


def _by_template(choice: ModelChoice) -> Json:
    """The chat template does the switching, and templates use either name."""
    on = choice.effort != "off"
    return (
        {"chat_template_kwargs": {"enable_thinking": on, "thinking": on}} if choice.effort else {}
    )


def _gemini_effort(choice: ModelChoice) -> str | None:
    return "low" if choice.effort == "off" else effort_word(choice)  # it always thinks


def _openrouter(choice: ModelChoice) -> Json:
    fields: Json = {"reasoning": {"effort": effort_word(choice)}} if choice.effort else {}
    if choice.model.startswith("anthropic/"):  # these cache only when asked to
        fields["cache_control"] = {"type": "ephemeral"}
    return fields


class Quirks(NamedTuple):
    fields: Callable[[ModelChoice], Json] = _named(effort_word)  # of a Chat Completions request
    effort: Callable[[ModelChoice], str | None] = effort_word  # of a Responses request
    known: Mapping[str, ModelInfo] = {}
    other: ModelInfo = ModelInfo()
    unsigned_call: Json | None = None  # what a call carries that has no signature of this server's
    cuts_silently: bool = False  # it drops the start of a prompt that is too long


QUIRKS = {
    "openai": Quirks(
        _named(effort_word),
        _openai_effort,
        {
            "gpt-6.2-sol": _gpt(Price(2, 10, 0.1, 2.5)),
            "gpt-6.2-astra": _gpt(None),
            "gpt-6-sol": _gpt(Price(2, 10, 0.2, 2.5)),
            "gpt-6-luna": _gpt(Price(0.1, 0.5, 0.01, 0.125)),
        },
        ModelInfo(images=True),
    ),
    "gemini": Quirks(
        _named(_gemini_effort),
        known={"gemini-3.8-flash": ModelInfo(images=True)},
        other=ModelInfo(images=True),
        unsigned_call={
            "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
        },
    ),
    "openrouter": Quirks(_openrouter),
    "ollama": Quirks(cuts_silently=True),
    "vllm": Quirks(_by_template),
    "llama.cpp": Quirks(_by_template),
}


def ready_made() -> dict[str, Server]:
    url = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
    return {
        "openai": Server(url, "OPENAI_API_KEY", max_tokens_field="max_completion_tokens"),
        "gemini": Server(
            "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"
        ),
        "openrouter": Server("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
        "ollama": Server("http://127.0.0.1:11434/v1"),
        "vllm": Server("http://127.0.0.1:8000/v1"),
        "llama.cpp": Server("http://127.0.0.1:8080/v1"),
    }
