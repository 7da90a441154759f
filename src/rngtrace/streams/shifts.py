"""Find where two commands that should agree first take a track forward differently.

Two tracks with the same start are walked side by side. While the methods and arguments agree, so do the numbers. A
place that meets another than its twin is either renamed code or a draw that the other command lacks. It is the
latter if skipping ahead on one side brings the twins together again. In code that was edited, a function that was split
looks the same, so there the walk goes on, and the choice is made where the numbers really part.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rngtrace.model.trace import Slot, Trace
from rngtrace.streams.lines import Lines, Mark
from rngtrace.streams.tracks import Track, tracks_of

_MAX_SKIP = 200_000
_MAX_CANDIDATES = 50


class TrackDraw(NamedTuple):
    run: int  # 0 or 1
    track: Track
    number: int

    @property
    def slot(self) -> Slot:
        return self.track.slot(self.number)

    @property
    def time(self) -> float:
        return self.track.time(self.number)


@dataclass(eq=False)
class Shift:
    draw: TrackDraw  # the one to blame
    other: TrackDraw  # what the other command does with those numbers, or at that line
    is_certain: bool = True  # false if the numbers may all be the same, so that only a result can show it
    is_likely: bool = True  # enough to report if there is no result

    @property
    def in_the_first(self) -> TrackDraw:
        return self.other if self.draw.run else self.draw


@dataclass(eq=False)
class Extra(Shift):
    """Draws that the other command lacks here."""

    count: int = 1
    reader: TrackDraw | None = None  # the next that both have
    is_absent: bool = False  # the other command never draws at this place


class Elsewhere(Shift):
    """One line draws from another stream in each command."""


class OtherCall(Shift):
    """Another method, or other arguments."""


class OtherState(Shift):
    """The same calls have left the stream in another state."""


class _Walk:
    def __init__(self, lines: Lines, pair: tuple[Track, Track], compares_arguments: bool) -> None:
        self._pair, self._is_edited, self._compares_arguments = pair, lines.is_edited, compares_arguments
        self._marks = [{n: lines.mark(track.process.slots[n]) for n in set(track.slot_ids)} for track in pair]
        self._totals = [Counter(self._marks[run][n].chain for n in pair[run].slot_ids) for run in (0, 1)]
        self._twins: set[tuple[int, int]] = set()

    def _mark(self, run: int, index: int) -> Mark:
        return self._marks[run][self._pair[run].slot_ids[index]]

    def _are_twins(self, first: Mark, second: Mark) -> bool:
        return first.chain == second.chain or (first.chain, second.chain) in self._twins

    def _surplus(self, run: int, mark: Mark) -> float:
        """The share of this place's draws that its twins in the other run lack."""
        chains = {mark.chain, *(pair[1 - run] for pair in self._twins if pair[run] == mark.chain)}
        return 1 - sum(self._totals[1 - run][chain] for chain in chains) / self._totals[run][mark.chain]

    def _skip(self, run: int, index: int, alike: Callable[[Mark, Mark], bool]) -> Extra | None:
        track, wanted = self._pair[run], self._mark(1 - run, index)
        fitting = {
            n for n, mark in self._marks[run].items() if alike(*((mark, wanted) if run == 0 else (wanted, mark)))
        }
        ahead = range(index + 1, min(len(track), index + _MAX_SKIP)) if fitting else ()
        reader = next((later for later in ahead if track.slot_ids[later] in fitting), None)
        if reader is None:
            return None
        draws = TrackDraw(run, track, index), TrackDraw(1 - run, self._pair[1 - run], index)
        is_absent = self._surplus(run, self._mark(run, index)) == 1
        return Extra(*draws, count=reader - index, reader=TrackDraw(run, track, reader), is_absent=is_absent)

    def _extra_at(self, index: int, *tests: Callable[[Mark, Mark], bool]) -> Extra | None:
        def likelihood(extra: Extra) -> tuple[float, int]:
            return round(self._surplus(extra.draw.run, self._mark(extra.draw.run, index)), 1), -extra.count

        for alike in tests:
            if found := [extra for run in (0, 1) if (extra := self._skip(run, index, alike))]:
                return max(found, key=likelihood)
        return None

    def _where_the_numbers_part(self, index: int, candidates: list[Extra]) -> Shift:
        marks = self._mark(0, index), self._mark(1, index)
        loosely = (
            (lambda a, b: a.line == b.line),
            (lambda a, b: a.functions == b.functions),
            (lambda a, b: a.method == b.method),
        )
        twins = self._are_twins(*marks)
        extra = None if twins else self._extra_at(index, self._are_twins)
        if extra and extra.is_absent:
            return extra
        found = (
            self._likeliest(candidates)
            or extra
            or (None if marks[0].method == marks[1].method else self._extra_at(index, *loosely))
        )
        return found or OtherCall(TrackDraw(1, self._pair[1], index), TrackDraw(0, self._pair[0], index))

    def _makes_up_the_length(self, extra: Extra) -> bool:
        run = extra.draw.run
        count = self._totals[run][self._mark(run, extra.draw.number).chain]
        return count == len(self._pair[run]) - len(self._pair[1 - run])

    def _likeliest(self, candidates: list[Extra]) -> Extra | None:
        """One whose draws make up the difference in length, or else the last."""
        absent = [extra for extra in candidates if extra.is_absent]
        return next(filter(self._makes_up_the_length, candidates), None) or next(reversed(absent or candidates), None)

    def _meet_other_states(self, index: int) -> bool:
        """A slot has the state before its first draw."""
        slots = [track.slot(index) for track in self._pair]
        are_first = all(
            slot.at == track.positions[index] and not slot.thread for slot, track in zip(slots, self._pair, strict=True)
        )
        return are_first and slots[0].state != slots[1].state

    def first_shift(self) -> Shift | None:
        first, second = self._pair
        candidates: list[Extra] = []
        settled: set[tuple[int, int]] = set()
        for index, ids in enumerate(zip(first.slot_ids, second.slot_ids, strict=False)):
            if self._compares_arguments and first.digests[index] != second.digests[index]:
                return self._where_the_numbers_part(index, candidates)
            if ids in settled:
                continue
            marks = self._mark(0, index), self._mark(1, index)
            if marks[0].method != marks[1].method:
                return self._where_the_numbers_part(index, candidates)
            if index and self._meet_other_states(index):
                return self._likeliest(candidates) or OtherState(
                    TrackDraw(1, second, index), TrackDraw(0, first, index)
                )
            if not self._are_twins(*marks) and len(candidates) < _MAX_CANDIDATES:
                extra = self._extra_at(index, self._are_twins)
                if extra and not self._is_edited:
                    return extra
                candidates += filter(None, [extra])
            self._twins.add((marks[0].chain, marks[1].chain))
            settled.add(ids)
        if likeliest := self._likeliest(candidates):
            likeliest.is_certain, likeliest.is_likely = False, self._makes_up_the_length(likeliest)
        return likeliest


def pair_tracks(lines: Lines, first: Sequence[Track], second: Sequence[Track]) -> list[tuple[Track, Track]]:
    """By their start. Among several with the same, by process and place as far as those agree."""
    pairs: list[tuple[Track, Track]] = []
    left = list(first), list(second)
    details: Sequence[Callable[[Track], Hashable]] = (
        lambda track: (track.process.name, lines.mark(track.slot(0)).chain),
        lambda track: lines.mark(track.slot(0)).line,
        lambda track: track.stream.name,
        lambda track: None,
    )
    for detail in details:
        waiting: dict[Hashable, list[Track]] = defaultdict(list)
        for track in reversed(left[1]):
            waiting[track.key, detail(track)].append(track)
        pairs += [(track, found.pop()) for track in left[0] if (found := waiting[track.key, detail(track)])]
        paired = {track for pair in pairs for track in pair}
        left = [track for track in left[0] if track not in paired], [track for track in left[1] if track not in paired]
    return pairs


class Shifts:
    def __init__(self, first: Trace, second: Trace) -> None:
        self._lines = Lines(first, second)
        self._compares_arguments = first.header.states == second.header.states
        self._tracks = tracks_of(first), tracks_of(second)
        self._pairs = pair_tracks(self._lines, *self._tracks)
        twins = {ours: theirs for pair in self._pairs for ours, theirs in (pair, pair[::-1])}
        # Entropy that nobody held still gives other numbers for a cause that is already known.
        self.loose = [
            t for run in self._tracks for t in run if t not in twins and t.stream.unseeded and t.stream.first_use
        ]
        self._unshared = [
            self._first_by_line(run, {track: len(twins.get(track, ())) for track in self._tracks[run]})
            for run in (0, 1)
        ]

    def _first_by_line(self, run: int, shared: dict[Track, int]) -> dict[int, TrackDraw]:
        """For each line, its first draw beyond the part of a track that both commands have."""
        found: dict[int, TrackDraw] = {}
        for track, start in shared.items():
            firsts = {number: index for index, number in reversed(list(enumerate(track.slot_ids[start:], start)))}
            for index in sorted(firsts.values()) if track not in self.loose else ():
                if not track.slot(index).bookkeeping:
                    found.setdefault(self._lines.mark(track.slot(index)).line, TrackDraw(run, track, index))
        return found

    def _moved(self, shift: Shift) -> Shift:
        """A draw that the other command seems to lack may only be made from another stream there."""
        if isinstance(shift, Extra) and shift.is_absent:
            other = self._unshared[1 - shift.draw.run].get(self._lines.mark(shift.draw.slot).line)
            if other and other.track is not shift.other.track:
                return Elsewhere(other, shift.draw)
        return shift

    def _all(self) -> Iterator[Shift]:
        for pair in self._pairs:
            if shift := _Walk(self._lines, pair, self._compares_arguments).first_shift():
                yield self._moved(shift)
        first, second = self._unshared
        for line in first.keys() & second.keys():
            if first[line].track.key != second[line].track.key:
                # The stream that starts anew is the one to ask about.
                fresh, other = sorted((second[line], first[line]), key=lambda draw: draw.number > 0)
                yield Elsewhere(fresh, other)

    def in_order(self) -> list[Shift]:
        def moment(shift: Shift) -> tuple[float, int]:
            draw = shift.in_the_first
            return draw.time, draw.track.positions[draw.number]

        return sorted(self._all(), key=moment)
