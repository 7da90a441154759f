"""Put the terminal back as it was. A program that is killed can't do that itself."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

if sys.platform != "win32":
    import termios

_SHOW_CURSOR, _PLAIN_TEXT, _MAIN_SCREEN = b"\x1b[?25h", b"\x1b[0m", b"\x1b[?1047l"


class Terminal:
    """The state of the terminals on standard input and error, at the moment when this is made."""

    def __init__(self, job: int) -> None:
        """`job` is the process group of rngtrace and the program."""
        self._job = job
        self._modes = {}
        for descriptor in (0, 2) if sys.platform != "win32" else ():
            if os.isatty(descriptor) and self._is_ours(descriptor):
                self._modes[descriptor] = termios.tcgetattr(descriptor), os.get_blocking(descriptor)

    def _is_ours(self, descriptor: int) -> bool:
        """It is not, while the job is in the background or the shell has taken the terminal back."""
        try:
            return os.tcgetpgrp(descriptor) == self._job
        except OSError:  # it is not the one that controls us
            return True

    def restore(self, also_screen: bool) -> None:
        for descriptor, (modes, blocks) in self._modes.items():
            with suppress(OSError, termios.error):
                if self._is_ours(descriptor):
                    if termios.tcgetattr(descriptor) != modes:
                        termios.tcsetattr(descriptor, termios.TCSANOW, modes)
                    os.set_blocking(descriptor, blocks)
                    if also_screen and descriptor == 2 and os.environ.get("TERM") != "dumb":
                        os.write(descriptor, _MAIN_SCREEN + _PLAIN_TEXT + _SHOW_CURSOR)
