"""Real Codex and real Claude Code, offline, on the scripted model."""

import json

import pytest

REAL = {
    "codex": ("openai-codex==0.173.0", "codex_cli_bin/bin/codex"),
    "claude-code": ("claude-agent-sdk==0.2.205", "claude_agent_sdk/_bundled/claude"),
}
CODEX_ONLINE = """api_key_model_discovery apps daemon_auto_start daemon_updates plugins
    model_catalog_lookup remote_plugin skill_mcp_dependency_install workspace_dependencies"""
CLAUDE_ONLINE = "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_TELEMETRY DISABLE_AUTOUPDATER"


@pytest.fixture
def codex_home(user, model):
    settings = {
        "sandbox_mode": "danger-full-access",  # the user's own choice must not widen a child
        "model": "scripted",
        "model_provider": "scripted",
        "model_providers.scripted.name": "scripted",
        "model_providers.scripted.base_url": model.url,
        "model_providers.scripted.env_key": "OPENAI_API_KEY",
        "model_providers.scripted.request_max_retries": 0,
        "model_providers.scripted.stream_max_retries": 0,
        "check_for_update_on_startup": False,
        "web_search": "disabled",
        "analytics.enabled": False,
        "feedback.enabled": False,
        "otel.exporter": "none",
        "otel.metrics_exporter": "none",
        **{f"features.{name}": False for name in CODEX_ONLINE.split()},
    }
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
    user.write(user.home / ".codex/config.toml", lines)


@pytest.fixture
def real_programs(install, codex_home, user, model):
    """Sets one up, and gives its path and its environment."""

    def set_up(name):
        requirement, path = REAL[name]
        (program,) = install.venv(requirement).glob(f"lib/*/*/{path}")
        model.strict = False
        return str(program), user.env | dict.fromkeys(CLAUDE_ONLINE.split(), "1")

    return set_up
