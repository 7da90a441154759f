"""Candidates: the things that an experiment can set free, taken from the sites that a recording has."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rngtrace.format.events import SourceKind
from rngtrace.model import blame
from rngtrace.model.sources import Source, source_at
from rngtrace.model.trace import SourceSite, Stream, Trace
from rngtrace.report.text import file_line

_TICK = 10**9 // 512  # a float holds this part of a second exactly, so a shift changes no rounding
_LIBRARY_WEIGHT = 0.125
ORDERS = (SourceKind.SET_ORDER, SourceKind.DIRECTORY_ORDER, SourceKind.COMPLETION_ORDER)
Samples = dict[str, dict[str, set[str]]]  # by site and by items, what decided their order


@dataclass(frozen=True)
class Candidate:
    """Some sites, some streams, or with neither a whole kind: all clocks, or the hash seed."""

    kind: SourceKind
    keys: tuple[str, ...] = ()
    streams: tuple[Stream, ...] = ()
    shift: int = 0  # for a clock's site, how far it is put forward
    is_carried: bool = False  # all later times follow it
    sites: tuple[SourceSite, ...] = field(default=(), compare=False)
    weight: float = field(default=1.0, compare=False)  # how likely it is to blame

    @property
    def is_whole_kind(self) -> bool:
        return not (self.keys or self.streams)

    @property
    def is_users(self) -> bool:
        return any(site.is_users for site in self.sites)

    @property
    def source(self) -> Source:
        if self.streams:
            first = self.streams[0]
            return Source(self.kind, blame.acting(first.stack, first.blame or 0), "OS entropy", first.process)
        return source_at(self.sites[0]) if self.sites else Source(self.kind)

    @property
    def name(self) -> str:
        if self.is_whole_kind:
            return "the clocks" if self.kind is SourceKind.CLOCK else "the hash seed"
        frame = self.source.place.frame
        return f"{self.kind} at {file_line(frame.file, frame.line)}" if frame else str(self.kind)

    def parts(self) -> list[Candidate]:
        return [_candidate_for([site]) for site in self.sites]


CLOCKS, HASH_SEED = Candidate(SourceKind.CLOCK, weight=4), Candidate(SourceKind.HASH)


def _candidate_for(sites: Sequence[SourceSite], shift: int = 0, likely: bool = False) -> Candidate:
    weight = 1 if likely or any(site.is_users for site in sites) else _LIBRARY_WEIGHT
    return Candidate(sites[0].kind, tuple(site.key for site in sites), shift=shift, sites=tuple(sites), weight=weight)


def users_first(listed: Sequence[Candidate]) -> list[list[Candidate]]:
    return [[each for each in listed if each.is_users == is_users] for is_users in (True, False)]


def sites_of(recording: Trace, *kinds: SourceKind) -> list[SourceSite]:
    """Return one site for each key, the user's own first."""
    by_key = {site.key: site for site in reversed(recording.sites) if site.kind in kinds}
    return sorted(by_key.values(), key=lambda site: (not site.is_users, site.slot.time))


def site_candidates(recording: Trace, kind: SourceKind) -> list[Candidate]:
    return [_candidate_for([site]) for site in sites_of(recording, kind)]


def stream_candidates(streams: Iterable[Stream]) -> list[Candidate]:
    by_line: dict[Hashable, list[Stream]] = defaultdict(list)
    for stream in streams:
        by_line[stream.stack].append(stream)
    return [Candidate(SourceKind.ENTROPY, streams=tuple(group), weight=_LIBRARY_WEIGHT) for group in by_line.values()]


def samples_of(trace: Trace) -> Samples:
    samples: Samples = defaultdict(lambda: defaultdict(set))
    for site in trace.sites:
        for items, basis in site.samples.items():
            samples[site.key][items].add(basis)
    return samples


def _may_vary(site: SourceSite, ours: Samples, theirs: Samples) -> bool:
    """Return whether its order can differ by itself. To reorder one that can't would blame a line for nothing."""
    if site.kind is SourceKind.COMPLETION_ORDER:
        return True
    shared = ours[site.key].keys() & theirs.get(site.key, {}).keys()
    differs = any(ours[site.key][items] != theirs[site.key][items] for items in shared)
    return differs or (bool(ours[site.key]) and not shared)


def order_candidates(recording: Trace, other: Samples) -> list[Candidate]:
    """Return the orders that can vary. `other` is from a run with another hash seed.

    Lines that go through the same set are one candidate. They get it in the same order, and may well rely on that.
    """
    ours = samples_of(recording)
    sites = [site for site in sites_of(recording, *ORDERS) if _may_vary(site, ours, other)]
    groups: list[list[SourceSite]] = []
    for site in sites:
        items = ours[site.key].keys()
        sharing = [group for group in groups if any(not items.isdisjoint(ours[each.key]) for each in group)]
        joined = sorted([site, *(each for group in sharing for each in group)], key=sites.index)
        groups = [*(group for group in groups if group not in sharing), joined]
    return [_candidate_for(group) for group in sorted(groups, key=lambda group: sites.index(group[0]))]


def reading_counts(trace: Trace) -> Counter[str]:
    counts: Counter[str] = Counter()
    for site in trace.sites:
        counts[site.key] += site.slot.count
    return counts


def clock_candidates(recording: Trace, other: Mapping[str, int], seconds: float) -> list[Candidate]:
    """Return a candidate for each line that reads a clock, the likeliest first.

    `other` counts the readings of a run whose clocks were free: a time check is read more or less often there.
    Each site is put forward by `seconds` to twice that, and a later one by more, so that no interval turns negative.
    The end of an interval comes before its start, being the likelier to blame.
    """
    sites = sorted(sites_of(recording, SourceKind.CLOCK), key=lambda site: site.slot.time)
    ours = reading_counts(recording)
    candidates = []
    for number, site in enumerate(sites, 1):
        shift = _TICK * int(512 * seconds * (1.05 + 0.9 * number / len(sites)))
        candidates.append(_candidate_for([site], shift, likely=ours[site.key] != other[site.key]))
    return sorted(candidates, key=lambda candidate: (-candidate.weight, -candidate.shift))
