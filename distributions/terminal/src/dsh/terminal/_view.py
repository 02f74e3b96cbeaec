"""From the app's state to the live region of one frame."""

import time
from collections.abc import Callable, Collection

from dsh.screen import ToolSummary

from . import _calls, _status
from ._dialog import Dialog, edges
from ._display import Frame
from ._editor import Editor
from ._kept import Kept
from ._lines import ACCENT, Line, Part, row, wrap
from ._menu import usage_of
from ._sender import Errand

_RUNNING_HINT = "enter steers · tab queues a follow-up"
_TYPING = 1.0  # seconds that a dialog waits after a key, so that no stray key answers it


class View:
    def __init__(
        self, kept: Kept, editor: Editor, errands: Collection[Errand], ring: Callable[[], object]
    ) -> None:
        self.dialog: Dialog | None = None  # the one on screen
        self.reload_note = ""
        self.exit_until = 0.0  # until then, another Ctrl-C exits
        self._kept = kept
        self._editor = editor
        self._errands = errands
        self._ring = ring

    def prepare(self) -> None:
        if self._kept.transcript:
            self._kept.transcript.commit()

    def compose(self, width: int, height: int) -> Frame:
        self._update_dialog()
        kept, text = self._kept, self._editor.buffer.text
        above: list[Line] = []
        if kept.transcript:
            above = kept.transcript.unfinished(width, _status.spinner(), calls=not self.dialog)
        if self.dialog:
            frame = self.dialog.frame(width, height - 1, text)
            return frame._replace(above=[*above, [], *frame.above])
        activity = self._activity(width)
        leaving = time.monotonic() < self.exit_until
        hint = _RUNNING_HINT if kept.running else "Ask anything"
        if text:
            hint = usage_of(kept.agent, text) if kept.agent else ""
        # Not while there is text: input methods open at the real cursor.
        anchored = bool(not text and kept.transcript and kept.transcript.writing)
        cursor = (hint[:1], "reverse" if anchored else "dim")
        top, side, bottom = edges("magenta" if text.startswith("!") else ACCENT)
        settings = _status.settings(kept.agent, width - 3) if kept.agent else []
        menu = self._editor.menu.lines(width - 2) if self._editor.menu else ()
        return Frame(
            [*above, [], *activity, [*row(top), *settings]],
            row(side, ("› ", f"bold {ACCENT}")),
            row(cursor, (hint[1:], "dim"), width=max(width - 6 - len(text), 0)),
            [row(bottom, *self._footer(leaving), width=width), *([*row("  "), *it] for it in menu)],
            moving=bool(activity or leaving or self._errands or kept.asker.dialog),
            anchored=anchored,
        )

    def _footer(self, leaving: bool) -> list[Part]:
        if self._editor.menu:
            return [("↑↓ move · tab complete · esc close", "dim")]
        if leaving:
            return [("Press ctrl+c again to exit", "yellow")]
        figures = _status.figures(self._kept.agent) if self._kept.agent else []
        return figures or [("/ commands · @ files · ! shell · /keys", "dim")]

    def _activity(self, width: int) -> list[Line]:
        lines: list[Line] = []
        for label, since, call in self._errands:
            seconds = time.time() - since
            if call:
                summary = ToolSummary("", "!", label, "execute", "running")
                lines += _calls.running(
                    summary, call.output.tail, seconds, _status.spinner(), width
                )
            elif seconds > 0.2:
                lines.append(_status.working(label, since, width))
        if transcript := self._kept.transcript:
            agent = transcript.agent
            if agent.phase == "running":
                lines.append(_status.working(transcript.doing, transcript.turn_began, width))
                lines += _status.todos(transcript.todos, width)
            lines += [*_status.background(agent, width), *_status.queued(agent, width)]
        if self.reload_note:
            lines += wrap((self.reload_note, "yellow"), width=width, first=("↻ ", "yellow"))
        return lines

    def _update_dialog(self) -> None:
        waiting, editor = self._kept.asker.dialog, self._editor
        if waiting is self.dialog:
            return
        # A dialog appears only under all that it is about.
        typing = (
            not editor.lent and editor.buffer.text and time.monotonic() - editor.typed_at < _TYPING
        )
        shown = None if typing or self._kept.out.busy else waiting
        if shown is not self.dialog:
            self.dialog = shown
            editor.lend(shown is not None)
            if shown and self._kept.running:
                self._ring()
