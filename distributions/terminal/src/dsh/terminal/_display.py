"""The terminal itself: lines printed for good, and under them a live region around the input.

Nothing in the region spans the window. A terminal that is made narrower wraps such lines, and may
push them into the scrollback, where they can no longer be erased.
"""

import asyncio
import math
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Point
from prompt_toolkit.filters import Condition
from prompt_toolkit.layout import ConditionalContainer, Container, Dimension, HSplit, Layout, Window
from prompt_toolkit.layout.controls import BufferControl, UIContent, UIControl
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor, PasswordProcessor
from prompt_toolkit.layout.screen import Screen
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.renderer import print_formatted_text

from ._lines import Line, span
from ._scrollback import Scrollback

_FRAME = 1 / 30  # seconds between frames that no key asked for
_SLICE = 0.005  # seconds of laying out in one frame
_BEGIN, _END = "\x1b[?2026h", "\x1b[?2026l"  # terminals that know these show the frame at once


class Frame(NamedTuple):
    above: Sequence[Line] = ()  # where room is short, the first lines go
    prompt: Line | None = None  # leads the input, its first piece every row; None hides the input
    hint: Sequence[tuple[str, str]] = ()  # follows it
    below: Sequence[Line] = ()
    secret: bool = False
    moving: bool = False  # it needs drawing again soon, even if nothing happens
    # The real cursor waits, hidden, at the top of the region. However the terminal then rewraps
    # the lines below it, and however late it says so, erasing starts at the right one.
    anchored: bool = False


class _Output(Vt100_Output):
    """Writes a frame in one piece. prompt_toolkit would flush between erasing and drawing."""

    held = False

    def flush(self) -> None:
        if not self.held:
            super().flush()

    def erase_down(self) -> None:
        # From the second column: from the top left corner, tmux would copy it to the scrollback.
        self.write_raw("\x1b[2K\x1b[C\x1b[J\r")


class _Application(Application[None]):
    def _on_resize(self) -> None:
        self.invalidate()  # the frame erases, since it allows for lines that the terminal rewrapped


class _Lines(UIControl):
    def __init__(self, lines: Callable[[], Sequence[Line]]) -> None:
        self._lines: Any = lines

    def preferred_height(self, *_: Any, **__: Any) -> int:
        return len(self._lines())

    def create_content(self, width: int, height: int) -> UIContent:
        return UIContent(self._lines().__getitem__, len(self._lines()), show_cursor=False)


class _Region(HSplit):
    def __init__(self, windows: Sequence[Container], anchored: Callable[[], bool]) -> None:
        super().__init__(windows)
        self._anchored = anchored

    def write_to_screen(self, screen: Screen, *arguments: Any, **options: Any) -> None:
        super().write_to_screen(screen, *arguments, **options)
        if self._anchored():
            screen.cursor_positions = dict.fromkeys(screen.cursor_positions, Point(0, 0))
            screen.show_cursor = False


class Display:
    def __init__(
        self,
        buffer: Buffer,
        scrollback: Scrollback,
        prepare: Callable[[], object],
        compose: Callable[[int, int], Frame],
    ) -> None:
        """Before each frame, `prepare` may add to the scrollback. `compose` takes the size."""
        self._scrollback = scrollback
        self._prepare = prepare
        self._compose = compose
        self._frame = Frame()
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._drawn_at = self._printed_at = 0.0
        self._key_waits = self._behind = False
        depth = ColorDepth.from_env() or ColorDepth.DEPTH_4_BIT
        output: Any = _Output.from_pty(sys.stdout, os.environ.get("TERM"), depth)
        self._output: _Output = output
        self._output.enable_cpr = False  # nothing here depends on where the cursor is
        self._size = self._output.get_size()
        self._field = self._input_window(buffer)
        windows = [
            Window(_Lines(lambda: self._frame.above), dont_extend_height=True),
            ConditionalContainer(self._field, Condition(lambda: self._frame.prompt is not None)),
            Window(_Lines(lambda: self._frame.below), dont_extend_height=True),
        ]
        self.app = _Application(
            Layout(_Region(windows, lambda: self._frame.anchored), self._field),
            output=self._output,
            erase_when_done=True,
            include_default_pygments_style=False,
            max_render_postpone_time=None,
            terminal_size_polling_interval=None,
            before_render=lambda _: self._begin_frame(),
            after_render=lambda _: self._end_frame(),
        )
        self.app.ttimeoutlen = self.app.timeoutlen = 0.03  # how long Esc may be the start of a key
        self.app.key_processor.after_key_press += self._on_key

    async def run(self) -> None:
        """Until `close`, or until the terminal goes away."""
        self._scrollback.changed = lambda: self._loop.call_soon_threadsafe(self.refresh)
        try:
            await self.app.run_async(set_exception_handler=False, handle_sigint=False)
        except EOFError:
            pass
        finally:
            self._prepare()
            self._print(self._scrollback.take(self._size.columns, 2))

    def close(self, error: BaseException | None = None) -> None:
        if self.app.future and not self.app.future.done():
            self.app.exit(exception=error) if error else self.app.exit()

    def refresh(self, within: float = _FRAME) -> None:
        """Draw again, once that long has passed since the last frame."""
        when = self._drawn_at + within
        if self._timer is None or when < self._timer.when():
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_at(when, self.app.invalidate)

    def clear(self) -> None:
        self.app.renderer.clear()

    def send(self, sequence: str) -> None:
        """A control sequence of the app's own."""
        self._output.write_raw(sequence)
        self._output.flush()

    def _input_window(self, buffer: Buffer) -> Window:
        def lead(line: int, wrapped: int) -> Any:
            prompt = self._frame.prompt or []
            return [*prompt[:1], ("", " " * span(prompt[1:]))] if line or wrapped else prompt

        def hint() -> Any:
            return list(self._frame.hint)

        masked = ConditionalProcessor(PasswordProcessor(), Condition(lambda: self._frame.secret))
        return Window(
            BufferControl(buffer, input_processors=[masked, AfterInput(hint)]),
            height=lambda: Dimension(min=1, max=max(self._size.rows // 2 - 1, 1)),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lead,
        )

    def _on_key(self, _: object) -> None:
        self._key_waits = True

    def _begin_frame(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._drawn_at = None, self._loop.time()
        self._output.held = True
        self._output.write_raw(_BEGIN)
        if (size := self._output.get_size()) != self._size:
            self._output.cursor_up(self._rows_gained(size.columns))
            self.app.renderer.erase()
            self._size = size
        try:
            self._prepare()
            # With a backlog, the frame that echoes a key lays out next to nothing.
            hurried, self._key_waits = self._key_waits and self._behind, False
            if lines := self._scrollback.take(size.columns, _SLICE / 10 if hurried else _SLICE):
                self.app.renderer.erase()
                self._print(lines)
            self._frame = self._fitted(self._compose(size.columns, size.rows))
        except Exception as error:
            self.close(error)

    def _end_frame(self) -> None:
        self._output.held = False
        self.send(_END)
        self._behind = self._scrollback.busy
        if self._behind or self._frame.moving:
            self.refresh(0 if self._behind else 0.1)

    def _fitted(self, frame: Frame) -> Frame:
        """A region taller than the window would leave parts of itself in the scrollback."""
        self._frame, (rows, columns) = frame, self._size
        field = self._field.preferred_height(columns, rows).preferred if frame.prompt else 0
        below = frame.below[: max(rows - field - 2, 0)]
        room = max(rows - field - len(below) - 1, 0)
        return frame._replace(above=frame.above[max(len(frame.above) - room, 0) :], below=below)

    def _rows_gained(self, columns: int) -> int:
        """How far the top of the region has moved from the cursor, in a window made narrower."""
        screen = self.app.renderer.last_rendered_screen
        if screen is None or "XTERM_VERSION" in os.environ:  # xterm cuts lines instead
            return 0
        # tmux tells of a resize late. A region drawn in between was cut, and going up would erase.
        if "TMUX" in os.environ and self._drawn_at - self._printed_at < 0.3:
            return 0
        cursor = screen.get_cursor_position(self._field)
        rows = (screen.data_buffer[y].items() for y in range(cursor.y))
        widths = (max((x + 1 for x, it in cells if it.char != " "), default=1) for cells in rows)
        return sum(math.ceil(width / columns) - 1 for width in widths) + cursor.x // columns

    def _print(self, lines: Sequence[Line]) -> None:
        self._printed_at = self._drawn_at
        fragments: Any = [it for line in lines for it in (*line, ("", "\n"))]
        print_formatted_text(self._output, fragments, self.app.renderer.style)
