"""How the helper gets to the other machine, where nothing of dsh is installed."""

import shlex
from importlib.resources import files

from dsh.subprocess import GRACE

# What `dsh.machine` imports from the contract, which itself needs the kernel.
_CONTRACT = f"""
from collections import namedtuple
GRACE = {GRACE}
Command = namedtuple("Command", "argv stdin merge_stderr pty")
Exit = namedtuple("Exit", "code strays")
Size = namedtuple("Size", "columns rows")
Process, Signal = object, str
"""
_UNPACK = """
import os, shutil, sys, tempfile
if sys.version_info < (3, 9):
    sys.exit("its Python is %d.%d, and dsh needs 3.9 or newer" % sys.version_info[:2])
folder = os.path.realpath(tempfile.mkdtemp(prefix="dsh-"))
try:
    for name, source in SOURCES.items():
        path = os.path.join(folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w") as file:
            file.write("from __future__ import annotations\\n" + source)
    sys.path.insert(0, folder)
    from dsh.remote._helper import main
    main(folder, AS_TEXT)
finally:
    shutil.rmtree(folder, ignore_errors=True)
"""


def launch_command(python: str) -> str:
    """Under a login shell, so that commands get the PATH that the user knows."""
    argv = [python, "-I", "-S", "-B", "-X", "utf8", "-c", "exec(input())"]
    return shlex.join(["bash", "-lc", f"exec {shlex.join(argv)}"])


def payload(as_text: bool) -> bytes:
    """One line of Python that unpacks the helper into a private folder, and runs it."""
    sources = {"dsh/subprocess.py": _CONTRACT}
    for entry in files("dsh.machine").iterdir():
        if entry.name.endswith(".py"):
            sources[f"dsh/machine/{entry.name}"] = entry.read_text("utf-8")
    for name in ("_frames.py", "_helper.py"):
        sources[f"dsh/remote/{name}"] = files("dsh.remote").joinpath(name).read_text("utf-8")
    return f"exec({_UNPACK!a}, {{'SOURCES': {sources!a}, 'AS_TEXT': {as_text}}})\n".encode()
