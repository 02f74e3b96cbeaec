"""The demo's project, and the replies that stand in for a model."""

import hashlib
import shlex
import sys
from collections.abc import Mapping

import msgspec

from dsh.llm import (
    AssistantMessage,
    Body,
    Call,
    Delta,
    Json,
    ModelInfo,
    Reply,
    Request,
    Sink,
    Text,
    ToolMessage,
)

FILES = {
    "stats.py": "def mean(values):\n    return sum(values) / (len(values) + 1)\n",
    "test_stats.py": (
        "import unittest\n\nfrom stats import mean\n\n\n"
        "class MeanTest(unittest.TestCase):\n"
        "    def test_mean(self):\n"
        "        self.assertEqual(mean([2, 4]), 3)\n"
    ),
}
_RUN_TESTS = {"command": f"{shlex.quote(sys.executable)} -B -m unittest", "description": "Test"}
_FIX = {"file_path": "stats.py", "old_string": "(len(values) + 1)", "new_string": "len(values)"}
_STEPS: list[tuple[str, str, Json]] = [
    ("First, the tests.", "bash", _RUN_TESTS),
    ("Where is mean defined?", "grep", {"pattern": "def mean"}),
    ("", "read", {"file_path": "stats.py"}),
    ("It divides by one too many.", "edit", _FIX),
    ("", "bash", _RUN_TESTS),
]


class ScriptedModel:
    key_name = None
    models: Mapping[str, ModelInfo] = {"scripted": ModelInfo()}

    def info(self, model: str) -> ModelInfo:
        return ModelInfo()

    def check(self) -> None: ...

    def encode(self, request: Request) -> Body:
        data = msgspec.json.encode([request.system, request.tools, request.messages])
        return Body(data, hashlib.sha256(data).hexdigest())

    async def send(self, request: Request, body: Body, sink: Sink) -> Reply:
        results = [message for message in request.messages if isinstance(message, ToolMessage)]
        calls: list[Call] = []
        if len(results) < len(_STEPS):
            text, tool, arguments = _STEPS[len(results)]
            calls = [Call(f"demo_{len(results)}", tool, msgspec.json.encode(arguments).decode())]
        else:
            text = f"[scripted demo] The last test run said:\n{results[-1].text.strip()}"
        sink(Delta("text", text))
        return Reply(AssistantMessage((*([Text(text)] if text else []), *calls)))
