"""A batch's folder. A trial is finished exactly when results.jsonl has a whole line for it."""

import os
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import chain
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dsh.core import ConfigError, DshError, Host, write_whole
from dsh.sandbox import Policies, within

from ._folders import cache_folder, lock_folder, remove_tree
from ._sources import Sources
from ._values import FORMAT, Plan, Result, Task, Trial, digest

_encode = msgspec.json.encode
_decode_task = msgspec.json.Decoder(Task).decode
_decode_result = msgspec.json.Decoder(Result).decode
_LEFT_OUT = "batch-left-out.jsonl"
_OWN_NAMES = ("results.jsonl", "tasks", "report.html", "batch-tasks.jsonl", "batch.json", _LEFT_OUT)
_ELSEWHERE = "Undo that, or give another --out."


class _Version(msgspec.Struct):
    version: int


class Batch:
    """It holds the folder's lock until `close`. Tasks and results stay on disk."""

    def __init__(self, folder: Path, plan: Plan, tasks: Iterable[Task]) -> None:
        """Begin or continue the batch there. Raises ConfigError if it was another batch."""
        self.folder = folder.resolve()
        self.on_result: Callable[[Result], object] = lambda result: None
        self.notify: Callable[[str], object] = lambda text: None
        self._results = self.folder / "results.jsonl"
        self._tasks = self.folder / "batch-tasks.jsonl"
        self._finished: set[str] = set()
        created = not self.folder.exists()
        self.folder.mkdir(parents=True, exist_ok=True)
        if (lock := lock_folder(self.folder)) is None:
            raise ConfigError(f"another dsh is running the batch in {folder}. Stop that one first.")
        self._lock = lock
        try:
            self.plan = self._continued(plan)
            self._take(tasks)
            write_whole(self.folder / "batch.json", msgspec.json.format(_encode(self.plan)) + b"\n")
            self._mend()
        except BaseException:
            self.close()
            if created:
                remove_tree(self.folder)
            raise

    def close(self) -> None:
        os.close(self._lock)

    def tasks(self) -> Iterator[Task]:
        return _read_tasks(self._tasks)

    def trials(self) -> Iterator[Trial]:
        """A task's variants are neighbours, so that they meet the same conditions."""
        for task in self.tasks():
            for repeat in range(1, self.plan.repeats + 1):
                yield from (Trial(task, it.name, repeat) for it in self.plan.variants)

    def pending(self) -> Iterator[Trial]:
        return (trial for trial in self.trials() if not self.has_result(trial))

    def has_result(self, trial: Trial) -> bool:
        return trial.key in self._finished

    def folder_of(self, trial: Trial) -> Path:
        return self.folder / "tasks" / trial.key

    def results(self) -> Iterator[Result]:
        with self._results.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    if line.strip():
                        yield _decode_result(line)
                except (msgspec.DecodeError, UnicodeDecodeError):
                    raise ConfigError(
                        f"{self._results}, line {number}: it is damaged. Delete that line, and "
                        "its task runs again."
                    ) from None

    def record(self, result: Result) -> None:
        """A trial's first result stands."""
        if result.key not in self._finished:
            try:
                with self._results.open("ab") as file:
                    file.write(_encode(result) + b"\n")
            except OSError as error:
                raise DshError(f"cannot write {self._results}: {error.strerror}.") from None
            self._finished.add(result.key)
            self.on_result(result)

    def forget_errors(self) -> None:
        """So that those trials start afresh."""
        failed = {it.key for it in self.results() if it.status == "error"}
        self._finished -= failed
        for key in failed:
            remove_tree(self.folder / "tasks" / key)
        _write_lines(self._results, (it for it in self.results() if it.key not in failed))

    def begin(self) -> None:
        """From here on, the tasks, variants and flags cannot change."""
        (self.folder / "tasks").mkdir(exist_ok=True)

    @property
    def begun(self) -> bool:
        return (self.folder / "tasks").exists()

    @asynccontextmanager
    async def sources(self, folder: Path, trust: bool) -> AsyncGenerator[Sources]:
        """Copies leave out what any variant's sandbox hides, dsh's caches, and these results."""
        own = (str(cache_folder().parent), *(str(self.folder / it) for it in _OWN_NAMES))
        policies: list[Policies] = []

        def hides(real: str) -> bool:
            return within(real, own) or any(it.hides(real, None) for it in policies)

        async with AsyncExitStack() as stack:
            for variant in self.plan.variants:
                host = Host("base", [Path(it) for it in variant.patches])
                host.trust.everything = trust
                stack.push_async_callback(host.tree.close)
                rows = (it for it in host.rows(host.composition) if it.id == "sandbox-policy")
                await host.start(host.prepare(rows))
                if policy := host.tree.ctx.get(Policies):
                    policies.append(policy)
            yield Sources(folder, hides)

    def _continued(self, plan: Plan) -> Plan:
        if not (file := self.folder / "batch.json").exists():
            for name in _OWN_NAMES[:3]:
                if (self.folder / name).exists():
                    raise ConfigError(
                        f"{self.folder} holds a {name} of something else. Give another --out."
                    )
            return plan
        try:
            if msgspec.json.decode(data := file.read_bytes(), type=_Version).version > FORMAT:
                raise ConfigError(f"{file} is from a newer dsh. Upgrade dsh to go on with it.")
            before = msgspec.json.decode(data, type=Plan)
        except msgspec.DecodeError as error:
            raise ConfigError(f"{file} is damaged: {error}. Give another --out.") from None
        if not self.begun:
            return plan
        for flag in sorted(before.flags.keys() | plan.flags.keys()):
            if (was := before.flags.get(flag)) != plan.flags.get(flag):
                how = f"without {flag}" if was is None else f"with {flag} {was}"
                raise ConfigError(f"the batch in {self.folder} began {how}. {_ELSEWHERE}")
        if (seconds := before.check_seconds) != plan.check_seconds:
            raise ConfigError(
                f"the batch in {self.folder} began with --check-timeout {seconds:g}s. {_ELSEWHERE}"
            )
        digests = {it.name: it.digest for it in plan.variants}
        for variant in before.variants:
            if digests.get(variant.name) != variant.digest:
                how = "has changed" if variant.name in digests else "is left out"
                raise ConfigError(
                    f"the variant {variant.name!r} of {self.folder} {how}. {_ELSEWHERE}"
                )
        return replace(plan, id=before.id)

    def _take(self, tasks: Iterable[Task]) -> None:
        """Keep a copy, so that the user's file may be a pipe, or change while the batch runs."""
        aside = self.folder / _LEFT_OUT  # their results stay, and count if their ids come back
        earlier = chain(_read_tasks(aside), self.tasks()) if self.begun else ()
        known = {it.id: digest(_encode(it)) for it in earlier}

        def unchanged() -> Iterator[Task]:
            for task in tasks:
                if task.id in known and known.pop(task.id) != digest(_encode(task)):
                    raise ConfigError(
                        f"the task {task.id!r} has changed since the batch in {self.folder} began. "
                        "Give it a new id, or give another --out."
                    )
                yield task
            if known:
                left_out = (it for it in self.tasks() if it.id in known)
                _write_lines(aside, chain(_read_tasks(aside), left_out))

        _write_lines(self._tasks, unchanged())

    def _mend(self) -> None:
        with self._results.open("a+b") as file:
            file.seek(0)
            file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
        self._finished.update(result.key for result in self.results())


def _read_tasks(path: Path) -> Iterator[Task]:
    if path.exists():
        with path.open("rb") as file:
            yield from map(_decode_task, file)


def _write_lines(path: Path, values: Iterable[Task | Result]) -> None:
    draft = path.with_name(f".{path.name}.new")
    try:
        with draft.open("wb") as file:
            file.writelines(_encode(value) + b"\n" for value in values)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
