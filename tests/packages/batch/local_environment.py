"""A Harbor environment that is a folder of this machine, with /logs and /tests moved into it."""

import asyncio
import os
import re
import shutil
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

ROOT = Path(os.environ["LOCAL_ROOT"])


def moved(text):
    return re.sub(r"(?<![\w/.-])/(logs|tests|solution)\b", rf"{ROOT}/\1", str(text))


class Local(BaseEnvironment):
    @staticmethod
    def type():
        return "local"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        for name in ("app", "tmp", "logs/agent", "logs/verifier", "logs/artifacts"):
            (ROOT / name).mkdir(parents=True, exist_ok=True)

    async def stop(self, delete):
        pass

    async def upload_file(self, source_path, target_path):
        shutil.copy(moved(source_path), moved(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(moved(source_dir), moved(target_dir), dirs_exist_ok=True)

    download_file, download_dir = upload_file, upload_dir

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        # As in a container, the host's keys are there only if the agent passes them.
        own = {name: it for name, it in os.environ.items() if not name.endswith("_API_KEY")}
        process = await asyncio.create_subprocess_exec(
            *("bash", "-c", moved(command)),
            cwd=cwd or ROOT / "app",
            env=own | {"TMPDIR": f"{ROOT}/tmp"} | {k: moved(v) for k, v in (env or {}).items()},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        out, err = await process.communicate()
        return ExecResult(stdout=out.decode(), stderr=err.decode(), return_code=process.returncode)
