"""Write the notes from which a check tells the run's own names and measurements from its results."""

from __future__ import annotations

from _thread import get_ident
from collections import Counter

from orjson import dumps

from rngtrace.format.notes import Note
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.system import BINARY
from rngtrace.isolation.stdlib import os

_MOST_OF_A_KIND = 20_000
_RESULTS = (Note.SKETCHES, Note.METRICS)  # none of these may be dropped
_written: Counter[Note] = Counter()
recorder.on_change.append(_written.clear)


@guarded
def note(kind: Note, *items: object) -> None:
    """All processes add to one file. It is opened each time, since a program may close any descriptor."""
    _written[kind] += 1
    if recorder.context.notes and (_written[kind] <= _MOST_OF_A_KIND or kind in _RESULTS):
        with Passing(OSError):  # as on another machine
            descriptor = os.open(recorder.context.notes, os.O_WRONLY | os.O_APPEND | BINARY)
            try:
                os.write(descriptor, dumps([kind, *items]) + b"\n")
            finally:
                os.close(descriptor)


def note_addresses() -> None:
    """Note one address in each region of memory: the interpreter's own, small objects, the heap and the threads."""
    note(Note.ADDRESS, id(None), id([]), id(bytes(1000)), get_ident())
