"""Places that make, or first draw from, one generator after another, as with a generator for each sample.

Such a place's lines differ only in a few numbers. Once it has written enough whole ones it gets a routine, which
holds all that need not be worked out again, and its lines are short. They still reach the OS one by one.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from rngtrace.format.events import SlotEvent, StreamEvent
from rngtrace.format.short_lines import WHOLE_LINES, Pattern
from rngtrace.record.recorder import recorder
from rngtrace.record.stacks import LiveStack

_MAX_PLACES = 5000


class Routine(NamedTuple):
    pattern: Pattern
    stack: LiveStack


ROUTINES: dict[Hashable, Routine] = {}
_whole_lines: dict[Hashable, int] = {}


def _forget() -> None:
    ROUTINES.clear()
    _whole_lines.clear()


recorder.on_change.append(_forget)


def emit_whole(event: StreamEvent | SlotEvent, place: Hashable, stack: LiveStack) -> None:
    if len(_whole_lines) + len(ROUTINES) >= _MAX_PLACES:
        _forget()
    _whole_lines[place] = lines = _whole_lines.get(place, 0) + 1
    if lines >= WHOLE_LINES and not recorder.context.log:  # a log is told whole events
        event.pattern = True
    recorder.emit(event)
    if event.pattern:
        ROUTINES[place] = Routine(Pattern(event), stack)
