"""Align a resumed run with the whole one at the checkpoint, and find the generators that are not where they should be.

The first leg is the whole run's beginning, so it says how many draws each track had made at the checkpoint. A track is
right if the resumed run passes through the state that the whole run had there, and either starts its work at that state
or has as much left to do. It does not matter how it got there: by a restore, a reseeding or by fast-forwarding.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from rngtrace.format.events import Action, Origin
from rngtrace.libraries.known import INITIALISERS
from rngtrace.model.trace import SavedState, Stream, Trace
from rngtrace.streams.lines import Lines
from rngtrace.streams.shifts import TrackDraw, pair_tracks
from rngtrace.streams.tracks import Track, start_of, tracks_of

_WINDOW = 3  # states in a row that must match; the log has only 16 bits of each


class Lapse(Enum):
    NEVER_SAVED = auto()
    NOT_RESTORED = auto()
    RESEEDED = auto()  # after it was restored
    MOVED = auto()  # by draws after it was restored
    SAVED_ELSEWHEN = auto()  # than at the checkpoint
    OTHER_SEED = auto()  # for a stream that is made after the checkpoint


@dataclass(eq=False)
class Misplaced:
    lapse: Lapse
    due: TrackDraw  # in the whole run, the first after the checkpoint
    instead: TrackDraw  # the same line's first draw in the resumed run
    restored: Stream | None = None


class Resumption:
    def __init__(self, whole: Trace, first: Trace, second: Trace) -> None:
        self._lines = Lines(whole, first, second)
        self._has_states = bool(whole.header.states and second.header.states)
        self._is_cut = whole.stopped or second.stopped
        self._whole, self._first_tracks, self._second = tracks_of(whole), tracks_of(first), tracks_of(second)
        self._twins = dict(pair_tracks(self._lines, self._whole, self._first_tracks))
        self._saves: dict[str, list[SavedState]] = defaultdict(list)
        for save in sorted((save for process in first.processes for save in process.saves), key=lambda save: save.time):
            self._saves[save.state].append(save)
        loaded = (s for s in second.streams if s.action in (Action.RESTORE, Action.COPY) and s.parent is None)
        self._restored = [stream for stream in loaded if stream.state in self._saves]
        # An idle stream is saved with the same state at every checkpoint, so each only sets a latest time.
        self._checkpoint = min(
            (self._saves[s.state or ""][-1] for s in self._restored), key=lambda s: s.time, default=None
        )
        self._by_line: dict[int, list[Track]] = defaultdict(list)
        for track in self._second:
            for line in {self._line(track, number) for number in set(track.slot_ids)}:
                self._by_line[line].append(track)

    def _line(self, track: Track, slot_id: int) -> int:
        return self._lines.mark(track.process.slots[slot_id]).line

    @property
    def first_leg_follows(self) -> bool:
        return bool(self._twins) or not self._first_tracks

    def _drawn_by_the_checkpoint(self, track: Track) -> int:
        twin, save = self._twins.get(track), self._checkpoint
        if twin is None:
            return 0
        if save is None:
            count = len(twin)
        elif saves := [each for each in twin.process.saves if each.state in {s.state for s in self._restored}]:
            count = twin.count_before(min({each.state: each.at for each in saves}.values()))
        else:
            count = sum(twin.time(index) <= save.time for index in range(len(twin)))
        lines = zip(track.slot_ids[:count], twin.slot_ids, strict=False)
        return next(
            (n for n, (a, b) in enumerate(lines) if self._line(track, a) != self._line(twin, b)), min(count, len(track))
        )

    def _remaining(self) -> Iterator[TrackDraw]:
        """For each track of the whole run, its first draw after the checkpoint."""
        counts = {track: self._drawn_by_the_checkpoint(track) for track in self._whole}
        ran_to_the_end = self._checkpoint is None and all(counts[track] == len(track) for track in self._whole)
        for track, count in counts.items():
            if ran_to_the_end:  # so only what the second leg has left to do shows where the checkpoint was
                line = self._line(track, track.slot_ids[-1])
                theirs = sum(len(self._at_line(other, line)) for other in self._by_line[line])
                ours = self._at_line(track, line)
                count = ours[-theirs] if 0 < theirs < len(ours) else count
            if (index := track.own_draw_from(count)) is not None:
                yield TrackDraw(0, track, index)

    def _at_line(self, track: Track, *lines: int) -> list[int]:
        wanted = {number for number in set(track.slot_ids) if self._line(track, number) in lines}
        return [index for index, number in enumerate(track.slot_ids) if number in wanted]

    def _start(self, track: Track) -> tuple[Hashable, int]:
        """The track of the first leg that this one goes on with, and from which draw."""
        for save in self._saves[track.stream.state or ""] if track.stream in self._restored else ():
            for source in self._first_tracks:
                if source.process is save.stream.process and source.stream.generator == save.stream.generator:
                    if source.stream.at <= save.at and (
                        source.stream is save.stream or save.stream.root is source.stream.root
                    ):
                        return source.key, source.count_before(save.at)
            return start_of(save.stream), 0
        return track.key, 0

    def _passes_through(self, due: TrackDraw, track: Track) -> list[int]:
        if self._has_states:
            window = due.track.digests[due.number : due.number + _WINDOW]
            starts = (index for index, digest in enumerate(track.digests) if digest == window[0])
            return [
                index
                for index in starts
                if track.digests[index : index + _WINDOW][: len(window)] == window[: len(track) - index]
            ]
        key, offset = self._start(track)
        return [due.number - offset] if key == due.track.key and 0 <= due.number - offset < len(track) else []

    def _is_right(self, due: TrackDraw, track: Track) -> bool:
        later_lines = {self._line(due.track, number) for number in set(due.track.slot_ids[due.number :])}
        work = self._at_line(track, *later_lines)
        for index in self._passes_through(due, track):
            as_much_left = self._is_cut or len(track) - index == len(due.track) - due.number
            same_line = self._line(track, track.slot_ids[index]) == self._line(due.track, due.slot.id)
            if same_line and (as_much_left or index == track.own_draw_from(work[0])):
                return True
        # Without the states, a stream that was wound on in one call can't be followed. Its results must show it.
        earlier = {self._line(track, number) for number in track.slot_ids[: work[0]]}
        known = {self._line(due.track, number) for number in set(due.track.slot_ids)}
        return not self._has_states and track.key == due.track.key and not earlier <= known

    def _diagnose(self, due: TrackDraw, instead: TrackDraw) -> Misplaced:
        twin = self._twins.get(due.track)
        if not twin or not due.number:
            return Misplaced(Lapse.OTHER_SEED, due, instead)
        saves = [
            s for s in twin.process.saves if s.stream.generator == twin.stream.generator and s.at >= twin.stream.at
        ]
        at_checkpoint = [save for save in saves if due.track.own_draw_from(twin.count_before(save.at)) == due.number]
        restored = next((s for s in self._restored for save in saves if s.state == save.state), None)
        if restored is None:
            return Misplaced(Lapse.NOT_RESTORED if at_checkpoint else Lapse.NEVER_SAVED, due, instead)
        stream = instead.track.stream
        if stream is restored:
            on_time = any(save.state == restored.state for save in at_checkpoint)
            return Misplaced(Lapse.MOVED if on_time else Lapse.SAVED_ELSEWHEN, due, instead, restored)
        is_later = stream.source is not Origin.STATE and stream.time >= restored.time
        return Misplaced(Lapse.RESEEDED if is_later else Lapse.NOT_RESTORED, due, instead, restored)

    @property
    def reaches_the_rest(self) -> bool:
        """Whether the resumed run draws at any of the lines that the whole run has after the checkpoint."""
        return any(self._by_line[self._line(due.track, due.slot.id)] for due in self._remaining())

    @cached_property
    def misplaced(self) -> list[Misplaced]:
        """The streams that the resumed run does not find where the whole run had them."""
        found = []
        for due in self._remaining():
            line = self._line(due.track, due.slot.id)
            candidates = self._by_line[line]
            if candidates and not any(self._is_right(due, track) for track in candidates):
                alike = [track for track in candidates if track.process.name == due.track.process.name] or candidates
                track = next((each for each in reversed(alike) if each.key == due.track.key), alike[0])
                found.append(self._diagnose(due, TrackDraw(1, track, self._at_line(track, line)[0])))
        # A stream that is made after the checkpoint most often takes its seed from one that was there before.
        older = [each for each in found if each.lapse is not Lapse.OTHER_SEED]
        return older or found[:1]

    def set_up_differently(self) -> TrackDraw | None:
        """A draw that both runs make only before the checkpoint, such as for a split, with other numbers."""
        due = {draw.track: draw.number for draw in self._remaining()}
        for track in self._whole:
            later = {self._line(track, number) for number in set(track.slot_ids[due.get(track, len(track)) :])}
            for index in sorted(map(track.slot_ids.index, set(track.slot_ids))):
                draw = TrackDraw(0, track, index)
                line, slot = self._line(track, draw.slot.id), draw.slot
                theirs = (
                    self._by_line[line]
                    if line not in later
                    and not (slot.bookkeeping or (slot.stack and slot.stack[0].module in INITIALISERS))
                    else []
                )
                if theirs and not any(self._passes_through(draw, other) for other in theirs):
                    return draw
        return None
