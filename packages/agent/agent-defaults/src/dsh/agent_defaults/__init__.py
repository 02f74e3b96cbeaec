"""What an agent starts with: a model, and a system prompt."""

from ._model import default_model
from ._persona import persona

__all__ = ["default_model", "persona"]
