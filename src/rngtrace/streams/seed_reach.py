"""Runs with different seeds: which streams follow the seed, which are constant, and which two runs share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

from rngtrace.format.events import Origin
from rngtrace.model.trace import Stream, Trace
from rngtrace.streams.sites import Sites
from rngtrace.streams.tracks import start_of


class Overlap(NamedTuple):
    runs: tuple[int, int]
    streams: tuple[Stream, Stream]


class SeedReach:
    def __init__(self, traces: Sequence[Trace], names: Sequence[str]) -> None:
        self.traces, self.names, sites = traces, names, Sites(traces[0], traces[-1])
        self._by_place: list[dict[Hashable, list[Stream]]] = [defaultdict(list) for _ in traces]
        for by_place, trace in zip(self._by_place, traces, strict=True):
            for stream in trace.streams:
                if not stream.unseeded:
                    by_place[
                        stream.type, sites.of(stream if stream.stack or not stream.slots else stream.slots[0])
                    ].append(stream)
        self.constant = {stream for run in range(len(traces)) for stream in self._constant_in(run)}

    def _constant_in(self, run: int) -> list[Stream]:
        """By their turn at a place. Workers take their turns as they like, so there all of them must agree."""
        found = []
        for place, streams in self._by_place[run].items():
            starts = [list(map(start_of, other.get(place, ()))) for other in self._by_place]
            if len({frozenset(each) for each in starts}) == 1:
                found += streams
            elif len({stream.process for stream in streams}) == 1:
                found += [s for s, *keys in zip(streams, *starts, strict=False) if len(set(keys)) == 1]
            else:
                everywhere = set.intersection(*(self._by_process(other.get(place, [])) for other in self._by_place))
                found += [stream for stream in streams if (stream.process.name, start_of(stream)) in everywhere]
        return found

    @staticmethod
    def _by_process(streams: list[Stream]) -> set[Hashable]:
        return {(stream.process.name, start_of(stream)) for stream in streams if not stream.process.pooled}

    def follows(self, stream: Stream) -> bool:
        return stream.source is Origin.SEED and not stream.unseeded and stream not in self.constant

    @cached_property
    def overlaps(self) -> list[Overlap]:
        """Only where the sharing begins: what descends from a shared stream is shared too."""
        first_with: dict[Hashable, tuple[int, Stream]] = {}
        found = []
        for run, trace in enumerate(self.traces):
            for stream in trace.streams:
                if stream.series and not stream.unseeded and stream not in self.constant:
                    earlier, twin = first_with.setdefault(start_of(stream), (run, stream))
                    if earlier != run:
                        found.append(Overlap((earlier, run), (twin, stream)))
        shared = {stream for overlap in found for stream in overlap.streams}
        return [overlap for overlap in found if shared.isdisjoint(overlap.streams[1].ancestors())]
