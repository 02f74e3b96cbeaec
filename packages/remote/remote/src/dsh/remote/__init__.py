"""Contract for remote worlds.

A provider only runs one command on the other machine, with a pipe each way. That command is a
small helper, sent with each connection, which does all file and process work there.
"""

from dsh.core import plugin
from dsh.subprocess import Subprocess

from ._link import Channel, Unreachable
from ._processes import RemoteSubprocess
from ._remote import Remote

__all__ = ["Channel", "Remote", "Unreachable", "subprocess_remote"]


@plugin
def subprocess_remote(remote: Remote) -> Subprocess:
    """Processes on the remote machine."""
    return RemoteSubprocess(remote)
