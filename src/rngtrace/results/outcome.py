"""Answer the question that a user comes with: did two runs give the same result, and if not, what differs first?"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from rngtrace.model.trace import Trace
from rngtrace.plugins import load_all
from rngtrace.results import kinds
from rngtrace.results.kind import Difference, Learnt, NoisyLine, Remark, ResultKind, Sides, Uncompared
from rngtrace.results.text.noise import NoiseEvidence, Standing, merged_spots
from rngtrace.streams.runs import RunPair

R = TypeVar("R")
KINDS: list[ResultKind] = sorted(load_all(kinds, "KIND"), key=lambda kind: kind.rank)
_NO_EVIDENCE = NoiseEvidence()


@dataclass(frozen=True)
class Outcome:
    kinds: tuple[ResultKind, ...] = ()  # those that were compared
    differences: tuple[Difference, ...] = ()  # the earliest first
    noisy: tuple[NoisyLine, ...] = ()
    uncompared: tuple[Uncompared, ...] = ()
    spots: Mapping[Hashable, Standing] = field(default_factory=dict)  # what a third run has shown

    @property
    def unproven(self) -> list[NoisyLine]:
        """What was let pass only for how it looks."""
        return [line for line in self.noisy if not line.is_proven]

    @property
    def differs(self) -> bool:
        return bool(self.differences)

    @property
    def has_results(self) -> bool:
        """Whether more than the exit status was compared. Two stored runs may have nothing else."""
        return any(not kind.always_counts for kind in self.kinds)


def kinds_in(trace: Trace) -> list[ResultKind]:
    """Return what counts as the run's results: what the user named, or else all that it has."""
    present = [kind for kind in KINDS if kind.is_in(trace)]
    if any(kind.is_named for kind in present):
        return [kind for kind in present if kind.is_named or kind.always_counts]
    return present


def _unread(traces: Sequence[Trace], shared: Sequence[ResultKind]) -> Iterator[Uncompared]:
    """Name what could not be read, unless the user has named other results."""
    are_named = any(kind.is_named for kind in shared)
    for kind in (kind for kind in KINDS if kind.is_named or not are_named):
        for name in dict.fromkeys(name for trace in traces for name in kind.unread(trace)):
            yield Uncompared(name, "it could not be read")


def _only(kind: type[R], remarks: Sequence[Remark]) -> tuple[R, ...]:
    return tuple(each for each in remarks if isinstance(each, kind))


def compare_results(sides: Sides, only_strict: bool = False) -> Outcome:
    """Compare each kind of result that both runs have. The differences are in the order of their kinds."""
    traces = sides.runs.traces
    ours, theirs = map(kinds_in, traces)
    shared = tuple(kind for kind in ours if kind in theirs and kind.can_compare(sides))
    were_traced = all(trace.processes for trace in traces)
    wanted = (kind for kind in KINDS if (were_traced if kind.is_strict else not only_strict))
    found = [each for kind in wanted if kind in shared or kind.must_be_in_both for each in kind.compare(sides)]
    listed = tuple(kind for kind in shared if any(map(kind.is_worth_listing, traces)))
    uncompared = (*_only(Uncompared, found), *_unread(traces, shared))
    spots = merged_spots(*(learnt.spots for learnt in _only(Learnt, found)))
    return Outcome(listed, _only(Difference, found), _only(NoisyLine, found), uncompared, spots)


def moment_of(difference: Difference) -> tuple[bool, bool, float]:
    """Return a key that sorts the earliest difference first."""
    seen = difference.observation
    return difference.is_steered, difference.is_last_resort, seen.process.time_at(seen.at) if seen.process else math.inf


def outcome_of(
    first: Trace,
    second: Trace,
    noise: NoiseEvidence = _NO_EVIDENCE,
    in_any_order: bool = False,
    on_purpose: bool = False,
) -> Outcome:
    """Compare two runs that should give the same results. The options are as in `Sides`."""
    found = compare_results(Sides(RunPair(first, second), (), in_any_order, noise, on_purpose))
    return replace(found, differences=tuple(sorted(found.differences, key=moment_of)))


def resumed_outcome(whole: Trace, legs: Sequence[Trace], noise: NoiseEvidence = _NO_EVIDENCE) -> Outcome:
    """Compare the results of a resume's last leg with the end of the whole run's."""
    *earlier, resumed = legs
    if whole.stopped or resumed.stopped:  # they have no ends to line up
        return Outcome()
    found = compare_results(Sides(RunPair(whole, resumed), earlier, noise=noise))
    return replace(found, differences=tuple(sorted(found.differences, key=lambda each: each.is_last_resort)))
