"""Evidence in a trace that an unseeded stream's numbers were thrown away.

Equal results alone prove nothing: an unseeded split can score 1.00 twice. Nor do these signs alone, since a trace
can't show where a number went. An unseeded draw is harmless when both hold.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from rngtrace.format.events import Action, Origin
from rngtrace.libraries.known import BREAKS_TIES
from rngtrace.model import blame
from rngtrace.model.trace import Process, Slot, Stream, Trace
from rngtrace.streams.excuses import Excuse, first_excuse

_SEED_SIZED = 1 << 20  # an index into data is rarely as large
_CONSTRUCTORS = ("__init__", "__post_init__")
_RESETS = ("reset", "seed")


def _in_a_constructor(slot: Slot) -> bool:
    return any(frame.function in _CONSTRUCTORS for frame in blame.own_frames(slot.stack))


def _marks(stream: Stream) -> list[Hashable]:
    """Return its marks. A later stream that shares one takes this one's place."""
    made = blame.acting(stream.stack).file_line
    return [mark for mark in (("generator", stream.generator), stream.owner and ("owner", stream.owner), made) if mark]


def _large_numbers(trace: Trace) -> Iterator[Slot]:
    for process in trace.processes:
        for drawn in (drawn for drawn in process.values if drawn.value >= _SEED_SIZED and drawn.stream.unseeded):
            yield from [slot for slot in drawn.stream.slots if slot.time <= drawn.time][-1:]


def _made_into_idle_seeds(trace: Trace) -> Iterator[Slot]:
    """Yield each draw whose line at once seeds a stream that is never drawn from, as `seed(hash(random()))` may."""
    single_draws = {(slot.process, slot.at): slot for s in trace.streams for slot in s.slots if slot.count == 1}
    for stream in (stream for stream in trace.streams if stream.source is Origin.SEED and not stream.first_use):
        draw = single_draws.get((stream.process, stream.at - 1))
        if draw and any(frame.file_line == blame.acting(draw.stack).file_line for frame in stream.stack):
            yield draw


class _Later:
    """When seeded streams last did the things that can replace an unseeded one's work."""

    def __init__(self, trace: Trace) -> None:
        self._times: dict[Hashable, float] = {}
        self.seed_sized = {*_large_numbers(trace), *_made_into_idle_seeds(trace)}
        self._resets: dict[str, dict[Process, float]] = defaultdict(dict)  # by the file of the method that was seeded
        self._copied = {stream.parent for stream in trace.streams if stream.action is Action.COPY}
        for stream in (stream for stream in trace.streams if not stream.unseeded):
            self._times.update(((stream.process, mark), stream.time) for mark in _marks(stream))
            for frame in (frame for frame in stream.stack if frame.function in _RESETS):
                self._resets[frame.file][stream.process] = stream.time
            for slot in (slot for slot in stream.drawn_slots if not _in_a_constructor(slot)):
                self._times[slot.process, "draw", blame.acting(slot.stack).file_line] = slot.time

    def replace(self, slot: Slot, stream: Stream) -> bool:
        return any(self._times.get((slot.process, mark), 0) > slot.time for mark in _marks(stream))

    def reset_a_copy(self, slot: Slot, stream: Stream) -> bool:
        """Return whether the object that drew was then copied, or went to a worker, and was reset there with a seed."""
        files = (frame.file for frame in blame.own_frames(slot.stack) if frame.function in _CONSTRUCTORS)
        resets = (each for file in files for each in self._resets.get(file, {}).items())
        later = (process for process, time in resets if time > slot.time and slot.process in process.lineage())
        return any(process is not slot.process or stream in self._copied for process in later)

    def draw_again(self, slot: Slot) -> bool:
        return self._times.get((slot.process, "draw", blame.acting(slot.stack).file_line), 0) > slot.time


class Draw(NamedTuple):
    slot: Slot
    stream: Stream
    later: _Later


def _is_an_unused_seed(draw: Draw) -> bool:
    """What a sequence hands out is for C code to use, so there the lack of a traced user shows nothing."""
    frame = blame.acting(draw.slot.stack).frame
    by_a_library = frame is not None and not frame.user
    return by_a_library and draw.slot in draw.later.seed_sized and not draw.stream.is_sequence


def _is_a_placeholder(draw: Draw) -> bool:
    owner, frames = draw.stream.owner_kind, draw.slot.stack
    inside = frames[: blame.nearest_user(frames).depth]
    return owner is not None and any(frame.function in owner.placeholder_in for frame in inside)


def _is_replaced(draw: Draw) -> bool:
    """Seeding a global stream replaces nothing that was built from it: a model keeps its first weights."""
    return _in_a_constructor(draw.slot) and not draw.stream.name and draw.later.replace(draw.slot, draw.stream)


EXCUSES: tuple[Excuse[Draw], ...] = (
    Excuse("replaced", _is_replaced, "a constructor drew them, and a seeded generator then took this one's place"),
    Excuse(
        "drawn-again",
        lambda draw: _in_a_constructor(draw.slot) and draw.later.draw_again(draw.slot),
        "a constructor drew them, and the same lines drew anew once there was a seed",
    ),
    Excuse(
        "copies-reset",
        lambda draw: not draw.stream.name and draw.later.reset_a_copy(draw.slot, draw.stream),
        "a constructor drew them, and the copies of its object were then reset with a seed",
    ),
    Excuse("placeholder", _is_a_placeholder, "an env sampled its own space for a placeholder"),
    Excuse(
        "unused-seed",
        _is_an_unused_seed,
        "a library drew a seed that no traced generator went on to use",
    ),
)


def breaks_ties(streams: Iterable[Stream]) -> bool:
    """Return whether their numbers go to code that seldom needs them, so that equal results show little."""
    return any(
        slot.stack and slot.stack[0].module.startswith(BREAKS_TIES) for stream in streams for slot in stream.uses
    )


class Discards:
    def __init__(self, trace: Trace) -> None:
        self._later = _Later(trace)
        self._families: dict[Stream, list[Stream]] = defaultdict(list)
        for stream in (stream for stream in trace.streams if stream.unseeded):
            self._families[stream.root].append(stream)

    def reason(self, roots: Iterable[Stream]) -> Excuse[Draw] | None:
        """The first draw's, if every draw from these streams and their descendants was thrown away."""
        family = (stream for root in roots for stream in self._families[root])
        excuses = [first_excuse(EXCUSES, Draw(slot, stream, self._later)) for stream in family for slot in stream.uses]
        return excuses[0] if excuses and all(excuses) else None
