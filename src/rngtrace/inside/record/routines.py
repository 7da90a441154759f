"""Places that make, or first draw from, one generator after another, as with a generator for each sample.

Such a place's lines differ only in a few numbers. Once it has written enough whole ones it gets a routine, which
holds all that need not be worked out again, and its lines are short. They still reach the OS one by one.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from rngtrace.format.events import SlotEvent, StreamEvent
from rngtrace.format.short_lines import WHOLE_LINES, Pattern
from rngtrace.inside.record.recorder import recorder
from rngtrace.inside.record.stacks import LiveStack

_MAX_PLACES = 5000


class Routine(NamedTuple):
    pattern: Pattern
    stack: LiveStack


Routines = dict[Hashable, Routine]

# Each key fixes a whole call chain and its thread, since a routine stands for all of its stack.
BY_DRAWING_CHAIN: Routines = {}  # with the method, and whether a scope says evaluation
BY_SEEDING_STACK: Routines = {}  # with the kind of generator and of seeding
BY_CONSTRUCTING_CHAIN: Routines = {}  # some of the last again, under a key that is quicker to make
_whole_lines: dict[Hashable, int] = {}


def _forget() -> None:
    for table in (BY_DRAWING_CHAIN, BY_SEEDING_STACK, BY_CONSTRUCTING_CHAIN, _whole_lines):
        table.clear()


recorder.on_change.append(_forget)


def emit_whole(event: StreamEvent | SlotEvent, routines: Routines, place: Hashable, stack: LiveStack) -> None:
    if len(_whole_lines) + len(BY_CONSTRUCTING_CHAIN) >= _MAX_PLACES:
        _forget()
    _whole_lines[place] = lines = _whole_lines.get(place, 0) + 1
    if lines >= WHOLE_LINES and not recorder.context.log:  # a log is told whole events
        event.pattern = True
    recorder.emit(event)
    if event.pattern:
        routines[place] = Routine(Pattern(event), stack)
