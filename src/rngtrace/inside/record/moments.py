"""In the runs of `check-resume`, count the moments that come round in a training loop, and take snapshots at a few.

A moment is a call of a model, an env's step, an optimizer's step, a draw or a printed line, and is known by its line
and its number there. Each leg takes a snapshot the first two times. If a result differs, the whole run is made again,
and is told at which numbers the legs took over.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from rngtrace.format.encoding import as_json
from rngtrace.format.frames import Frame
from rngtrace.format.notes import FIRST_MOMENTS, Moment, Note, Occasion
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.notes import note
from rngtrace.inside.record.recorder import guarded, recorder, thread_name
from rngtrace.inside.record.snapshots import take_snapshot
from rngtrace.inside.record.stacks import LiveStack, current_stack
from rngtrace.isolation.stdlib import linecache
from rngtrace.libraries.known import INITIALISERS, MACHINERY, role_named
from rngtrace.usercode.syntax import loops_around

_BATCHES = 1000  # that are noted from the start of a run, and from each place where a leg may take over
_MOST_LINES = 4  # for each occasion


class _Moments:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.counts: Counter[str] = Counter()
        self.lines: dict[tuple[Occasion, LiveStack], str | None] = {}
        self.loader: tuple[int, Frame | None] | None = None  # its last batch's number in its pass, and the user's line


_moments = _Moments()
recorder.on_change.append(_moments.forget)


def are_wanted() -> bool:
    context = recorder.context
    return bool(context.states and context.notes and not role_named(context.role).reads_ahead)


def _is_in_a_loop(stack: LiveStack) -> bool:
    users = ((code, frame) for code, frame in zip(stack.codes, stack.frames, strict=True) if frame.user)
    return any(loops_around("".join(linecache.getlines(code.text_file)), frame.line) for code, frame in users)


def _line_for(occasion: Occasion, stack: LiveStack) -> str | None:
    """Return a key for it. In a framework that is the framework's line, since a resume may call it from another."""
    frames = stack.frames
    if stack.evaluation or not frames or (occasion is Occasion.DRAW and stack.bookkeeping):
        return None
    if occasion in (Occasion.DRAW, Occasion.PRINT):
        is_in_a_model = frames[0].module in INITIALISERS or any(frame.function == "forward" for frame in frames)
        if is_in_a_model or not _is_in_a_loop(stack):
            return None
        frames = [frame for frame in frames if frame.user]
    frame = next((frame for frame in frames if frame.user or frame.package not in MACHINERY), frames[0])
    line = f"{occasion} {frame.module} {frame.line}"
    known = {each for (other, _), each in _moments.lines.items() if other is occasion and each}
    return line if line in known or len(known) < _MOST_LINES else None


def _moment(
    occasion: Occasion, stack: LiveStack, is_at_work: Callable[[Any], bool], given: Callable[[], int] | None
) -> Moment:
    at = stack.user_frame and stack.user_frame.location
    position, loader = _moments.loader or (None, None)
    return Moment(
        occasion, *take_snapshot(is_at_work), at, given() if given else None, position, loader and loader.location
    )


@guarded
def reach(
    occasion: Occasion, is_at_work: Callable[[Any], bool] = lambda value: False, given: Callable[[], int] | None = None
) -> None:
    """Count a moment. `given` returns a number for what it works on: a digest of a batch, or a count of gradients."""
    if not are_wanted() or thread_name():
        return
    stack = current_stack()
    if (occasion, stack) not in _moments.lines:
        _moments.lines[occasion, stack] = _line_for(occasion, stack)
    if not (line := _moments.lines[occasion, stack]):
        return
    _moments.counts[line] = number = _moments.counts[line] + 1
    wanted = recorder.context.moments.get(f"{recorder.pins.process} {line}", ())
    if number in wanted or (number in FIRST_MOMENTS and (wanted or recorder.context.is_a_leg)):
        with Passing(Exception):  # it would only have given a name
            note(Note.MOMENT, recorder.pins.process, line, number, as_json(_moment(occasion, stack, is_at_work, given)))
    starts = (1, *wanted) if wanted or recorder.context.is_a_leg else ()
    if given and occasion is Occasion.MODEL and any(0 <= number - start < _BATCHES for start in starts):
        note(Note.BATCH, recorder.pins.process, line, number, given())


@guarded
def note_batch(position: int) -> None:
    """A loader has given a batch to train on."""
    _moments.loader = position, current_stack().user_frame


@guarded
def note_counts(kind: Note) -> None:
    if are_wanted() and _moments.counts:
        note(kind, recorder.pins.process, dict(_moments.counts))
