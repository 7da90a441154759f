"""Answer the question that a user comes with: did two runs give the same result, and if not, what differs first?"""

from __future__ import annotations

import math
from dataclasses import dataclass

from rngtrace.model.trace import Trace
from rngtrace.plugins import load_all
from rngtrace.results import kinds
from rngtrace.results.kind import Difference, NoisyLine, ResultKind, Sides
from rngtrace.streams.runs import RunPair

KINDS: list[ResultKind] = sorted(load_all(kinds, "KIND"), key=lambda kind: kind.rank)


@dataclass(frozen=True)
class Outcome:
    kinds: tuple[ResultKind, ...] = ()  # those that were compared
    differences: tuple[Difference, ...] = ()  # the earliest first
    noisy: tuple[NoisyLine, ...] = ()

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


def compare_results(sides: Sides, only_strict: bool = False) -> Outcome:
    """Compare each kind of result that both runs have. The differences are in the order of their kinds."""
    ours, theirs = map(kinds_in, sides.runs.traces)
    shared = tuple(kind for kind in ours if kind in theirs and kind.can_compare(sides))
    were_traced = all(trace.processes for trace in sides.runs.traces)
    wanted = (kind for kind in KINDS if (were_traced if kind.is_strict else not only_strict))
    found = [each for kind in wanted if kind in shared or kind.must_be_in_both for each in kind.compare(sides)]
    differences = tuple(each for each in found if isinstance(each, Difference))
    return Outcome(shared, differences, tuple(each for each in found if isinstance(each, NoisyLine)))


def moment_of(difference: Difference) -> tuple[bool, float]:
    """Return a key that sorts the earliest difference first."""
    seen = difference.observation
    return difference.is_last_resort, seen.process.time_at(seen.at) if seen.process else math.inf


def outcome_of(first: Trace, second: Trace, in_any_order: bool = False) -> Outcome:
    """Compare two runs that should give the same results."""
    found = compare_results(Sides(RunPair(first, second), in_any_order=in_any_order))
    return Outcome(found.kinds, tuple(sorted(found.differences, key=moment_of)), found.noisy)


def resumed_outcome(whole: Trace, first_leg: Trace, resumed: Trace) -> Outcome:
    """Compare the results of a resumed run with the end of the whole run's."""
    if whole.stopped or resumed.stopped:  # they have no ends to line up
        return Outcome()
    found = compare_results(Sides(RunPair(whole, resumed), first_leg))
    return Outcome(found.kinds, tuple(sorted(found.differences, key=lambda each: each.is_last_resort)), found.noisy)
