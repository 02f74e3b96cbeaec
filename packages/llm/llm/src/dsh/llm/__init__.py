"""Contract for language models."""

from dsh.core import plugin

from ._messages import (
    AssistantMessage,
    Call,
    Content,
    Image,
    Json,
    Message,
    Part,
    Reasoning,
    Text,
    ToolMessage,
    UserMessage,
    Value,
    parts,
    text_of,
    well_formed,
)
from ._models import DefaultModel, Models, Provider, llm_sending, llm_stream
from ._requests import (
    Body,
    Delta,
    Effort,
    Fault,
    Finish,
    ModelChoice,
    ModelError,
    ModelInfo,
    Price,
    Reply,
    Request,
    Sink,
    ToolSchema,
    Usage,
)

__all__ = [
    "AssistantMessage",
    "Body",
    "Call",
    "Content",
    "DefaultModel",
    "Delta",
    "Effort",
    "Fault",
    "Finish",
    "Image",
    "Json",
    "Message",
    "ModelChoice",
    "ModelError",
    "ModelInfo",
    "Models",
    "Part",
    "Price",
    "Provider",
    "Reasoning",
    "Reply",
    "Request",
    "Sink",
    "Text",
    "ToolMessage",
    "ToolSchema",
    "Usage",
    "UserMessage",
    "Value",
    "llm",
    "llm_sending",
    "llm_stream",
    "parts",
    "text_of",
    "well_formed",
]


@plugin
def llm() -> Models:
    """The registry of model providers."""
    return Models()
