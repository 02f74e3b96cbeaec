"""The input: its text, pastes, history and completions."""

import re
import time
from collections.abc import Callable

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from dsh.agent import Agent
from dsh.core import Context, Home, explain

from ._files import list_files
from ._history import InputHistory
from ._menu import MENTION, Menu, Suggestion, command_menu, file_menu, history_menu

_PASTE_LINES, _PASTE_SIZE = 12, 1500  # a longer paste is shown as a mark
_PASTE_MARK = re.compile(r"\[paste \d+: [\d,]+ \w+\]")
_FILES_AGE = 5.0  # seconds


class Draft:
    """What has been typed and not sent. It outlives dialogs, and reloads of the app."""

    def __init__(self) -> None:
        self.document = Document()
        self.pastes: dict[str, str] = {}


class Editor:
    def __init__(self, ctx: Context, draft: Draft, changed: Callable[[], object]) -> None:
        self.buffer = Buffer(document=draft.document, multiline=True, tempfile_suffix=".md")
        self.menu = Menu()
        self.typed_at = 0.0
        self.lent = False  # to a dialog
        self._ctx = ctx
        self._draft = draft
        self._changed = changed
        self._agent: Agent | None = None
        self._recalled: list[str] = []  # the draft, then history, while the user steps through it
        self._recall_at = 0
        self._searching = False
        self._files: list[str] = []
        self._files_at = -_FILES_AGE
        self.buffer.on_text_changed += self._on_edit
        self.buffer.on_cursor_position_changed += self._on_move

    def work_for(self, agent: Agent) -> None:
        self._agent, self._files, self._files_at = agent, [], -_FILES_AGE

    def lend(self, lent: bool) -> None:
        """Empty the input for a dialog, or give the draft back. Neither can be undone into."""
        self.save()
        self.lent, self.menu = lent, Menu()
        self.buffer.reset(Document() if lent else self._draft.document)

    def save(self) -> None:
        if not self.lent:
            self._draft.document = self.buffer.document

    def paste(self, text: str) -> None:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        self.buffer.insert_text(text if self.lent else self._folded(text))

    def delete_paste(self) -> bool:
        """Delete the mark that ends at the cursor, if there is one."""
        before = self.buffer.document.text_before_cursor
        marks = [it for it in self._draft.pastes if before.endswith(it)]
        return bool(marks and self.buffer.delete_before_cursor(len(marks[0])))

    def expanded(self) -> str:
        return _PASTE_MARK.sub(lambda it: self._draft.pastes.get(it[0], it[0]), self.buffer.text)

    def take(self) -> str:
        """Empty the input, into the history."""
        if (text := self.expanded()).strip() and (history := self._history):
            history.add(text)
        self.buffer.reset()
        self.menu, self._recalled, self._searching = Menu(), [], False
        return text

    def put_back(self, text: str) -> None:
        """Put a message before the draft. It stays a message, whatever it starts with."""
        self.save()
        text = self._folded(text)
        text = f" {text}" if text.startswith(("/", "!")) else text
        self._draft.document = Document("\n".join(filter(None, [text, self._draft.document.text])))
        if not self.lent:
            self.buffer.reset(self._draft.document)

    def recall(self, by: int) -> None:
        entries = self._recalled or [
            self.buffer.text,
            *(self._history.read() if self._history else ()),
        ]
        at = (self._recall_at if self._recalled else 0) + by
        if 0 <= at < len(entries):
            self.buffer.document = Document(entries[at])
            self.menu, self._recalled, self._recall_at = Menu(), entries, at

    def search(self) -> None:
        self._searching = True
        self._suggest()

    def close_menu(self) -> None:
        self.menu, self._searching = Menu(), False

    def accept(self) -> bool:
        """Take the menu's choice, or its first entry. False if that was typed already."""
        item, document = self.menu.items[max(self.menu.index, 0)], self.buffer.document
        start = self.menu.start
        if searching := self._searching:
            document, self._searching = Document(), False
        new = document.text_before_cursor[start:] != item.text.rstrip()
        before = document.text[:start] + item.text
        self.buffer.document = Document(before + document.text_after_cursor, len(before))
        if searching:
            self.close_menu()
        return new or searching

    @property
    def _history(self) -> InputHistory | None:
        path = self._ctx.require(Home).path / "input-history.jsonl"
        return InputHistory(path, self._agent.cwd) if self._agent else None

    def _folded(self, text: str) -> str:
        lines = text.rstrip("\n").count("\n") + 1
        if lines <= _PASTE_LINES and len(text) <= _PASTE_SIZE:
            return text
        size = f"{lines:,} lines" if lines > 1 else f"{len(text):,} characters"
        mark = f"[paste {len(self._draft.pastes) + 1}: {size}]"
        self._draft.pastes[mark] = text
        return mark

    def _on_edit(self, _: Buffer) -> None:
        self.typed_at, self._recalled = time.monotonic(), []
        self._suggest()

    def _on_move(self, _: Buffer) -> None:
        if self.menu:
            self._suggest()

    def _suggest(self) -> None:
        typed = self.buffer.document.text_before_cursor
        if self.lent or not (agent := self._agent):
            self.menu = Menu()
        elif self._searching and self._history:
            self.menu = history_menu(self._history.read(), self.buffer.text)
            self._searching = bool(self.menu)
        elif mention := MENTION.search(typed, max(len(typed) - 500, 0)):
            self.menu = file_menu(self._files, mention)
            if time.monotonic() - self._files_at > _FILES_AGE:
                self._files_at = float("inf")
                self._ctx.spawn(self._list_files(agent))
        else:
            try:
                self.menu = command_menu(agent, typed)
            except Exception as error:  # a plugin's completer
                self.menu = Menu([Suggestion("", "No completions", explain(error))], len(typed), -1)

    async def _list_files(self, agent: Agent) -> None:
        before = self._files
        self._files, self._files_at = await list_files(agent), time.monotonic()
        if self._files != before:
            self._suggest()
            self._changed()
