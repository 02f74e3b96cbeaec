"""Imports a profile's slow libraries on a thread, while dsh's own plugins load."""

import importlib
import threading
from collections.abc import Iterator
from contextlib import suppress

from dsh.core import Host, Row, is_own


def rows_while_preloading(host: Host) -> Iterator[Row]:
    def preload() -> None:
        for name in host.composition.preload:
            with suppress(Exception):  # whoever needs it meets the error again, and reports it
                importlib.import_module(name)

    (thread := threading.Thread(target=preload, name="preload", daemon=True)).start()
    for row in host.rows(host.composition):
        point = host.installed["dsh.plugins"].get(str(row.name))
        if point is None or not is_own(point):
            thread.join()  # two threads that enter one package's import cycle see half of it
        yield row
