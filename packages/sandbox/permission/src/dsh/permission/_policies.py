"""What a session may read and write."""

import os
import re
from contextlib import suppress
from functools import cached_property

import attrs
import msgspec

from dsh.agent import Agent, agent_created
from dsh.core import Context, Home, plugin
from dsh.sandbox import OUTER_POLICY, SECRET_STORES, Policies, Policy, names_any, within
from dsh.workplace import Workplace

_OPEN_IN_HOME = ("AGENTS.md", "plugins", "site", "skills")
# Only root can empty a read-only folder, such as Go and many tests leave.
_UNLOCK = 'find "$0" -type d ! -perm -700 -exec chmod u+rwx {} \\;'
_REMOVE = ("/bin/sh", "-c", f'{_UNLOCK}; rm -rf "$0"')
_CACHES = {
    "XDG_CACHE_HOME": "",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "PIP_CACHE_DIR": "pip",
    "POETRY_CACHE_DIR": "poetry",
    "npm_config_cache": "npm",
    "pnpm_config_store_dir": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "DENO_DIR": "deno",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go-mod",
    "CARGO_HOME": "cargo",
    "CCACHE_DIR": "ccache",
    "CLANG_MODULE_CACHE_PATH": "clang",
}


@attrs.frozen
class Config:
    network: bool = True
    writable: tuple[str, ...] = ()  # more folders for workspace-write
    hidden: tuple[str, ...] = ()  # more paths to keep from tools
    readable: tuple[str, ...] = ()  # exceptions to what is hidden


def _real(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


def _narrowed(config: Config) -> Config:
    """A subagent in a process of its own does not read the patches that its parent was given."""
    if not (given := os.environ.get(OUTER_POLICY)):
        return config
    outer = msgspec.json.decode(given, type=Policy)
    return Config(
        config.network and outer.network,
        tuple(it for it in config.writable if outer.lets_write(_real(it))),
        (*config.hidden, *outer.hidden),
        tuple(it for it in config.readable if not outer.hides(_real(it))),
    )


class _Session:
    def __init__(self) -> None:
        self.temp = ""
        self.relatives: tuple[str, ...] = ()  # the sessions whose spills it may read too
        self.policies: dict[Workplace, Policy] = {}

    def make_temp(self) -> None:
        import tempfile

        from dsh.machine.reaper import reaper

        reaper().revoke(self.temp)
        self.temp = _real(tempfile.mkdtemp(prefix="dsh-"))
        self.policies.clear()
        reaper().bequeath(self.temp, [*_REMOVE, self.temp])

    def remove_temp(self) -> None:
        if self.temp:
            import shutil
            import subprocess

            from dsh.machine.reaper import reaper

            shutil.rmtree(self.temp, ignore_errors=True)
            if os.path.exists(self.temp):
                subprocess.run([*_REMOVE, self.temp], cwd="/", env={}, capture_output=True)
            reaper().revoke(self.temp)


class LocalPolicies:
    def __init__(self, home: Home, config: Config, sessions: dict[str, _Session]) -> None:
        self._home = str(home.path)
        self._config = config
        self._sessions = sessions

    @cached_property
    def _npmrc(self) -> tuple[str, bytes] | None:
        from ._npmrc import npmrc_without_logins

        found = npmrc_without_logins()
        wanted = tuple(map(_real, self._config.readable))
        return None if found and within(found[0], wanted) else found

    @cached_property
    def _hidden(self) -> tuple[str, ...]:
        user = _real("~")
        stores = [os.path.join(user, *name.split("/")) for name in SECRET_STORES]
        keys = os.path.join(self._home, "credentials.yml")  # it may be a link to elsewhere
        found = [_real(it) if os.path.exists(it) else it for it in (*stores, keys)]
        found += self._npmrc[:1] if self._npmrc else ()
        paths = (self._home, *found, *map(_real, self._config.hidden))
        return tuple(it for it in dict.fromkeys(paths) if not within(os.path.dirname(it), paths))

    def _shown(self, session_id: str) -> tuple[str, ...]:
        known = self._sessions.get(session_id)
        sessions = (session_id, *(known.relatives if known else ()))
        return (
            *(os.path.join(self._home, name) for name in _OPEN_IN_HOME),
            *(os.path.join(self._home, "spill", it) for it in sessions if it),
            *map(_real, self._config.readable),
        )

    def hides(self, real: str, place: Workplace | None) -> bool:
        if place and place.permission == "danger-full-access":
            return False
        if real.startswith("/proc/"):
            return re.match(r"/proc/(\d+|kcore)(/|$)", real) is not None
        session_id = place.session_id if place else ""
        return names_any(real, self._hidden) and not within(real, self._shown(session_id))

    def temp(self, place: Workplace) -> str:
        session = self._sessions.setdefault(place.session_id, _Session())
        if not os.path.isdir(session.temp):  # not made yet, or cleared away as old
            session.make_temp()
        return session.temp

    def of(self, place: Workplace) -> Policy:
        temp, policies = self.temp(place), self._sessions[place.session_id].policies
        if place not in policies:
            policies[place] = self._make(place, temp)
        return policies[place]

    def _make(self, place: Workplace, temp: str) -> Policy:
        from ._git import repository_folders
        from ._npmrc import lend_npm_settings

        cache, git, writable = os.path.join(temp, "cache"), (), [temp]
        if place.permission != "read-only":
            cache = self._cache(place.cwd) or cache
            git = repository_folders(place.cwd)
            writable += [place.cwd, cache, *git, *map(_real, self._config.writable)]
        env = {name: os.path.join(cache, folder) for name, folder in _CACHES.items()}
        _lend_cargo_settings(env["CARGO_HOME"])
        if self._npmrc:
            env |= lend_npm_settings(temp, self._npmrc[1])
        return Policy(
            place.session_id,
            place.cwd,
            temp,
            tuple(it for it in dict.fromkeys(writable) if not names_any(it, self._hidden)),
            self._hidden,
            self._shown(place.session_id),
            git,
            self._config.network,
            env | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), temp),
        )

    def _cache(self, workspace: str) -> str | None:
        """Each workspace has its own: uv links installed files to it, so it reaches into them."""
        import hashlib

        name = hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]
        caches = _real(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        cache = os.path.join(caches, "dsh", "sandbox", name)
        with suppress(OSError):
            os.makedirs(cache, 0o700, exist_ok=True)
            if _real(cache) == cache and not names_any(cache, self._hidden):
                return cache
        return None


def _lend_cargo_settings(cargo_home: str) -> None:
    """Cargo keeps its downloads and its settings in one folder."""
    settings = os.path.join(_real(os.environ.get("CARGO_HOME") or "~/.cargo"), "config.toml")
    if os.path.exists(settings) and not os.path.lexists(cargo_home):
        with suppress(OSError):
            os.makedirs(cargo_home)
            os.symlink(settings, os.path.join(cargo_home, "config.toml"))


@plugin(guard=True)
def sandbox_policy(ctx: Context, home: Home, config: Config) -> Policies:
    """Says what each session may read and write, and gives it a temporary folder."""
    sessions = ctx.keep("sessions", dict[str, _Session])
    for session in sessions.values():
        session.policies.clear()

    @ctx.on(agent_created)
    async def begin(agent: Agent) -> None:
        header = agent.session.header
        older = [it for it in (header.parent_session, header.forked_from) if it]
        far = [it for near in older if near in sessions for it in sessions[near].relatives]
        sessions.setdefault(agent.id, _Session()).relatives = (*older, *far)
        # The agent's effect, and an early one: it outlasts a reload, and the agent's processes.
        agent.ctx.defer(lambda: sessions.pop(agent.id).remove_temp(), "temporary folder")

    return LocalPolicies(home, _narrowed(config), sessions)
