"""What each key does. prompt_toolkit supplies the usual editing keys."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from ._editor import Editor

if TYPE_CHECKING:
    from ._app import Terminal

_Action = Callable[[], object]

# Shift+Enter, from terminals that tell it from Enter.
ANSI_SEQUENCES.update(dict.fromkeys(["\x1b[13;2u", "\x1b[27;2;13~"], Keys.ControlJ))

KEYS = """\
| Key | What it does |
|---|---|
| `enter` | Send. During a turn, steer it at its next step |
| `tab` | Complete. During a turn, queue a follow-up |
| `ctrl+j` | New line; also `alt+enter`, or `\\` and `enter` |
| `esc` | Interrupt, and take back what is queued |
| `↑` `↓` `ctrl+r` | History, and search in it |
| `/` `@` | Commands, files |
| `!command` | Run it yourself; with `!!`, the model is not told |
| `shift+tab` | Plan mode on or off |
| `ctrl+o` | The last result or reasoning in full; again, the one before |
| `ctrl+g` | Edit the input in `$VISUAL` or `$EDITOR` |
| `ctrl+l` | Draw the conversation again |
| `ctrl+c` `ctrl+d` | Interrupt or clear the input; exit |
"""


def key_bindings(app: "Terminal", editor: Editor) -> KeyBindings:
    """Of two bindings that apply, the later wins."""
    keys, buffer, view = KeyBindings(), editor.buffer, app.view
    chatting = Condition(lambda: not editor.lent)

    def on(*names: str, when: Condition = chatting) -> Callable[[_Action], None]:
        def bind(action: _Action) -> None:
            def handle(_: KeyPressEvent) -> None:
                action()

            for name in names:
                keys.add(*name.split(), filter=when)(handle)

        return bind

    always = Condition(lambda: True)
    on("c-j", "escape enter", when=always)(lambda: buffer.insert_text("\n"))
    on("c-z", when=always)(app.display.app.suspend_to_background)
    on("c-o", when=always)(app.unfold)
    on("c-c", when=always)(app.control_c)
    on("c-l")(app.redraw)
    on("c-r")(editor.search)
    on("c-s")(lambda: None)
    on("s-tab")(app.toggle_planning)
    on("escape")(app.interrupt)
    on("c-d", when=Condition(lambda: not editor.lent and not buffer.text))(app.display.close)
    on("backspace")(lambda: editor.delete_paste() or buffer.delete_before_cursor())

    @on("enter")
    def send() -> None:
        if buffer.document.char_before_cursor == "\\" and buffer.text:
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        elif buffer.text.strip():
            app.submit()

    @on("tab")
    def follow_up() -> None:
        if app.kept.running and buffer.text.strip():
            app.submit(later=True)

    @on("up", "c-p")
    def up() -> None:
        if buffer.document.cursor_position_row:
            buffer.cursor_up()
        elif buffer.text or not app.take_back():
            editor.recall(1)

    @on("down", "c-n")
    def down() -> None:
        editor.recall(-1) if buffer.document.on_last_line else buffer.cursor_down()

    @on("c-g")
    def edit_outside() -> None:
        buffer.text = editor.expanded()
        buffer.open_in_editor()

    @keys.add(Keys.BracketedPaste)
    def paste(event: KeyPressEvent) -> None:
        if not (dialog := view.dialog) or dialog.field:
            if dialog:
                dialog.cursor = len(dialog.options)
            editor.paste(event.data)

    # The menu

    choosing = Condition(lambda: bool(editor.menu))
    on("up", "c-p", when=choosing)(lambda: editor.menu.move(-1))
    on("down", "c-n", "c-r", when=choosing)(lambda: editor.menu.move(1))
    on("tab", when=choosing)(editor.accept)
    on("escape", when=choosing)(editor.close_menu)

    @on("enter", when=Condition(lambda: bool(editor.menu) and editor.menu.index >= 0))
    def choose() -> None:
        sends = editor.menu.sends
        if (not editor.accept() or sends) and not buffer.text.endswith("/"):
            app.submit()

    # Dialogs

    asked = Condition(lambda: view.dialog is not None)
    on("up", "c-p", "s-tab", when=asked)(lambda: view.dialog and view.dialog.move(-1))
    on("down", "c-n", "tab", when=asked)(lambda: view.dialog and view.dialog.move(1))
    on("enter", when=asked)(lambda: view.dialog and view.dialog.confirm(buffer.text))
    on("escape", when=asked)(lambda: view.dialog and view.dialog.close())

    @keys.add(Keys.Any, filter=asked)
    def character(event: KeyPressEvent) -> None:
        if view.dialog and event.data.isprintable() and not view.dialog.press(event.data):
            buffer.insert_text(event.data)

    return keys
