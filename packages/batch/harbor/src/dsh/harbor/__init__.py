# Harbor needs a newer Python than the one that dsh is checked with, so its types are unknown here.
# pyright: basic, reportMissingImports=false
"""dsh as an agent of Harbor: `harbor run --agent dsh.harbor:Dsh`.

This runs in Harbor's environment. It imports nothing else of dsh, which it installs in the task's.
"""

import asyncio
import json
import os
import shlex
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from harbor.agents.base import BaseAgent
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.options import AgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

__all__ = ["Dsh", "Options"]

_FLAGS = ("preset", "max_steps", "max_tokens", "max_cost", "max_time")
_WITH_CURL = """command -v uv || command -v curl ||
(apt-get update -q && apt-get install -qy curl ca-certificates) ||
apk add curl ca-certificates || dnf install -y curl"""
_INSTALL = """set -e
uv=$(command -v uv) || { uv=$PWD/uv/uv
  curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL=$PWD/uv sh; }
"$uv" venv -q --no-config --python '>=3.11' venv
"$uv" pip install -q --no-config --compile-bytecode --python venv wheels/*.whl"""


class Options(AgentOptions):
    wheels: Path = Field(default=Path("dist"), description="What `nox -s build` has made.")
    executable: str | None = Field(default=None, description="A dsh that the image has already.")
    patch: Path | None = Field(default=None, description="A patch to lay over the profile.")
    plugins: Path | None = Field(default=None, description="A folder for $DSH_HOME/plugins.")
    reasoning_effort: Literal["off", "low", "high", "max"] | None = None
    preset: str | None = None
    max_steps: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    max_time: str | None = None


class Dsh(BaseAgent):
    options_model = Options
    options: Options
    capabilities = AgentCapabilities(native_web_tools=True, reasoning_effort=True, skills=True)
    _version: str | None = None
    _folder = ""  # in the task's environment

    @staticmethod
    def name() -> str:
        return "dsh"

    def version(self) -> str | None:
        return self._version

    @classmethod
    def preflight(cls, kwargs: Any = None, env: Any = None) -> None:
        options = cls.parse_options(kwargs, env)
        if not options.executable and not any(options.wheels.glob("dsh_launcher-*.whl")):
            raise ValueError(
                f"{options.wheels.absolute()} holds no wheels of dsh. Run `uv run nox -s build` in "
                "a clone of dsh, and give --ak wheels=CLONE/dist."
            )
        for path in (options.patch, options.plugins):
            if path and not path.exists():
                raise ValueError(f"{path.absolute()} does not exist. Correct that option.")

    async def setup(self, environment: BaseEnvironment) -> None:
        self._folder = (await _must(environment, "mktemp -d")).splitlines()[-1]
        if not self.options.executable:
            await _must(environment, _WITH_CURL, user="root")
            await self._upload_folder(environment, self.options.wheels, f"{self._folder}/wheels")
            await _must(environment, _INSTALL, cwd=self._folder)
        await _must(environment, shlex.join(["mkdir", "-p", f"{self._home}/skills"]))
        if self.options.plugins:
            await self._upload_folder(environment, self.options.plugins, f"{self._home}/plugins")
        if self.options.patch:
            await self._upload(environment, "patch.yml", self.options.patch.read_bytes())
        if self.skills_dir:
            copy = ["cp", "-R", f"{self.skills_dir}/.", f"{self._home}/skills"]
            await _must(environment, shlex.join(copy))
        self._version = (await _must(environment, f"{self._program} --version")).split()[-1]

    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        # The environment is the sandbox, and its tasks install packages and edit /etc.
        arguments = ["headless", "--permission", "danger-full-access", *self._flags()]
        if self.options.patch:
            arguments += ["--patch", f"{self._folder}/patch.yml"]
        if self.options.disable_web_search:
            offline = b"- {id: tool-web, disabled: true}"
            arguments += ["--patch", await self._upload(environment, "offline.yml", offline)]
        task = await self._upload(environment, "task", instruction.encode())
        logs, pid = self.environment_logs_dir, shlex.quote(f"{self._folder}/pid")
        answer, progress = (shlex.quote(f"{logs}/{it}.txt") for it in ("answer", "progress"))
        command = (
            f"echo $$ > {pid}; exec {self._program} {shlex.join(arguments)} - "
            f"< {shlex.quote(task)} > {answer} 2> {progress}"
        )
        try:
            done = await environment.exec(command, env=self._variables())
        except asyncio.CancelledError:  # time is up, and it must not work on during the tests
            await environment.exec(f"kill $(cat {pid})")
            raise
        # An agent that spent its budget or gave no answer has had its go, and is judged.
        if done.return_code:
            said = (await environment.exec(f"tail -n 4 {progress}")).stdout or done.stderr or ""
            if done.return_code != 1 or "dsh: error: " in said:
                raise RuntimeError(f"dsh exited with {done.return_code}:\n{said}")

    def populate_context_post_run(self, context: AgentContext) -> None:
        """From the logs of the session and its subagents, which are there after a timeout too."""
        tokens, costs = Counter[str](), []
        for log in (self.logs_dir / "dsh/history").glob("*/*.jsonl"):
            with log.open("rb") as lines, suppress(ValueError):  # the last line may be torn
                seeded = json.loads(next(lines, b"")).get("seedLength", 0)  # a fork's copy
                for position, event in enumerate(map(json.loads, lines)):
                    if position >= seeded and event["type"] in (
                        "assistant/message",
                        "request/usage",
                    ):
                        tokens.update(event["data"].get("usage", {}))
                        costs.append(event["data"].get("cost"))
        if tokens:
            context.n_cache_tokens = cached = tokens["cacheReadTokens"]
            context.n_input_tokens = tokens["inputTokens"] + tokens["cacheWriteTokens"] + cached
            context.n_output_tokens = tokens["outputTokens"]
            context.cost_usd = sum(it for it in costs if it) or None

    @property
    def _home(self) -> str:
        return f"{self.environment_logs_dir}/dsh"

    @property
    def _program(self) -> str:
        return shlex.quote(self.options.executable or f"{self._folder}/venv/bin/dsh")

    def _flags(self) -> list[str]:
        values = {name.replace("_", "-"): getattr(self.options, name) for name in _FLAGS}
        values |= {"model": self.model_name, "effort": self.options.reasoning_effort}
        return [f"--{name}={value}" for name, value in values.items() if value is not None]

    def _variables(self) -> dict[str, str]:
        """Of the host's keys, only that of the model's provider."""
        provider, slash, _ = (self.model_name or "").partition("/")
        prefix = provider.upper().replace("-", "_") if slash else "DEEPSEEK"
        names = (f"{prefix}_API_KEY", f"{prefix}_BASE_URL")
        own = {name: os.environ[name] for name in names if name in os.environ}
        return {**own, **self.extra_env, "DSH_HOME": self._home}

    async def _upload(self, environment: BaseEnvironment, name: str, data: bytes) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch, name)).write_bytes(data)
            file.chmod(0o644)  # it arrives as root's
            await environment.upload_file(file, target := f"{self._folder}/{name}")
        return target

    async def _upload_folder(self, environment: BaseEnvironment, source: Path, target: str) -> None:
        await _must(environment, shlex.join(["mkdir", "-p", target]))
        await environment.upload_dir(source, target)


async def _must(environment: BaseEnvironment, command: str, **options: Any) -> str:
    done = await environment.exec(command, **options)
    if done.return_code:
        output = f"{done.stdout or ''}{done.stderr or ''}"[-2000:]
        raise RuntimeError(f"dsh could not be set up in the task's environment:\n{output}")
    return (done.stdout or "").strip()
