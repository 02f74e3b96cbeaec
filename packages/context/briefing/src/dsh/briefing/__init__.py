"""What the model is told of its workspace. All of it is logged context, so the prefix holds."""

from ._images import images
from ._instructions import instructions
from ._skills import skills
from ._surroundings import surroundings

__all__ = ["images", "instructions", "skills", "surroundings"]
