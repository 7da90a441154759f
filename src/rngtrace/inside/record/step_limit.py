"""Under `--steps`, count this process's optimizer and env steps, and wait to be stopped after the last.

The check stops the program from outside, as it does for `--for`. An exception would run the program's handlers, and an
exit would break the other ranks before they got to the same step.
"""

from __future__ import annotations

from collections import Counter
from math import inf

from rngtrace.format.notes import Note, Occasion
from rngtrace.inside.record.notes import note
from rngtrace.inside.record.recorder import recorder
from rngtrace.isolation.stdlib import os, time

_taken: Counter[tuple[int, Occasion]] = Counter()  # by pid too, since a forked child counts its own
_noted: dict[int, tuple[float, float]] = {}  # by pid, the times of its first note and its latest


def _is_news_due(pid: int) -> bool:
    """A process that is behind is waited for while it tells of its steps. In a long run it may do so less often."""
    now = time.monotonic()
    first, latest = _noted.get(pid, (now, -inf))
    if is_due := now - latest > max(0.5, (now - first) / 50):
        _noted[pid] = first, now
    return is_due


def end_step(occasion: Occasion) -> None:
    context = recorder.context
    if not (context.steps and context.notes and recorder.on):
        return
    key = os.getpid(), occasion
    _taken[key] += 1
    is_the_last = _taken[key] >= context.steps
    if _is_news_due(key[0]) or is_the_last:
        note(Note.STEP, key[0], is_the_last)
    while is_the_last and os.path.exists(context.notes):  # on another machine it is not, and nobody would stop this
        time.sleep(0.1)
