"""Say who wrote each piece of standard output and error, so that a check can tell the main thread's lines from workers'.

The mark goes down the pipe in the same write as the text, and the check takes it out again. It is added only while the
descriptor leads to the check's own pipe, so no file or other program ever gets it.
"""

from __future__ import annotations

import sys
from collections.abc import Collection
from io import FileIO, TextIOWrapper
from typing import Any

from rngtrace.format.notes import WRITER_MARK
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.recorder import recorder, thread_name
from rngtrace.isolation.stdlib import os

_LONGEST_NAME = 120


def _mark_writes(stream: TextIOWrapper, pipes: Collection[list[int]]) -> None:
    buffer: Any = stream.buffer
    raw, original = getattr(buffer, "raw", buffer), buffer.write
    # The interpreter may have emptied this module by the time of its last writes.
    fstat, mark, state, thread, hide = os.fstat, WRITER_MARK, recorder, thread_name, hide_frame

    def is_ours() -> bool:
        status = fstat(raw.fileno())
        return [status.st_dev, status.st_ino] in pipes

    if type(raw) is not FileIO or not is_ours():
        return
    at_once = os.fpathconf(raw.fileno(), "PC_PIPE_BUF") - len(mark) - 2 * _LONGEST_NAME - 16  # is never split
    write_raw = raw.write

    def write(data: Any, /) -> Any:
        try:
            names = (ascii(name)[1:-1][-_LONGEST_NAME:] for name in (state.pins.process, thread() or ""))
            writer, whole = "\t".join(names).encode(), bytes(memoryview(data)) if is_ours() else None
        except (OSError, ValueError, TypeError, NameError, RecursionError):
            whole = None
        try:
            if whole is None:
                return original(data)
            if raw is not buffer:
                buffer.flush()
            for start in range(0, len(whole), at_once):
                piece = whole[start : start + at_once]
                if write_raw(b"%s%d\t%s\n%s" % (mark, len(piece), writer, piece)) is None:  # it would block
                    return start or None
            return len(whole)
        except BaseException as error:
            hide(error)
            raise

    stream.reconfigure(write_through=True)  # `python -I` does not heed PYTHONUNBUFFERED
    buffer.write = write


def mark_writers(pipes: Collection[list[int]]) -> None:
    """`pipes` are the device and inode numbers of the check's two."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if type(stream) is TextIOWrapper:
            with Passing(OSError, ValueError):
                _mark_writes(stream, pipes)
