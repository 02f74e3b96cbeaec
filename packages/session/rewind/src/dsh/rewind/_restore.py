"""Puts files back. Folders are entered one by one and never through a link, so that nothing
outside the workspace is written, whatever has become of them."""

import os
import stat
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress

from ._scan import ancestry
from ._store import Manifest, Store


def restore(store: Store, root: str, then: Manifest, paths: Sequence[str]) -> dict[str, str]:
    """Gives the reason for each path that failed."""
    failed: dict[str, str] = {}
    for path in sorted(paths, key=lambda path: path in then.files):  # deleting makes room
        try:
            if entry := then.files.get(path):
                _write(root, path, store.blob(entry.digest), entry.mode)
            else:
                _delete(root, path, then)
        except OSError as error:
            failed[path] = error.strerror or str(error)
    return failed


@contextmanager
def _beside(root: str, path: str, create: bool = False) -> Generator[tuple[int, str]]:
    """The folder of `path`, open, and its name there."""
    *folders, name = path.split("/")
    fd = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for folder in folders:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(folder, dir_fd=fd)
            inner = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
            os.close(fd)
            fd = inner
        yield fd, name
    finally:
        os.close(fd)


def _write(root: str, path: str, data: bytes, mode: int) -> None:
    draft = f".dsh-{os.urandom(6).hex()}"
    with _beside(root, path, create=True) as (folder, name):
        try:
            if stat.S_ISLNK(mode):
                os.symlink(data, draft, dir_fd=folder)
            else:
                fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
                with open(fd, "wb") as file:
                    file.write(data)
                    os.fchmod(fd, mode & 0o777)
            with suppress(OSError):
                os.rmdir(name, dir_fd=folder)  # an empty folder may have taken its place
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def _delete(root: str, path: str, then: Manifest) -> None:
    with _beside(root, path) as (folder, name):
        os.unlink(name, dir_fd=folder)
    with suppress(OSError):  # at the first that is not empty
        for above in ancestry(path.rpartition("/")[0]):
            if above in then.folders:
                return
            with _beside(root, above) as (folder, name):
                os.rmdir(name, dir_fd=folder)
