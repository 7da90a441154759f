"""Under `--steps`, count this process's optimizer and env steps, and wait to be stopped after the last.

The check stops the program from outside, as it does for `--for`. An exception would run the program's handlers, and an
exit would break the other ranks before they got to the same step.
"""

from __future__ import annotations

from collections import Counter

from rngtrace.format.notes import Note, Occasion
from rngtrace.inside.record.notes import note
from rngtrace.inside.record.recorder import recorder
from rngtrace.isolation.stdlib import os, time

_taken: Counter[tuple[int, Occasion]] = Counter()  # by pid too, since a forked child counts its own


def end_step(occasion: Occasion) -> None:
    context = recorder.context
    if not (context.steps and context.notes and recorder.on):
        return
    key = os.getpid(), occasion
    _taken[key] += 1
    is_the_last = _taken[key] >= context.steps
    if is_the_last or _taken[key] == 1:
        note(Note.STEP, key[0], is_the_last)
    while is_the_last and os.path.exists(context.notes):  # on another machine it is not, and nobody would stop this
        time.sleep(0.1)
