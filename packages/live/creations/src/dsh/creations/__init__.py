"""Plugins that a model wrote. Every version is in the session's log."""

from dsh.session import Event, Record


class Defined(Record, frozen=True):
    TYPE = "creator/defined"
    plugin: str
    version: str
    name: str
    purpose: str
    source: str
    test: str = ""


class Switched(Record, frozen=True):
    """From here on that version runs; with None, no version does."""

    TYPE = "creator/switched"
    plugin: str
    version: str | None = None
    failure: str = ""  # why the version that ran was given up


class Undefined(Record, frozen=True):
    TYPE = "creator/undefined"
    plugin: str


class Creation:
    def __init__(self) -> None:
        self.versions: dict[str, Defined] = {}
        self.running: str | None = None
        self.good: list[str] = []  # those that have run and not failed, the latest last
        self.failures: dict[str, str] = {}

    @property
    def current(self) -> Defined:
        """The version that runs or last ran well, or else the newest."""
        return self.versions[self.running or (self.good or list(self.versions))[-1]]


class Creations:
    READS = (Defined, Switched, Undefined)

    def __init__(self) -> None:
        self.plugins: dict[str, Creation] = {}
        self.definitions = 0

    def apply(self, event: Event[Defined | Switched | Undefined]) -> None:
        record = event.data
        if isinstance(record, Defined):
            self.definitions += 1
            self.plugins.setdefault(record.plugin, Creation()).versions[record.version] = record
        elif isinstance(record, Undefined):
            self.plugins.pop(record.plugin, None)
        elif creation := self.plugins.get(record.plugin):
            if record.failure and creation.running:
                creation.failures[creation.running] = record.failure
            version = record.version if record.version in creation.versions else None
            left = {version, creation.running if record.failure else None}
            creation.good = [it for it in creation.good if it not in left]
            creation.good += [version] if version else []
            creation.running = version
