"""Opens the user's browser, if there is one that can show the app."""

import os
import sys
import threading


def open_browser(url: str) -> None:
    import webbrowser

    # Without a screen, `webbrowser` would hand the terminal to a text browser.
    screens = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    if sys.platform != "linux" or any(os.environ.get(name) for name in screens):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
