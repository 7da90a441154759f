"""The files that this process has open for writing before it calls a function for a check.

The keeper hears when a file is opened, so it knows nothing of these. A log can be put back, since a logging handler
holds nothing back. Any other owner, such as a database connection, may count on what it has written.
"""

from __future__ import annotations

import logging
import os
import sys
from contextlib import suppress

import psutil

from rngtrace.keeper import disk

WAS_OPEN = "the function wrote to it through a handle that was open already"


def _log_handlers() -> dict[str, logging.FileHandler]:
    handlers = (reference() for reference in list(logging._handlerList))  # type: ignore[attr-defined]
    return {
        os.path.realpath(each.baseFilename): each
        for each in handlers
        if isinstance(each, logging.FileHandler) and each.stream
    }


def _is_writable(file: object) -> bool:
    if sys.platform == "win32":
        return False  # it does not tell
    import fcntl

    with suppress(OSError):
        return bool(fcntl.fcntl(file.fd, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR))  # type: ignore[attr-defined]
    return False


def _stamp(path: str) -> str | None:
    status = disk.status_of(path)
    return status and disk.stamp_of(status)


class OpenFiles:
    """Made just before a call."""

    def __init__(self) -> None:
        self._handlers = _log_handlers()
        self.logs = list(self._handlers)
        self._stamps: dict[str, str | None] = {}
        with suppress(psutil.Error, KeyError):
            paths = {file.path for file in psutil.Process().open_files() if _is_writable(file)}
            self._stamps = {path: _stamp(path) for path in paths - self._handlers.keys()}

    def changed(self) -> list[str]:
        """Those, other than logs, that have been written to since."""
        return sorted(path for path, stamp in self._stamps.items() if _stamp(path) != stamp)

    def resume_logs(self) -> None:
        """Have each handler go on at its file's end, which has moved back."""
        for handler in _log_handlers().values():
            with suppress(OSError, ValueError):
                handler.stream.seek(0, os.SEEK_END)  # type: ignore[union-attr]
