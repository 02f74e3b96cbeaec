"""An export as a file."""

import os
from pathlib import Path

from dsh.core import DshError
from dsh.session import Session
from dsh.trajectory import Format, export


def save(session: Session, path: Path, format: Format | None = None) -> None:
    """Never over another file, and for the user's eyes only: a log may hold secrets."""
    format = format or ("jsonl" if path.suffix.lower() == ".jsonl" else "markdown")
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines(export(session, format))
    except FileExistsError:
        raise DshError(f"{path} exists. Name a new file, or delete that one.") from None
    except OSError as error:
        raise DshError(f"cannot write {path}: {error.strerror}.") from None
