import sqlite3
from collections.abc import Iterator
from contextlib import closing

from dsh.core import Context, Home, plugin, service
from dsh.tools import Tools


@service("notes")
class Notes:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, text: str) -> int:
        with self._database:
            self._database.execute("insert into notes values (?)", [text])
        return self._database.execute("select count(*) from notes").fetchone()[0]


@plugin
def store(home: Home) -> Iterator[Notes]:
    """Provides the service, and closes the database once its users have stopped."""
    with closing(sqlite3.connect(home.path / "notes.db")) as database:
        database.execute("create table if not exists notes (text)")
        yield Notes(database)


@plugin
def tool(ctx: Context, tools: Tools, notes: Notes) -> None:
    """Starts when some row provides `notes`."""

    @tools.register(ctx)
    async def remember(text: str) -> str:
        """Save a note for the user."""
        return f"Saved as note {notes.add(text)}."
