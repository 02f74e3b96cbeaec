"""A session's title. Unless it was given one, that is how the user began: no model is asked."""

from dsh.session import Session, Title

from ._records import UserSaid

_LENGTH = 80


def title_of(session: Session) -> str:
    if given := session.latest(Title):
        return given.title
    fallback = ""
    for event in session.read(UserSaid):
        message = event.data.message
        if message.source == "user" and message.text.strip():
            return as_title(message.text)
        if not fallback and not message.source.startswith("fact:"):
            fallback = message.text
    return as_title(fallback)


def as_title(text: str) -> str:
    """One short line."""
    line = " ".join(text.strip()[: _LENGTH * 10].split())
    return line if len(line) <= _LENGTH else f"{line[: _LENGTH - 1].rstrip()}…"
