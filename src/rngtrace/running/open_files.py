"""The files that this process has open for writing around a call of a checked function.

Undoing a call puts its files back, but not the objects that hold them open. A logging handler can be set right
afterwards. Any other owner, such as a database connection, may count on what it has written, so its file is left as
it is and the check ends.
"""

from __future__ import annotations

import gc
import io
import logging
import os
import sys
from collections.abc import Collection
from contextlib import nullcontext, suppress
from typing import Any

import psutil

from rngtrace.keeper import disk
from rngtrace.running.keeping import Keeper

_WAS_OPEN = "the function wrote to it through a handle that was open already"
_STAYS_OPEN = "the function has left it open, as a database or a memory map"


def _log_handlers() -> list[logging.FileHandler]:
    handlers = (reference() for reference in list(logging._handlerList))  # type: ignore[attr-defined]
    return [handler for handler in handlers if isinstance(handler, logging.FileHandler) and handler.stream]


def _writable_files() -> dict[str, bool]:
    """For each file that is open for writing, whether it is for reading too. Windows does not tell."""
    found: dict[str, bool] = {}
    if sys.platform != "win32":
        import fcntl

        with suppress(psutil.Error, KeyError):
            for file in psutil.Process().open_files():
                with suppress(OSError):
                    if access := fcntl.fcntl(file.fd, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR):
                        found[file.path] = found.get(file.path, False) or access == os.O_RDWR
    return found


def _flush(paths: Collection[str]) -> None:
    """Have Python's file objects write what they are holding back."""
    inodes = set(map(disk.inode_of, filter(None, map(disk.status_of, paths))))
    for each in gc.get_objects() if inodes else ():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(OSError, ValueError, AttributeError):
                if disk.inode_of(os.fstat(each.fileno())) in inodes:
                    each.flush()


def _reopen_later(handler: Any) -> None:
    """Have a handler whose file is gone make it again for its next record, with its folder."""

    def open_with_folder() -> Any:
        del handler._open
        os.makedirs(os.path.dirname(handler.baseFilename), exist_ok=True)
        return handler._open()

    stream, handler.stream, handler._open = handler.stream, None, open_with_folder
    stream.close()


def resume_logs() -> None:
    """Have each handler go on at the end of the file that has its name now."""
    for handler in _log_handlers():
        stream: Any = handler.stream
        with suppress(OSError, ValueError), handler.lock or nullcontext():
            name = handler.baseFilename
            if os.path.exists(name) and os.path.samestat(os.fstat(stream.fileno()), os.stat(name)):
                stream.seek(0, os.SEEK_END)
            else:
                _reopen_later(handler)


class OpenFiles:
    """Made just before a call."""

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        logs = [os.path.realpath(handler.baseFilename) for handler in _log_handlers()]
        keeper.guard_logs(logs)
        self._earlier = keeper.guarded(sorted(_writable_files().keys() - logs))
        _flush(self._earlier)
        self._states = keeper.states_of(self._earlier)

    def after_call(self) -> None:
        keeper = self._keeper
        if keeper.changed(list(_writable_files())):
            gc.collect()  # a file that is garbage would be flushed only after it was put back
        files = _writable_files()
        still_open = keeper.changed(list(files))
        _flush([*self._earlier, *still_open])
        keeper.leave([path for path in still_open if files[path]], _STAYS_OPEN)
        states = keeper.states_of(self._earlier)
        written = {path for path in self._earlier if states[path] != self._states[path]} - set(still_open)
        keeper.note_lost(dict.fromkeys(keeper.guarded(sorted(written)), _WAS_OPEN))
