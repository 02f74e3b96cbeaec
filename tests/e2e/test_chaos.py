"""The short form of `nox -s chaos`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the campaign needs Linux")
CAMPAIGN = Path(__file__).parents[2] / "scripts/chaos/campaign.py"


@pytest.fixture
def campaign(tmp_path):
    def run(*arguments):
        command = [sys.executable, CAMPAIGN, "--seeds", "1", *arguments]
        env = {**os.environ, "TMPDIR": str(tmp_path)}
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)

    return run


def test_a_session_comes_through_every_fault(campaign):
    done = campaign("--forked")
    assert done.returncode == 0, done.stdout + done.stderr
    for proof in ("20 runs with a fault", "compaction/end", "plugin/reload", "tool/result"):
        assert proof in done.stdout
    assert " 0  calls that reached the MCP server" not in done.stdout


@pytest.mark.parametrize(
    "check", ["reopens", "verifies", "kept", "once", "whole", "no-process", "orderly"]
)
def test_each_check_finds_a_planted_fault(campaign, check):
    done = campaign("--fault", "server error", "--plant", check)
    assert done.returncode == 1
    assert f"FAILED {check}:" in done.stdout, done.stdout + done.stderr
