"""Stopping at once on Ctrl-C.

The handler runs between any two lines of any library. An exception raised there can be swallowed
or replaced, and printing can re-enter a write, so it does neither. All work is safe from a kill.
"""

import os
import signal
import sys

from rich.control import Control

from keras_vqa.console import console
from keras_vqa.files import remove_drafts


def stop_on_ctrl_c(resumable: bool) -> None:
    """Call it after standard error is redirected."""
    stderr, farewell = sys.stderr.fileno(), ""
    if console.is_terminal and not console.is_dumb_terminal and not console.legacy_windows:
        farewell += str(Control.show_cursor(True))  # A progress bar hides it.
    if resumable:
        farewell += "\nFinished epochs and images are saved. Run the same command again to go on.\n"

    def stop(*_: object) -> None:
        try:
            remove_drafts()
            os.write(stderr, farewell.encode())
        finally:
            os._exit(128 + signal.SIGINT)

    signal.signal(signal.SIGINT, stop)
