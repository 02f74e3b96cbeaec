"""Finds the original's logs, reads them, and stores each as a session. They stay as they are."""

import io
import json
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Literal

import msgspec
import zstandard

from dsh.agent import workspace_of
from dsh.attachments import MAX_BYTES, Attachments
from dsh.core import ConfigError, Context, DshError, Home, read_small
from dsh.history import Reason, close_turn, title_of
from dsh.llm import Image, well_formed
from dsh.session import FORMAT, Header, Session, Sessions, encode_line

from ._original import UNREADABLE, OriginalHeader, Translator

_FORMATS = (0, 4)
_ZSTD = b"\x28\xb5\x2f\xfd"
_MAX_LINE = 64 << 20


class Imported(msgspec.Struct):
    path: str
    status: Literal["imported", "already imported", "failed"] = "failed"
    id: str | None = None
    title: str = ""
    notes: list[str] = []


def import_all(ctx: Context, paths: Sequence[Path], workspace: Path | None) -> list[Imported]:
    home, sessions = ctx.require(Home), ctx.require(Sessions)
    cwd = workspace and workspace_of(workspace)
    files = [file for path in paths or [home.path / "sessions"] for file in _logs_in(path)]
    known = {stored.id for stored in sessions.store.list()}
    reports = [Imported(well_formed(str(file))) for file in files]
    for file, report in zip(files, reports, strict=True):
        try:
            _import(sessions, Attachments(home), file, cwd, known, report)
        except DshError as error:
            report.notes.append(str(error))
        except OSError as error:
            report.notes.append(f"cannot read it: {error.strerror}.")
    return reports


def _logs_in(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    found = [it for it in path.rglob("session*.jsonl*") if it.suffix in (".jsonl", ".zstd")]
    if not found:
        raise ConfigError(
            f"there is no log at {path}. Name a session.jsonl or session.jsonl.zstd of the "
            "original, or a folder that holds some, such as ~/.dsh/sessions."
        )
    # A migrated session has a log in each format: the later one is the whole.
    found.sort(key=lambda file: (file.parent.stat().st_mtime, file.name))
    return list({file.parent: file for file in found}.values())


def _import(
    sessions: Sessions,
    attachments: Attachments,
    file: Path,
    cwd: str | None,
    known: set[str],
    report: Imported,
) -> None:
    with closing(_lines(file, report.notes)) as lines:
        header = _header(next(lines, b""))
        if (session_id := _own_id(header.id)) in known:
            report.id, report.status = session_id, "already imported"
            return
        parent = None
        if header.parent_session and header.delegation_depth:
            depth = header.delegation_depth - 1
            parent = Header(FORMAT, _own_id(header.parent_session), 0, "", delegation_depth=depth)
        cwd = cwd or os.path.realpath(header.cwd or ".")
        session = sessions.create(
            cwd, session_id=session_id, parent=parent, created_at=header.created_at
        )
        try:
            with closing(session):
                translator = Translator(
                    lambda digest, name: _image(attachments, file, digest, name)
                )
                _copy(lines, translator, session, report.notes)
                report.title = title_of(session)
        except BaseException:
            sessions.store.delete(session_id)
            raise
    known.add(session_id)
    report.id, report.status = session_id, "imported"
    if not os.path.isdir(cwd):
        report.notes.append(f"its workspace {cwd} is not here. Resume it with --workspace DIR.")


def _copy(
    lines: Iterator[bytes], translator: Translator, session: Session, notes: list[str]
) -> None:
    skipped: list[int] = []
    for number, line in enumerate(lines, 2):
        try:
            events = list(translator.translate(json.loads(line))) if line.strip() else []
        except UNREADABLE:
            skipped.append(number)
        else:
            for event in events:
                session.seed(encode_line(event)[0])
    close_turn(session, Reason("interrupted"))
    if skipped:
        notes.append(f"skipped damaged lines: {', '.join(map(str, skipped[:10]))}.")
    if translator.lost_images:
        notes.append(f"images that are not in its home's attachments: {translator.lost_images}.")


def _own_id(original: str) -> str:
    return original.removeprefix("session-")


def _lines(path: Path, notes: list[str]) -> Generator[bytes]:
    with path.open("rb") as file:
        source: IO[bytes] = file
        if file.peek(4).startswith(_ZSTD):
            frames = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            source = io.BufferedReader(frames, 512)  # pyright: ignore[reportArgumentType]
        try:
            while line := source.readline(_MAX_LINE):
                if len(line) == _MAX_LINE:
                    raise DshError(f"it has a line of over {_MAX_LINE >> 20} MiB.")
                yield line
        except zstandard.ZstdError as error:
            notes.append(f"it was read up to where it is damaged ({error}).")


def _header(line: bytes) -> OriginalHeader:
    try:
        data = json.loads(line)
        if data["type"] == "session" and data["version"] not in _FORMATS:
            raise DshError(
                f"it has log format {data['version']!r}. dsh imports the original's 0 and 4."
            )
        return msgspec.convert(data, OriginalHeader)
    except UNREADABLE:
        raise DshError(
            "it does not start with the header of a log of the original, in UTF-8 or zstd."
        ) from None


def _image(attachments: Attachments, log: Path, digest: str, name: str) -> Image | None:
    """From HOME/attachments, for a log in HOME/sessions/WORKSPACE/ID."""
    for home in log.resolve().parents[3:4] if digest.isalnum() else ():
        with suppress(OSError, DshError):
            stored = home / "attachments/v1/objects" / digest[:2] / digest
            return attachments.store(read_small(stored, MAX_BYTES), name)
    return None
