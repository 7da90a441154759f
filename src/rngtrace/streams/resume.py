"""Align a resumed run with the whole one at the checkpoint, and find the generators that are not where they should be.

The first leg is the whole run's beginning, so it says how many draws each track had made at the checkpoint. A track is
right if the resumed run passes through the state that the whole run had there, and either starts its work at that state
or has as much left to do. It does not matter how it got there: by a restore, a reseeding or by fast-forwarding.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from rngtrace.format.events import Action, Origin
from rngtrace.libraries.known import INITIALISERS
from rngtrace.libraries.profile import RANK
from rngtrace.model import blame
from rngtrace.model.trace import Process, SavedState, Stream, Trace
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
    OTHER_KEY = auto()
    OF_ANOTHER_RANK = auto()  # it was given the state that another has saved


@dataclass(eq=False)
class Misplaced:
    lapse: Lapse
    due: TrackDraw  # in the whole run, the first after the checkpoint
    instead: TrackDraw  # the same line's first draw in the resumed run
    restored: Stream | None = None
    saved_by: Process | None = None  # if that is another rank
    is_moved_by_usual_draws: bool = False  # which the whole run makes too, at another time

    @property
    def is_a_librarys(self) -> bool:
        """Whether a library has made the generator for itself, so that the user can't save it."""
        stream = self.due.track.stream
        maker = blame.acting(stream.stack).frame
        is_made_inside = stream.action in (Action.NEW, Action.COPY) and maker is not None and not maker.user
        return is_made_inside and not (stream.name or stream.owner_kind)

    @property
    def may_choose_the_data(self) -> bool:
        """Whether anything but a model draws from it after the checkpoint."""
        track = self.due.track
        slots = (track.process.slots[number] for number in set(track.slot_ids[self.due.number :]))
        return any(not (slot.bookkeeping or any(frame.function == "forward" for frame in slot.stack)) for slot in slots)


class Resumption:
    """One resume. `before` is the one that led to its earlier leg, if that is not the first."""

    def __init__(self, whole: Trace, legs: Sequence[Trace], before: Resumption | None = None) -> None:
        self.leg: int = before.leg + 1 if before else 1  # the index of the leg that takes over
        self.resumes = len(legs) - 1
        first, second = legs[self.leg - 1 : self.leg + 1]
        self._lines: Lines = before._lines if before else Lines(whole, *legs)
        self._has_states = bool(whole.header.states and second.header.states)
        self._notes = second.notes
        self._is_last = self.leg == self.resumes
        self._is_cut = whole.stopped or second.stopped
        self._whole: list[Track] = before._whole if before else tracks_of(whole)
        self._first_tracks: list[Track] = before._second if before else tracks_of(first)
        self._second: list[Track] = tracks_of(second)
        self._twins = dict(pair_tracks(self._lines, self._whole, self._first_tracks))
        # For each track of the whole run, where the earlier leg took it up: the number there, and the leg's own.
        self._taken_up: dict[Track, tuple[int, int]] = {}
        self._done_before: dict[Track, int] = before._counts if before else {}
        for due, track, index in before._in_place() if before else ():
            self._twins[due.track], self._taken_up[due.track] = track, (due.number, index)
        self._find_the_checkpoint(first, second)
        self._by_line: dict[int, list[Track]] = defaultdict(list)
        for track in self._second:
            for line in {self._line(track, number) for number in set(track.slot_ids)}:
                self._by_line[line].append(track)

    def _find_the_checkpoint(self, first: Trace, second: Trace) -> None:
        self._saves: dict[str, list[SavedState]] = defaultdict(list)
        for save in sorted((save for process in first.processes for save in process.saves), key=lambda save: save.time):
            self._saves[save.state].append(save)
        loaded = (s for s in second.streams if s.action in (Action.RESTORE, Action.COPY) and s.parent is None)
        self._restored = [stream for stream in loaded if stream.state in self._saves]
        # An idle stream is saved with the same state at every checkpoint, so each only sets a latest time.
        self._checkpoint = min(
            (self._saves[s.state or ""][-1] for s in self._restored), key=lambda s: s.time, default=None
        )

    def name_of(self, stream: Stream) -> str | None:
        """Return the name by which the user's loop can reach a generator of the resumed leg."""
        seen = (each for (process, _), each in self._notes.moments.items() if process == stream.process.name)
        names = (item for moments in seen for moment in moments.values() for item in moment.generators.items())
        return next((name for name, generator in names if generator == stream.generator), None)

    def _line(self, track: Track, slot_id: int) -> int:
        return self._lines.mark(track.process.slots[slot_id]).line

    @property
    def first_leg_follows(self) -> bool:
        return self.leg > 1 or bool(self._twins) or not self._first_tracks

    def _drawn_by_the_checkpoint(self, track: Track) -> int:
        twin, save = self._twins.get(track), self._checkpoint
        if twin is None or (self.leg > 1 and track not in self._taken_up):
            return self._done_before.get(track, 0)
        if save is None:
            count = len(twin)
        elif saves := [each for each in twin.process.saves if each.state in {s.state for s in self._restored}]:
            count = twin.count_before(min({each.state: each.at for each in saves}.values()))
        else:
            count = sum(twin.time(index) <= save.time for index in range(len(twin)))
        ours, theirs = self._taken_up.get(track, (0, 0))
        count = min(ours + max(count - theirs, 0), len(track))
        lines = enumerate(zip(track.slot_ids[ours:count], twin.slot_ids[theirs:], strict=False), ours)
        return next((n for n, (a, b) in lines if self._line(track, a) != self._line(twin, b)), count)

    @cached_property
    def _counts(self) -> dict[Track, int]:
        """How many draws each track of the whole run had made by the checkpoint."""
        counts = {track: self._drawn_by_the_checkpoint(track) for track in self._whole}
        if self._checkpoint is None and self._is_last and all(counts[track] == len(track) for track in self._whole):
            # The earlier leg ran to the end, so only what this one has left to do shows where the checkpoint was.
            for track in self._whole:
                line = self._line(track, track.slot_ids[-1])
                theirs = sum(len(self._at_line(other, line)) for other in self._by_line[line])
                ours = self._at_line(track, line)
                counts[track] = ours[-theirs] if 0 < theirs < len(ours) else counts[track]
        return counts

    def _remaining(self) -> Iterator[TrackDraw]:
        """For each track of the whole run, its first draw after the checkpoint."""
        for track, count in self._counts.items():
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

    def _takes_up(self, due: TrackDraw, track: Track) -> int | None:
        """Return the draw of a resumed track that is the whole run's `due`, if it goes on rightly from there."""
        work = self._work(due, track)
        for index in self._passes_through(due, track):
            as_much_left = self._is_cut or not self._is_last or len(track) - index == len(due.track) - due.number
            same_line = self._line(track, track.slot_ids[index]) == self._line(due.track, due.slot.id)
            if same_line and (as_much_left or index == track.own_draw_from(work[0])):
                return index
        return None

    def _work(self, due: TrackDraw, track: Track) -> list[int]:
        return self._at_line(track, *{self._line(due.track, n) for n in set(due.track.slot_ids[due.number :])})

    def _candidates(self, due: TrackDraw) -> list[Track]:
        """Return the resumed tracks that draw at its line. A rank must go on with its own."""
        found = self._by_line[self._line(due.track, due.slot.id)]
        is_a_rank = due.track.process.role is RANK or due.track.process.training.joined
        return (is_a_rank and [track for track in found if track.process.name == due.track.process.name]) or found

    def _in_place(self) -> Iterator[tuple[TrackDraw, Track, int]]:
        for due in self._remaining():
            found = ((track, self._takes_up(due, track)) for track in self._candidates(due))
            yield from [(due, track, index) for track, index in found if index is not None][-1:]

    def _is_right(self, due: TrackDraw, track: Track) -> bool:
        if self._takes_up(due, track) is not None:
            return True
        work = self._work(due, track)
        # Without the states, a stream that was wound on in one call can't be followed. Its results must show it.
        earlier = {self._line(track, number) for number in track.slot_ids[: work[0]]}
        known = {self._line(due.track, number) for number in set(due.track.slot_ids)}
        return not self._has_states and track.key == due.track.key and not earlier <= known

    def _saved_by_another_rank(self, stream: Stream) -> Process | None:
        savers = [save.stream.process for save in self._saves[stream.state or ""]] if stream in self._restored else []
        return savers[0] if savers and all(saver.name != stream.process.name for saver in savers) else None

    def _diagnose(self, due: TrackDraw, instead: TrackDraw) -> Misplaced:
        twin = self._twins.get(due.track)
        if due.track.stream.is_key:  # each use of a key is a stream of its own
            return Misplaced(Lapse.OTHER_KEY, due, instead)
        if not twin or not due.number:
            return Misplaced(Lapse.OTHER_SEED, due, instead)
        if (other := self._saved_by_another_rank(instead.track.stream)) is not None:
            return Misplaced(Lapse.OF_ANOTHER_RANK, due, instead, instead.track.stream, other)
        return self._by_its_saves(due, instead, twin)

    def _by_its_saves(self, due: TrackDraw, instead: TrackDraw, twin: Track) -> Misplaced:
        ours, theirs = self._taken_up.get(due.track, (0, 0))
        saves = [
            s for s in twin.process.saves if s.stream.generator == twin.stream.generator and s.at >= twin.stream.at
        ]
        at_checkpoint = [
            save for save in saves if due.track.own_draw_from(ours - theirs + twin.count_before(save.at)) == due.number
        ]
        restored = next((s for s in self._restored for save in saves if s.state == save.state), None)
        if restored is None:
            return Misplaced(Lapse.NOT_RESTORED if at_checkpoint else Lapse.NEVER_SAVED, due, instead)
        stream = instead.track.stream
        if stream is restored:
            on_time = any(save.state == restored.state for save in at_checkpoint)
            usual = {self._line(due.track, number) for number in set(due.track.slot_ids)}
            is_usual = on_time and self._line(instead.track, instead.track.slot_ids[0]) in usual
            lapse = Lapse.MOVED if on_time else Lapse.SAVED_ELSEWHEN
            return Misplaced(lapse, due, instead, restored, is_moved_by_usual_draws=is_usual)
        is_later = stream.source is not Origin.STATE and stream.time >= restored.time
        return Misplaced(Lapse.RESEEDED if is_later else Lapse.NOT_RESTORED, due, instead, restored)

    @property
    def reaches_the_rest(self) -> bool:
        """Whether the resumed run draws at any of the lines that the whole run has after the checkpoint, if it has any."""
        remaining = list(self._remaining())
        return not remaining or any(map(self._candidates, remaining))

    @cached_property
    def misplaced(self) -> list[Misplaced]:
        """The streams that the resumed run does not find where the whole run had them."""
        found = []
        for due in self._remaining():
            line = self._line(due.track, due.slot.id)
            candidates = self._candidates(due)
            if not (self._is_last or due.number or any(track.key == due.track.key for track in candidates)):
                continue  # a later leg may be the one to make it
            if candidates and not any(self._is_right(due, track) for track in candidates):
                alike = [track for track in candidates if track.process.name == due.track.process.name] or candidates
                track = next((each for each in reversed(alike) if each.key == due.track.key), alike[0])
                found.append(self._diagnose(due, TrackDraw(1, track, self._at_line(track, line)[0])))
        # A stream that is made after the checkpoint most often takes its seed from one that was there before.
        older = [each for each in found if each.lapse not in (Lapse.OTHER_SEED, Lapse.OTHER_KEY)]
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
