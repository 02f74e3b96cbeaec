"""The Python environment that dsh runs in, and uv as the way to add to it."""

import json
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import importlib_metadata
import uv
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dsh.core import DshError, Home

Distribution = Any  # importlib_metadata's, whose types are incomplete
OPTIONAL = ("dsh-claude-code", "dsh-codex", "dsh-e2b", "dsh-harbor", "dsh-ssh", "dsh-temporal")


def distributions_in(folders: Iterable[Path | str]) -> dict[str, Distribution]:
    finder: Any = importlib_metadata
    found: Iterable[Distribution] = finder.distributions(path=[str(it) for it in folders])
    return {canonicalize_name(it.name): it for it in reversed(list(found))}


def host_distributions(home: Home) -> dict[str, Distribution]:
    return distributions_in(it for it in sys.path if not Path(it).is_relative_to(home.site))


def requirements(distribution: Distribution, extras: Iterable[str] = ()) -> list[Requirement]:
    """Those that apply on this machine, with those extras."""
    parsed = map(Requirement, distribution.requires or ())
    wanted = ["", *extras]
    return [
        it
        for it in parsed
        if not it.marker or any(it.marker.evaluate({"extra": e}) for e in wanted)
    ]


def origin(distribution: Distribution) -> dict[str, Any]:
    return json.loads(distribution.read_text("direct_url.json") or "{}")


def own_sources(host: dict[str, Distribution]) -> dict[str, str]:
    """For each distribution of dsh, installed or not, where dsh itself came from."""
    if "dsh" not in host:
        return _wheels_beside(host["dsh-core"])
    came_from = origin(host["dsh"])
    sources = _wheels_beside(host["dsh-core"])
    for it in map(Requirement, host["dsh"].requires or ()):
        member = re.search(r"/(core|distributions/[^/]+|packages/[^/]+/[^/]+)$", it.url or "")
        if not it.url or not member:
            continue
        if vcs := came_from.get("vcs_info"):
            url = f"{vcs['vcs']}+{came_from['url']}@{vcs['commit_id']}#subdirectory={member[1]}"
        else:
            url = it.url
        sources[canonicalize_name(it.name)] = f"{it.name} @ {url}"
    return sources


def _wheels_beside(core: Distribution) -> dict[str, str]:
    """An install from wheels has no root project. Its optional members lie in `extras/`."""
    extras = (local_path(origin(core).get("url", "")) or Path("dist/core")).with_name("extras")
    sources: dict[str, str] = {}
    for name in OPTIONAL:
        stem = name.replace("-", "_")
        # A wheel that is gone is still named by path, so that uv fails and asks no index.
        wheel = max(extras.glob(f"{stem}-*.whl"), default=extras / f"{stem}-0-py3-none-any.whl")
        sources[name] = f"{name} @ {wheel.absolute().as_uri()}"
    return sources


def local_path(url: str) -> Path | None:
    address = urlsplit(url)
    return Path(unquote(address.path)) if address.scheme == "file" else None


def install_into(
    target: Path,
    arguments: Sequence[str],
    excluded: Iterable[str],
    never: Iterable[str],
    pins: Iterable[str] = (),
) -> None:
    """`excluded` are left out. `never` are refused even as a build's requirements."""
    lists = {
        "--excludes": excluded,
        "--constraints": pins,
        "--build-constraints": (f"{name}<0" for name in never),
    }
    command = [
        uv.find_uv_bin(),
        "pip",
        "install",
        "--python",
        sys.executable,
        "--target",
        str(target),
    ]
    for option, lines in lists.items():
        (file := target.with_name(f"{option[2:]}.txt")).write_text("\n".join(["#", *lines]))
        command += [option, str(file)]
    done = subprocess.run(
        [*command, "--compile-bytecode", "--quiet", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        raise DshError(f"the install failed, and nothing was changed.\n{done.stderr.strip()}")
