"""Which server speaks for which files."""

import os
from typing import Any

import attrs

from dsh.core import bounded


@attrs.frozen
class ServerConfig:
    command: tuple[str, ...] = attrs.field(validator=attrs.validators.min_len(1))
    languages: dict[str, str]  # from a file's extension to its language id
    settings: dict[str, Any] = attrs.field(factory=dict[str, Any])
    initialization_options: dict[str, Any] | None = None

    def language_of(self, path: str) -> str | None:
        return self.languages.get(os.path.splitext(path)[1].lower())


_PYTHON = {".py": "python", ".pyi": "python"}
_SCRIPT = {
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    **dict.fromkeys((".js", ".mjs", ".cjs"), "javascript"),
    ".tsx": "typescriptreact",
    ".jsx": "javascriptreact",
}
_C = {".c": "c", ".h": "c", **dict.fromkeys((".cc", ".cpp", ".cxx", ".hh", ".hpp"), "cpp")}
_KNOWN = (
    ServerConfig(("basedpyright-langserver", "--stdio"), _PYTHON),
    ServerConfig(("pyright-langserver", "--stdio"), _PYTHON),
    ServerConfig(("ty", "server"), _PYTHON),
    ServerConfig(("pylsp",), _PYTHON),
    ServerConfig(("typescript-language-server", "--stdio"), _SCRIPT),
    ServerConfig(("gopls",), {".go": "go"}),
    ServerConfig(("rust-analyzer",), {".rs": "rust"}),
    ServerConfig(("clangd",), _C),
)


@attrs.frozen
class Config:
    servers: tuple[ServerConfig, ...] = ()  # tried before the known ones
    diagnostics_wait: float = bounded(3.0, at_least=0)

    def candidates(self, path: str) -> list[ServerConfig]:
        return [server for server in (*self.servers, *_KNOWN) if server.language_of(path)]
