"""Hold the check of a patched program against that of the program before."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from difflib import SequenceMatcher
from itertools import combinations

from rngtrace.format.events import Origin, SourceKind
from rngtrace.format.frames import Frame
from rngtrace.model import blame
from rngtrace.model.jobs import working_for
from rngtrace.model.trace import Stream, Trace
from rngtrace.rules._rule import Cause
from rngtrace.rules.unseeded import NeverSeeded
from rngtrace.streams.repeats import is_importing_again

_RACES = (SourceKind.THREADS, SourceKind.COMPLETION_ORDER)
_MOST_PAIRED = 20


class LineMap:
    """Where the lines of a patched program were before."""

    def __init__(self, before: Mapping[str, str], after: Mapping[str, str]) -> None:
        self._earlier: dict[tuple[str, int], range] = {}
        self._changed: set[tuple[str, int]] = set()
        for file in (file for file in after if before.get(file, after[file]) != after[file]):
            matcher = SequenceMatcher(None, before[file].split("\n"), after[file].split("\n"), autojunk=False)
            for how, start, end, new_start, new_end in matcher.get_opcodes():
                for line in range(new_start + 1, new_end + 1):
                    same = line + start - new_start
                    self._earlier[file, line] = range(same, same + 1) if how == "equal" else range(start + 1, end + 1)
                    self._changed.update([(file, line)] if how != "equal" else ())

    def is_changed(self, frame: Frame | None) -> bool:
        return frame is not None and frame.file_line in self._changed

    def is_same(self, before: Frame | None, after: Frame | None) -> bool:
        if not (before and after):
            return before is after
        return before.file == after.file and before.line in self._earlier.get(after.file_line, [after.line])


def _nature(cause: Cause) -> tuple[Hashable, Frame | None]:
    """Return what a cause is known by in any check. One source may show in other ways and at other lines each time."""
    if isinstance(cause, NeverSeeded):
        return cause.identity(), None
    for source in cause.sources[:1]:
        return source.kind, None if source.kind in _RACES else source.place.frame
    owners = [
        stream.owner_kind and (stream.owner_kind.family or stream.owner_kind.name) for stream in cause.streams[:1]
    ]
    return (cause.code, *owners), cause.place.frame


def are_one(before: Cause, after: Cause, lines: LineMap) -> bool:
    (ours, frame), (theirs, later_frame) = _nature(before), _nature(after)
    return ours == theirs and lines.is_same(frame, later_frame)


def _may_be_alike(one: Stream, other: Stream) -> bool:
    if one.owner_kind and other.owner_kind and one.owner_kind != other.owner_kind:
        return True  # it is the custom to give an env and its spaces one seed
    inside = [() if each.name else blame.inside_the_call(each.stack) for each in (one, other)]
    if inside[0] != inside[1] and all(frames or each.name for frames, each in zip(inside, (one, other), strict=True)):
        return True  # and to give one seed to the global streams and to each kind of a library's calls
    if one.process is other.process:  # whether a global stream is reseeded too often is for the rules to say
        return bool(one.name and other.name) or (one.call is not None and one.call == other.call)
    return is_importing_again(one) or is_importing_again(other)


def _twins(trace: Trace) -> Iterator[tuple[Stream, Stream]]:
    ranks = working_for(trace)
    by_state: dict[Hashable, list[Stream]] = defaultdict(list)
    for stream in trace.streams:
        if stream.series and stream.start_state and stream.source is Origin.SEED:
            by_state[stream.library, stream.start_state, ranks.get(stream.process)].append(stream)
    for streams in by_state.values():
        yield from combinations(streams[:_MOST_PAIRED], 2)


def gives_one_seed_twice(trace: Trace, lines: LineMap) -> bool:
    """Return whether a new seed gives a stream the numbers of another. The rules let a user's own code off with more."""

    def is_new(stream: Stream) -> bool:
        return any(map(lines.is_changed, blame.own_frames(stream.stack)))

    return any(not _may_be_alike(*twins) and any(map(is_new, twins)) for twins in _twins(trace))
