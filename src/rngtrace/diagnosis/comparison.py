"""Run the rules on one run or two, and gather the causes that they find."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from rngtrace.diagnosis.rulebook import RULES, cause_of
from rngtrace.model.trace import Stream, Trace
from rngtrace.report.findings import Severity
from rngtrace.results.outcome import Outcome, outcome_of
from rngtrace.rules._rule import Cause
from rngtrace.streams.divergence import Divergence
from rngtrace.streams.excuses import Excused
from rngtrace.streams.folding import fold
from rngtrace.streams.runs import RunPair
from rngtrace.streams.streams import stream_divergences


@dataclass(frozen=True)
class Comparison:
    """The causes that a run shows, by itself and against another."""

    known: Sequence[Cause] = ()  # from each run alone
    new: Sequence[Cause] = ()  # from their differences
    divergences: Sequence[Divergence] = ()  # in order of time
    first_explained: Divergence | None = None  # where the runs first part for a known cause
    excused: Sequence[Excused] = ()

    @property
    def causes(self) -> list[Cause]:
        return merge(self.known, self.new)

    @property
    def faults(self) -> list[Cause]:
        """The errors and warnings that can make two runs differ."""
        return [cause for cause in self.causes if cause.severity is not Severity.NOTE and cause.makes_runs_differ]

    @property
    def unexplained(self) -> list[Divergence]:
        return [divergence for divergence in self.divergences if not divergence.explained_by]

    def with_each(self, revise: Callable[[Cause], Cause | None]) -> Comparison:
        """Return it with what `revise` makes of each cause. None drops a cause."""
        known, new = (list(filter(None, map(revise, causes))) for causes in (self.known, self.new))
        return replace(self, known=known, new=new)


def merge(*lists: Iterable[Cause]) -> list[Cause]:
    """Return the first list whole, then what is new in each of the others."""
    merged: list[Cause] = []
    for causes in lists:
        seen = {cause.identity() for cause in merged}
        merged += [cause for cause in causes if cause.identity() not in seen]
    return merged


def causes_in_one_run(trace: Trace) -> list[Cause]:
    causes = [cause for rule in RULES.values() for cause in rule.in_one_run(trace)]
    return sorted(causes, key=lambda cause: (RULES[cause.code].rank, cause.rank))


def find_divergences(runs: RunPair) -> list[Divergence]:
    if not all(trace.processes for trace in runs.traces):
        return []
    return [*stream_divergences(runs), *(found for rule in RULES.values() for found in rule.in_two_runs(runs))]


def _known_from_both(known: Sequence[Cause], second: Trace, harmless: Collection[Stream]) -> list[Cause]:
    """Add what the second run shows by itself. Numbers count as thrown away only if they look so in both runs."""
    theirs = [cause for rule in RULES.values() if rule.differs_by_run for cause in rule.in_one_run(second)]
    used_there = {cause.identity() for cause in theirs if not cause.looks_thrown_away}

    def revised(cause: Cause) -> Cause:
        if cause.identity() in used_there:
            return cause.revised(echoes=0, looks_thrown_away=None)
        if cause.looks_thrown_away and cause.streams[0] in harmless:
            return cause.revised(echoes=0, thrown_away=True, severity=Severity.NOTE)
        return cause.revised(echoes=0)

    return merge(map(revised, known), theirs)


def causes_in_two_runs(
    first: Trace, second: Trace, known: Sequence[Cause], harmless: Collection[Stream] = ()
) -> Comparison:
    """Compare two runs. `known` are the causes so far, and `harmless` the streams that were free while the results agreed."""
    known = _known_from_both(known, second, harmless)
    runs = RunPair(first, second, known)
    folded = fold(find_divergences(runs), runs)
    new = [cause_of(group.members, runs).revised(echoes=group.echoes) for group in folded.groups]
    if not folded.explained:
        return Comparison(known, new, folded.divergences, None, runs.excused)
    explained, echoes = folded.explained.members[0], folded.explained.echoes
    known = [cause.revised(echoes=echoes) if cause is explained.explained_by else cause for cause in known]
    return Comparison(known, new, folded.divergences, explained, runs.excused)


def compare_free_runs(first: Trace, second: Trace, outcome: Outcome | None = None) -> tuple[Comparison, Outcome]:
    """Compare the streams of two runs in which nothing was pinned, and their results unless that has been done."""
    outcome, known = outcome or outcome_of(first, second), causes_in_one_run(first)
    agreed = outcome.has_results and not (outcome.differs or first.broke_off or second.broke_off)
    comparison = causes_in_two_runs(first, second, known, set(first.streams) if agreed else ())
    if any(cause.thrown_away for cause in comparison.known) and any(not cause.streams for cause in comparison.new):
        # Seeded streams drew otherwise, which may be what those numbers did after all.
        comparison = causes_in_two_runs(first, second, known).with_each(lambda c: c.revised(looks_thrown_away=None))
    return comparison, outcome
