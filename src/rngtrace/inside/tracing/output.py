"""Say who wrote each piece of standard output and error, so that a check can tell the main thread's lines from workers'.

The mark goes down the pipe in the same write as the text, and the check takes it out again. It is added only while the
descriptor leads to the check's own pipe, so no file or other program ever gets it.
"""

from __future__ import annotations

import sys
from collections.abc import Collection
from functools import partial
from io import FileIO, TextIOWrapper
from types import FrameType
from typing import Any

from rngtrace.format.codec import plain
from rngtrace.format.events import OutputEvent, UnseenEvent
from rngtrace.format.notes import A_LIBRARY, WRITER_MARK, Occasion
from rngtrace.inside.record import moments
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.recorder import guarded, recorder, thread_name
from rngtrace.inside.record.stacks import code_of
from rngtrace.isolation.stdlib import os
from rngtrace.libraries.known import LOG_FOR_THEIR_CALLER

_LONGEST_NAME = 120
_MOST_STORED = 1 << 22  # characters
_LOGGERS = ("logging", "warnings", "_py_warnings")


def _is_a_librarys_message(frame: FrameType | None) -> bool:
    """Return whether `logging` or `warnings` is writing for a library."""
    # A tracker may have wrapped the stream, and then only in the first run.
    while frame and frame.f_globals.get("__name__") not in _LOGGERS:
        frame = None if code_of(frame).user else frame.f_back
    while frame and ((code := code_of(frame)).system or code.ours or code.module.startswith(LOG_FOR_THEIR_CALLER)):
        frame = frame.f_back
    return frame is not None and not code_of(frame).user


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
    write_raw, reach_a_line = raw.write, partial(moments.reach, Occasion.PRINT)

    def write(data: Any, /) -> Any:
        try:
            who = thread() or (A_LIBRARY if _is_a_librarys_message(sys._getframe().f_back) else "")
            names = (ascii(name)[1:-1][-_LONGEST_NAME:] for name in (state.pins.process, who))
            writer, whole = "\t".join(names).encode(), bytes(memoryview(data)) if is_ours() else None
        except (OSError, ValueError, TypeError, NameError, AttributeError, RecursionError):
            whole = None
        try:
            if whole is None:
                return original(data)
            if state.context.states and not who and whole.endswith(b"\n"):
                reach_a_line()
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


def store_output() -> None:
    """Put what the main thread prints into the trace. A run with sketches is compared where no check has its output."""
    stream: Any = sys.__stdout__
    if type(stream) is not TextIOWrapper:
        return
    original, hide, frame, room = stream.write, hide_frame, sys._getframe, _MOST_STORED

    @guarded
    def store(text: str, writer: FrameType | None) -> None:
        nonlocal room
        if thread_name() is None and room >= 0:
            room -= len(text)
            recorder.emit(OutputEvent(text=plain(text, _MOST_STORED), is_a_librarys=_is_a_librarys_message(writer)))
            if room < 0:
                recorder.state_fact(UnseenEvent(name="the end of the output", is_a_result=True))

    def write(text: Any, /) -> Any:
        try:
            written = original(text)
        except BaseException as error:
            hide(error)
            raise
        store(text, frame().f_back)
        return written

    stream.write = write  # type: ignore[method-assign]
