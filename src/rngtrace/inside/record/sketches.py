"""Write sketches, and make those of results: what envs return, estimators learn and the program probes.

The sketch of a short array gives its values away. So the runs of a check keep theirs in the notes, and a trace holds
sketches only if the user asks for that.
"""

from __future__ import annotations

from itertools import islice

from rngtrace.format.codec import plain
from rngtrace.format.encoding import as_json
from rngtrace.format.events import Sketched, SketchesEvent
from rngtrace.format.notes import Note
from rngtrace.format.sketches import Quantity, Sketch
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.notes import note
from rngtrace.inside.record.recorder import guarded, recorder, thread_name
from rngtrace.inside.record.stacks import current_stack
from rngtrace.inside.record.walker import leaves
from rngtrace.isolation.stdlib import time
from rngtrace.libraries.reading import HowToRead, Leaf

_EVERY_STEP, _EVERY_STEP_UNASKED = 128, 8
_MOST_PARTS, _MOST_RESULTS = 2000, 200


def is_recorded(step: int) -> bool:
    """Each of the first steps is. After those, each doubling of the run's length has half as many again."""
    every = _EVERY_STEP if recorder.context.sketches else _EVERY_STEP_UNASKED
    return step % (1 << max(step.bit_length() - every.bit_length() + 1, 0)) == 0


def write(event: SketchesEvent) -> None:
    if recorder.context.notes:
        event.at, event.time = recorder.log.position, time.time()
        note(Note.SKETCHES, recorder.pins.process, as_json(event))
    else:
        recorder.emit(event)


class _Result:
    """The values of one result since the last that was written, added up."""

    def __init__(self, name: str) -> None:
        self.name, self.count, self.parts = name, 0, dict[str, Sketch]()
        self.stack = recorder.stack_id(current_stack())

    def add(self, value: object) -> None:
        for part, leaf in islice(leaves("", value, HowToRead(may_wait=True, sketches=True)), _MOST_PARTS):
            if isinstance(leaf, Leaf) and leaf.sketch:
                self.parts[part] = self.parts[part].plus(leaf.sketch) if part in self.parts else leaf.sketch

    def flush(self) -> None:
        if arrays := [Sketched(Quantity.RESULT, plain(part[1:]), str(each)) for part, each in self.parts.items()]:
            write(SketchesEvent(step=self.count, result=plain(self.name), stack=self.stack, arrays=arrays))
        self.parts = {}


_results: dict[str, _Result] = {}
recorder.on_change.append(_results.clear)


@guarded
def sketch_result(name: str, value: object) -> None:
    if not recorder.context.makes_sketches or thread_name() is not None:
        return
    if name not in _results and len(_results) < _MOST_RESULTS:
        _results[name] = _Result(name)
    if result := _results.get(name):
        result.count += 1
        is_due = is_recorded(result.count)
        if is_due or recorder.context.sketches:
            with Passing(Exception):
                result.add(value)
        if is_due:
            result.flush()


def write_last_results() -> None:
    for result in _results.values():
        result.flush()
