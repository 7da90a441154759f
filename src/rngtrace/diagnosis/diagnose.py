"""`audit` and `diff`: run the rules, and say how much was seen."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from rngtrace.diagnosis.rulebook import RULES, cause_of, code_of
from rngtrace.model import coverage
from rngtrace.model.coverage import Doubt
from rngtrace.model.trace import Ending, Trace
from rngtrace.report.findings import SEVERITIES, SeedRow, Severity
from rngtrace.results.outcome import Outcome, outcome_of
from rngtrace.rules._rule import Cause, SoFar
from rngtrace.streams.divergence import Divergence
from rngtrace.streams.excuses import Excused
from rngtrace.streams.folding import fold
from rngtrace.streams.runs import RunPair
from rngtrace.streams.streams import stream_divergences


@dataclass
class Comparison:
    """What a second run showed."""

    known: list[Cause]  # from each run alone
    new: list[Cause] = field(default_factory=list)  # from their differences
    divergences: list[Divergence] = field(default_factory=list)  # in order of time
    first_explained: Divergence | None = None  # where the runs first part for a known cause
    excused: list[Excused] = field(default_factory=list)

    @property
    def causes(self) -> list[Cause]:
        return merge(self.known, self.new)

    @property
    def faults(self) -> list[Cause]:
        """The errors and warnings that can make two runs differ."""
        return [cause for cause in self.causes if cause.severity is not Severity.NOTE and cause.makes_runs_differ]


@dataclass
class Diagnosis:
    """All that a report is made from."""

    traces: Sequence[Trace]
    causes: list[Cause]  # the gravest first
    doubts: list[Doubt]
    caveats: list[str]
    comparison: Comparison
    outcome: Outcome | None = None  # of two runs in which nothing was pinned
    experiments: Sequence[str] = ()  # the folders of further runs
    # For runs that differ on purpose.
    names: Sequence[str] = ("run 1", "run 2")
    all_clear: str | None = None  # what a clean verdict means
    unexplained: str | None = None  # what to say of a result that differs with no finding
    seed_rows: list[SeedRow] | None = None


def merge(*lists: Iterable[Cause]) -> list[Cause]:
    """The first list whole, then what is new in each of the others."""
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


def _with_the_second_runs(known: list[Cause], second: Trace) -> list[Cause]:
    theirs = [cause for rule in RULES.values() if rule.differs_by_run for cause in rule.in_one_run(second)]
    lacking_evidence = {cause.identity() for cause in theirs if not cause.acquittal}
    for cause in known:
        if cause.identity() in lacking_evidence:
            cause.acquittal = None
    return merge(known, theirs)


def compare(first: Trace, second: Trace, known: list[Cause], acquitted: Sequence[Cause] = ()) -> Comparison:
    """`known` are causes in `first`. `acquitted` are those among them that were free while the results agreed."""
    known = _with_the_second_runs(known, second)
    for cause in known:
        cause.echoes = 0
        if cause.acquittal and cause in acquitted:
            cause.acquit()
    runs = RunPair(first, second, known)
    folded = fold(find_divergences(runs), runs)
    comparison = Comparison(known, divergences=folded.divergences, excused=runs.excused)
    for group in folded.groups:
        comparison.new.append(cause_of(group.members, runs))
        comparison.new[-1].add_echoes(group.echoes)
    if folded.explained and (explaining := folded.explained.members[0].explained_by):
        comparison.first_explained = folded.explained.members[0]
        explaining.add_echoes(folded.explained.echoes)
    return comparison


def compare_free_runs(first: Trace, second: Trace) -> tuple[Comparison, Outcome]:
    outcome, known = outcome_of(first, second), causes_in_one_run(first)
    agreed = outcome.has_results and not (outcome.differs or first.broke_off or second.broke_off)
    comparison = compare(first, second, known, known if agreed else ())
    if any(cause.thrown_away for cause in known) and any(not c.streams for c in comparison.new):
        # Seeded streams drew otherwise, which may be what those numbers did after all.
        comparison = compare(first, second, causes_in_one_run(first))
        for cause in comparison.known:
            cause.acquittal = None
    return comparison, outcome


def _of_all_runs(of_each: list[list[Doubt]]) -> list[Doubt]:
    """Each once, and with the number of its run unless all runs have it."""
    gathered = (
        doubt if all(doubt in others for others in of_each) else doubt._replace(run=run)
        for run, doubts in enumerate(of_each, 1)
        for doubt in doubts
    )
    return list(dict.fromkeys(gathered))


def unmatched_results(endings: Sequence[Ending]) -> Iterator[Doubt]:
    if any(ending.lines == () for ending in endings):
        yield Doubt("no line of the output matched --result")
    if any(ending.files == {} for ending in endings):
        yield Doubt("a run wrote no file that matches --result-file")


def conclude(
    traces: Sequence[Trace], comparison: Comparison, outcome: Outcome | None = None, guesses: bool = True
) -> Diagnosis:
    """`comparison` is of the first and the last of `traces`."""
    causes = comparison.causes
    compared = [traces[0], traces[-1]] if len(traces) > 1 else traces
    for rule in RULES.values() if guesses else ():
        causes += list(rule.at_the_end(SoFar(compared, causes)))
    causes = [cause for cause in causes if not cause.is_superseded(causes)]
    causes.sort(key=lambda cause: SEVERITIES.index(cause.severity))
    caveats = list(map(str, _of_all_runs([list(map(Doubt, coverage.caveats(trace))) for trace in traces])))
    if comparison.first_explained:
        code = code_of(comparison.first_explained)
        caveats.append(f"one `{code}` cause was not held still, so other causes may hide behind it")
    return Diagnosis(traces, causes, _of_all_runs(list(map(coverage.doubts, traces))), caveats, comparison, outcome)


def audit(trace: Trace) -> Diagnosis:
    return conclude([trace], Comparison(causes_in_one_run(trace)))
