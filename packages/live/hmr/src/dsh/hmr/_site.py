"""The packages that `dsh plugin add` has installed, as their RECORD files describe them."""

import sys
from pathlib import Path

from dsh.core import Host

from ._units import Edits, read


class Site:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._seen = self._entries()  # kept when a package goes, since its modules stay imported

    def records(self) -> Edits:
        return {it: read(it) for it in self._host.home.site.glob("[!.]*/*.dist-info/RECORD")}

    def outdated(self) -> list[str]:
        """The packages in which, since the last call, something changed that no reload replaces.

        That is a library or compiled module in use, or the folder that an editable install is in.
        """
        before, self._seen = self._seen, self._seen | self._entries()
        replaced = [
            (folder, folder / entry.rsplit(",", 2)[0])
            for folder, entries in before.items()
            for entry in entries - self._seen[folder]
        ]
        modules = list(sys.modules.values()) if replaced else []
        imported = {getattr(it, "__dict__", {"": ""}).get("__file__") for it in modules}
        pinned = self._host.sources.pinned
        stuck = (
            folder.name
            for folder, file in replaced
            if file.suffix == ".pth" or (str(file) in imported and file not in pinned)
        )
        return sorted(set(stuck))

    def _entries(self) -> dict[Path, set[str]]:
        """By package, a line for each file, with its hash."""
        found: dict[Path, set[str]] = {}
        for path, record in self.records().items():
            found.setdefault(path.parents[1], set()).update((record or b"").decode().splitlines())
        return found
