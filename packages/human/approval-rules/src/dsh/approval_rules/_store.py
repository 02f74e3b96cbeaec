"""`$DSH_HOME/approval-rules.json`. If it cannot be read, it allows nothing and is left alone."""

import zlib
from collections.abc import Callable, Sequence

import msgspec

from dsh.approval import SavedRule
from dsh.core import DshError, Home, read_small, write_whole

from ._rules import Rule

FORMAT = 1
MAX_BYTES = 16 * 1024**2


class _Version(msgspec.Struct):
    version: int


class _File(_Version):
    rules: list[Rule]


class Store:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._path = home.path / "approval-rules.json"

    def load(self) -> list[Rule]:
        try:
            if not (text := read_small(self._path, MAX_BYTES).decode("utf-8-sig")).strip():
                return []
            if (version := msgspec.json.decode(text, type=_Version).version) > FORMAT:
                raise DshError(f"{self._path} has format {version}. Upgrade dsh to use its rules.")
            return msgspec.json.decode(text, type=_File).rules
        except FileNotFoundError:
            return []
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            raise DshError(
                f"no saved rule applies, as {self._path} cannot be read: {error}. Fix or delete it."
            ) from None

    def saved(self) -> Sequence[SavedRule]:
        return [SavedRule(_id(rule), rule.subject + rule.scope) for rule in self.load()]

    def add(self, rules: Sequence[Rule]) -> None:
        self._change(lambda known: list(dict.fromkeys([*known, *rules])))

    def remove(self, rule_id: str) -> None:
        if rule_id not in map(_id, self.load()):
            raise DshError(f"there is no saved rule {rule_id!r}. /rules lists them.")
        self._change(lambda known: [it for it in known if _id(it) != rule_id])

    def _change(self, change: Callable[[list[Rule]], list[Rule]]) -> None:
        from filelock import FileLock

        try:
            with FileLock(self._home.folder() / "approval-rules.lock", timeout=5):
                data = msgspec.json.encode(_File(FORMAT, change(self.load())))
                write_whole(self._path, msgspec.json.format(data) + b"\n")
        except (OSError, UnicodeError) as error:
            raise DshError(f"cannot save {self._path}: {error}.") from None


def _id(rule: Rule) -> str:
    return f"{zlib.crc32(msgspec.json.encode(rule)):08x}"
