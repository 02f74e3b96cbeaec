"""Processes on this machine."""

import os
from functools import cached_property

import attrs

from dsh.core import Context, Home, plugin
from dsh.machine import disk
from dsh.machine.secrets import is_secret
from dsh.sandbox import Policies, Policy, Sandbox, sandbox_entered, sandbox_left, temp_of
from dsh.subprocess import Command, Process, SpawnError, Subprocess
from dsh.workplace import LOCAL, Workplace, require_workplace


@attrs.frozen
class Config:
    pass_env: tuple[str, ...] = ()  # variables that commands get though they look like secrets


class LocalSubprocess(Subprocess):
    world = LOCAL

    def __init__(self, ctx: Context, home: Home, config: Config) -> None:
        self._ctx = ctx
        self._home = home
        self._config = config

    @cached_property
    def _environment(self) -> dict[str, str]:
        passed = self._config.pass_env
        kept = {k: v for k, v in os.environ.items() if k in passed or not is_secret(k, v)}
        return {**kept, "DSH_HOME": str(self._home.path), "DSH_SHELL": "1"}

    async def spawn(self, command: Command) -> Process:
        from dsh.machine.process import LocalProcess

        place = require_workplace(f"run {command.argv[0]}")
        folder = disk.expand(command.cwd or "", lambda: temp_of(self._ctx, place))
        cwd = os.path.normpath(os.path.join(place.cwd, folder))
        if not os.path.isdir(cwd):
            raise SpawnError(f"cannot run in {cwd}, which is not a folder. Check the path.")
        confined = command.sandboxed and place.permission != "danger-full-access"
        sandbox, policy = self._confinement(place) if confined else (None, None)
        env = {**self._environment, "DSH_SESSION_ID": place.session_id, "PWD": cwd}
        if command.sandboxed and not policy:  # or an approved `rm -r $TMPDIR/*` would mean `/*`
            env["TMPDIR"] = temp_of(self._ctx, place)
        env |= {**policy.env, **command.env} if policy else command.env
        try:
            if not (sandbox and policy):
                return LocalProcess(command, cwd, env, lambda argv, spawn: spawn(argv))
            self._ctx.emit(sandbox_entered, policy)
            return LocalProcess(
                command,
                cwd,
                env,
                lambda argv, spawn: sandbox.start(policy, argv, spawn),
                lambda: self._ctx.emit(sandbox_left, policy),
            )
        except FileNotFoundError:
            why = "it is not installed, or not on PATH"
        except OSError as error:
            why = error.strerror or str(error)
        except ValueError as error:
            why = str(error)
        raise SpawnError(f"cannot run {command.argv[0]}: {why}.")

    def _confinement(self, place: Workplace) -> tuple[Sandbox, Policy]:
        sandbox, policies = self._ctx.get(Sandbox), self._ctx.get(Policies)
        gap = "no sandbox is mounted"
        if sandbox and policies and (gap := sandbox.gap(policy := policies.of(place))) is None:
            return sandbox, policy
        raise SpawnError(f"this cannot run without approval for danger-full-access, as {gap}.")


@plugin
def subprocess_local(ctx: Context, home: Home, config: Config) -> Subprocess:
    """Runs processes on this machine, in the sandbox and without the harness's secrets."""
    return LocalSubprocess(ctx, home, config)
