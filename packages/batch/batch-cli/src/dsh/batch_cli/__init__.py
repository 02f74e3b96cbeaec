"""`dsh batch` and `dsh worker`, and the runner that needs no server."""

from ._commands import batch, worker
from ._embedded import runner_embedded

__all__ = ["batch", "runner_embedded", "worker"]
