"""The permission presets: what each allows, and how the model asks for more."""

from ._asking import SandboxMode, permission
from ._git_guard import git_guard
from ._policies import sandbox_policy

__all__ = ["SandboxMode", "git_guard", "permission", "sandbox_policy"]
