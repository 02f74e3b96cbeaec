import os
import subprocess

import pytest

from dsh.approval import Decision, approval_request

BACKENDS = ["landlock", "landlock-6", pytest.param("bubblewrap", marks=pytest.mark.counterpart)]


@pytest.fixture(params=BACKENDS)
def backend(request, as_user, monkeypatch):
    """The name of a backend that can run here. `landlock-6` is Landlock as Linux 6.12 has it."""
    from dsh.sandbox_local import _kernel

    if request.param == "bubblewrap":
        folder = request.getfixturevalue("install").conda("bubblewrap")
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{folder}/bin")
    elif _kernel.landlock_abi() < 6:
        pytest.skip("this kernel has no Landlock, or an old one")
    elif request.param == "landlock-6":
        monkeypatch.setattr(_kernel, "landlock_abi", lambda: 6)
    return request.param


@pytest.fixture
def start(harness, backend):
    async def start(**policy):
        chosen = {"id": "sandbox", "config": {"backend": backend.partition("-")[0]}}
        await harness.start(patch=[chosen, {"id": "sandbox-policy", "config": policy}])

    return start


@pytest.fixture
def sh(harness):
    async def sh(command, **arguments):
        return (await harness.call("bash", command=command, **arguments)).text

    return sh


@pytest.fixture
def git(as_user):
    (as_user.home / ".gitconfig").write_text("[user]\nname = T\nemail = t@example.invalid\n")

    def git(*arguments, cwd=as_user.workspace):
        done = subprocess.run(["git", *arguments], cwd=cwd, capture_output=True, text=True)
        return done.stdout.strip()

    git("init")
    git("commit", "--allow-empty", "-m", "First")
    return git


@pytest.fixture
def person(harness):
    """Answers requests with the choice named in `says`, and keeps them in `asked`."""

    class Person:
        def sits_down(self, says):
            self.says, self.asked = says, []

            @harness.ctx.on(approval_request)
            async def answer(request):
                self.asked.append(request)
                return Decision(next(it for it in request.choices if it.id == self.says))

    return Person()
