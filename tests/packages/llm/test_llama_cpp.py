"""Each dialect against a real llama.cpp server and a real, tiny model."""

import re
import subprocess
from pathlib import Path

import pytest

from dsh.testing import call, wait_until

pytestmark = pytest.mark.counterpart
HERE = Path(__file__).with_name("llama")
WEATHER = '''
    from dsh.core import Context, plugin
    from dsh.tools import Tools

    @plugin
    def weather(ctx: Context, tools: Tools) -> None:
        tools.restrict(ctx, "only", lambda tool: tool.name == "get_weather")

        @tools.register(ctx, read_only=True)
        async def get_weather(city: str) -> str:
            """Get the weather in a city."""
            return f"It is sunny in {city}."
'''


@pytest.fixture(scope="module")
def llama_url(install, tmp_path_factory):
    def convert(folder):
        tools = install.venv("gguf", "safetensors", "ml_dtypes", "huggingface_hub")
        install.run(tools / "bin/python", HERE / "convert.py", folder)

    weights = install.once(["smollm2", (HERE / "convert.py").read_text()], convert)
    command = [install.conda("llama.cpp=*=cpu*") / "bin/llama-server", "-m", weights / "model.gguf"]
    command += ["--offline", "--no-ui", "--host", "127.0.0.1", "--port", "0", "-np", "1", "-t", "1"]
    command += ["--temp", "0", "-c", "4096", "--chat-template-file", HERE / "template.jinja"]
    log = tmp_path_factory.mktemp("llama") / "log"
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as server:

        def address():
            assert server.poll() is None, log.read_text()
            return re.search(r"listening on (http://127\.0\.0\.1:\d+)", log.read_text())

        try:
            yield wait_until(address)[1] + "/v1"
        finally:
            server.kill()


@pytest.fixture(params=["chat", "responses", "messages"])
def local(request, user, llama_url):
    row = "llm-anthropic" if request.param == "messages" else "llm-openai"
    server = {"base_url": llama_url, "api": request.param}
    user.write_plugin("weather", WEATHER)
    user.write_patch(
        [
            {"id": row, "config": {"providers": {"local": server}}},
            {"id": "persona", "config": {"text": "You answer with the help of tools."}},
            {"id": "agent-default-model", "config": {"max_tokens": 80}},
        ]
    )


def test_a_conversation_with_a_tool_call(local, cli, model, user):
    # A model this small calls a tool only after an example, which the scripted one provides.
    model.script = [call("get_weather", city="Rome"), "It is sunny in Rome."]
    assert cli.headless("What is the weather in Rome?").code == 0

    question = "What is the weather in Paris?"
    result = cli.headless("--continue", "--json", "--model", "local/smol", question, timeout=300)
    assert result.code == 0, result.stderr
    events = result.json_lines
    assert [it["input"] for it in events if it["type"] == "tool_call"] == [{"city": "Paris"}]
    assert "sunny in Paris" in events[-1]["text"]
    assert user.events("assistant/message")[-1]["data"]["usage"]["cacheReadTokens"] > 0


def test_a_prompt_beyond_the_context_is_explained(local, cli):
    result = cli.headless("--model", "local/smol", "word " * 6000, timeout=300)
    assert result.code == 1
    assert "fit" in result.stderr
