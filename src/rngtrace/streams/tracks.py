"""Tracks: the draws that take one start state forward, wherever in the code they are made.

Across commands a draw is known by its track and its place on it, since the same state gives the same numbers after any
refactoring. A library's bookkeeping counts, as it moves the state too. Draws that a restore has undone do not.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from rngtrace.format.events import Action
from rngtrace.model.trace import Process, Slot, Stream, Trace, unpack_block


@dataclass(eq=False)
class Track:
    stream: Stream  # the first of those that it runs through
    slot_ids: array[int] = field(default_factory=lambda: array("I"))
    digests: array[int] = field(default_factory=lambda: array("H"))
    positions: array[int] = field(default_factory=lambda: array("Q"))  # in the process's draw log

    def __len__(self) -> int:
        return len(self.slot_ids)

    @property
    def process(self) -> Process:
        return self.stream.process

    @property
    def key(self) -> Hashable:
        return start_of(self.stream)

    def slot(self, index: int) -> Slot:
        return self.process.slots[self.slot_ids[index]]

    def time(self, index: int) -> float:
        return self.process.time_at(self.positions[min(index, len(self) - 1)])

    def count_before(self, at: int) -> int:
        return bisect_left(self.positions, at)

    def own_draw_from(self, index: int) -> int | None:
        """The first from there on that is no library's bookkeeping."""
        return next((later for later in range(index, len(self)) if not self.slot(later).bookkeeping), None)

    def extend(self, other: Track, count: int) -> None:
        self.slot_ids += other.slot_ids[:count]
        self.digests += other.digests[:count]
        self.positions += other.positions[:count]


def start_of(stream: Stream) -> Hashable:
    """The same for all streams that give the same numbers."""
    if stream.seed is None or stream.inherited:
        return stream.library, stream.start_state or stream.state
    return stream.library, stream.type, stream.seed, stream.path


def _by_stream(process: Process) -> dict[Stream, Track]:
    tracks = {stream: Track(stream) for stream in process.streams.values()}
    of_slot = {number: tracks[slot.stream] for number, slot in process.slots.items() if slot.stream in tracks}
    for block in process.blocks:
        for position, (number, digest) in enumerate(zip(*unpack_block(block), strict=True), block.first):
            if (track := of_slot.get(number)) is not None:
                track.slot_ids.append(number)
                track.digests.append(digest)
                track.positions.append(position)
    return tracks


def _goes_back_to(stream: Stream) -> Stream | None:
    """The same generator's stream that a restore has set it back into."""
    parent = stream.parent if stream.link is Action.RESTORE else None
    return parent if parent and parent.process is stream.process and parent.generator == stream.generator else None


def _of_process(process: Process) -> Iterable[Track]:
    own = _by_stream(process)
    saved_at = {(save.stream, save.state): save.at for save in process.saves}
    first_of: dict[Stream, Stream] = {}
    families: dict[Stream, list[Track]] = defaultdict(list)
    for stream, track in own.items():
        first_of[stream] = first_of.get(_goes_back_to(stream) or stream, stream)
        families[first_of[stream]] += [track] if track else []
    for first, drawn in families.items():
        if not drawn:
            continue
        last = max(drawn, key=lambda track: track.positions[-1])
        parts, stream = [(last, len(last))], last.stream
        while stream is not first and (parent := _goes_back_to(stream)):
            parts.append((own[parent], own[parent].count_before(saved_at.get((parent, stream.state or ""), 0))))
            stream = parent
        track = Track(first)
        for part, count in reversed(parts):
            track.extend(part, count)
        yield track


def tracks_of(trace: Trace) -> list[Track]:
    """In the order of their first draws."""
    return sorted((track for process in trace.processes for track in _of_process(process)), key=lambda t: t.time(0))
