"""Pair the streams of two runs, and find where a pair first parts.

A stream is where it was made plus its seed, never its pid or when it started, so a pool may hand out tasks as it likes.
"""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from xxhash import xxh3_64

from rngtrace.model.trace import Series, Stream, Trace
from rngtrace.streams.sites import Sites
from rngtrace.words import natural_order

_CHUNK = 1 << 16
Pair = tuple[Stream, Stream]


@dataclass
class Alignment:
    identical: list[Pair] = field(default_factory=list)
    same_seed: list[Pair] = field(default_factory=list)  # but other draws
    other_seed: list[Pair] = field(default_factory=list)
    alone: list[tuple[int, Stream]] = field(default_factory=list)  # with the number of its run, 0 or 1


def tokens_of(stream: Stream, sites: Sites) -> dict[int, int]:
    """For each slot, a number that is the same for the same site, chain and thread in the other run."""
    slots = stream.drawn_slots
    # Threads go by their rank on this stream: their names count up from one call to the next.
    names = {slot.thread for slot in slots}
    threads = {name: rank for rank, name in enumerate(sorted(names, key=natural_order) if len(names) > 1 else names)}
    return {slot.id: sites.number((sites.of_draw(slot), sites.of(slot).chain, threads[slot.thread])) for slot in slots}


def _chunk(series: Series, tokens: dict[int, int], start: int) -> array[int]:
    return array("I", map(tokens.__getitem__, series.order[start : start + _CHUNK]))


def _fingerprint(stream: Stream, sites: Sites) -> int:
    digest = xxh3_64()
    if series := stream.series:
        tokens = tokens_of(stream, sites)
        for start in range(0, len(series), _CHUNK):
            digest.update(_chunk(series, tokens, start))
        digest.update(series.digests)
        digest.update("".join(slot.state or "" for slot in stream.drawn_slots if not slot.thread).encode())
    return digest.intdigest()


def first_unequal(first: Sequence[Hashable], second: Sequence[Hashable]) -> int | None:
    """Return the index of the first items that differ, within the length of the shorter."""
    length = min(len(first), len(second))
    for start in range(0, length, _CHUNK):
        end = min(start + _CHUNK, length)
        if first[start:end] != second[start:end]:
            return next(index for index in range(start, end) if first[index] != second[index])
    return None


def first_other_site(pair: Pair, sites: Sites) -> int | None:
    first, second = pair[0].series, pair[1].series
    if not first or not second:
        return None
    tokens = [tokens_of(stream, sites) for stream in pair]
    for start in range(0, min(len(first), len(second)), _CHUNK):
        index = first_unequal(_chunk(first, tokens[0], start), _chunk(second, tokens[1], start))
        if index is not None:
            return start + index
    return None


def align(first: Trace, second: Trace, sites: Sites, compare_draws: bool) -> Alignment:
    left = [[stream for stream in trace.streams if stream.first_use] for trace in (first, second)]
    alignment = Alignment()
    fingerprints: dict[Stream, int] = {}

    def place(stream: Stream) -> Hashable:
        if stream.inherited:
            return stream.library, stream.key
        return stream.library, stream.type, stream.name, stream.source, sites.of(stream).near

    def seed(stream: Stream) -> Hashable:
        if stream.inherited or stream.seed is None:
            return place(stream), stream.state if not stream.inherited and stream.state else stream.start_state
        return place(stream), stream.seed, stream.path

    def fingerprint(stream: Stream) -> int:
        return _fingerprint(stream, sites) if compare_draws else 0

    def draws(stream: Stream) -> Hashable:
        if stream not in fingerprints:
            fingerprints[stream] = fingerprint(stream)
        return seed(stream), fingerprints[stream]

    def pair_the_common_start() -> None:
        """As `pair_up` would, without its tables: for runs that agree, this is all there is to do."""
        for one, other in zip(*left, strict=False):
            if one.process.name != other.process.name or seed(one) != seed(other):
                break
            if (prints := (fingerprint(one), fingerprint(other)))[0] != prints[1]:
                fingerprints[one], fingerprints[other] = prints
                break
            alignment.identical.append((one, other))
        left[:] = [streams[len(alignment.identical) :] for streams in left]

    def pair_up(key: Callable[[Stream], Hashable], pairs: list[Pair]) -> None:
        """First within processes of one name, then across them."""
        for by_process in (True, False):
            waiting: dict[Hashable, list[Stream]] = defaultdict(list)
            for stream in reversed(left[1]):
                waiting[key(stream), by_process and stream.process.name].append(stream)
            paired: set[Stream] = set()
            for stream in left[0]:
                if candidates := waiting.get((key(stream), by_process and stream.process.name)):
                    pairs.append((stream, candidates.pop()))
                    paired.update(pairs[-1])
            left[:] = [[stream for stream in streams if stream not in paired] for streams in left]

    pair_the_common_start()
    pair_up(draws, alignment.identical)
    pair_up(seed, alignment.same_seed)
    pair_up(place, alignment.other_seed)
    alignment.alone = [(run, stream) for run, streams in enumerate(left) for stream in streams]
    return alignment
