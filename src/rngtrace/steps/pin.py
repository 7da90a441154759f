"""The main job: run a program twice as it is, and if that shows anything, pin causes to see what explains it.

Only the two free runs decide whether the result repeats. A pin can hide a fault: entropy that goes straight to C is
never drawn from, so a pinned run matches and shows nothing. Pinned runs only tell causes from their echoes. What no
generator explains is left to `search`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

from rngtrace.diagnosis import diagnose
from rngtrace.diagnosis.diagnose import Comparison, Diagnosis
from rngtrace.model.coverage import Doubt
from rngtrace.model.trace import Trace
from rngtrace.report.findings import Severity
from rngtrace.results.outcome import Outcome, outcome_of
from rngtrace.rules._rule import Cause
from rngtrace.rules.result_differs import ResultDiffers
from rngtrace.running import pinning
from rngtrace.running.holds import Lookout, Source, Streams, Variant, source_of
from rngtrace.running.runner import Runner
from rngtrace.search.attribution import attribute
from rngtrace.search.experiments import Bench, OutOfRuns
from rngtrace.search.sources import Conviction, SourceSearch
from rngtrace.search.symptoms import Symptom
from rngtrace.steps.find_owners import find_owners
from rngtrace.streams.divergence import OtherCount
from rngtrace.streams.known import Varies
from rngtrace.words import listing, plural

_MAX_PINNED_RUNS = 4
_WORTH_STOPPING_S = 10.0
_FREE = Variant("again, with nothing pinned")


@dataclass
class Search:
    traces: list[Trace]  # the first two are free
    comparison: Comparison  # of the first and the last
    outcome: Outcome | None = None  # of the free runs
    settled: bool = False  # whether the last run gave the first one's result
    caveats: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    last_variant: Variant = _FREE
    sources: SourceSearch | None = None
    convicted: list[tuple[Conviction, Cause]] = field(default_factory=list)
    other_runs: list[str] = field(default_factory=list)

    def diagnosis(self) -> Diagnosis:
        diagnosis = diagnose.conclude(self.traces, self.comparison, self.outcome)
        diagnosis.doubts += diagnose.unmatched_results([trace.ending for trace in self.traces[:2] if trace.ending])
        diagnosis.caveats += self.caveats
        diagnosis.doubts += self.doubts
        diagnosis.experiments = [*self.other_runs, *(self.sources.bench.paths if self.sources else ())]
        return diagnosis


def _recurs(cause: Cause, later: list[Cause]) -> bool:
    """A race may show at another of its lines next time, or at the same line as a count and not an order."""
    return any(other.code == cause.code or other.place.file_line == cause.place.file_line for other in later)


class _Pinner:
    """Runs again with the first run's entropy, and with each unstable seed as it turns up."""

    def __init__(self, runner: Runner, search: Search) -> None:
        self._runner, self._search = runner, search
        self._first = search.traces[0]
        self._seeds: dict[Cause, Source] = {}
        # These are left free at first: if the result repeats all the same, they really were thrown away.
        self._on_trial = [
            cause for cause in search.comparison.known if cause.acquittal and cause.severity is not Severity.NOTE
        ]

    def _take_new_seeds(self) -> bool:
        new = (cause for cause in self._search.comparison.new if cause.varies is Varies.SEED)
        seeds = {cause: source for cause in new if (source := source_of(cause, self._first))}
        self._seeds |= seeds
        return bool(seeds)

    def _run(self) -> None:
        search, last = self._search, self._search.comparison
        loose = {stream for cause in self._on_trial for stream in cause.streams}
        entropy = Streams([stream for stream in pinning.from_outside(self._first) if stream not in loose])
        purpose = "with the first run's entropy" + (
            f" and {plural(len(self._seeds), 'unstable seed')}" * bool(self._seeds)
        )
        variant = Variant(purpose, [entropy, *self._seeds.values()], self._first)
        search.traces.append(self._runner.run(variant))
        search.last_variant = variant
        search.settled = not outcome_of(self._first, search.traces[-1]).differs
        # What else differed may have been an echo of what is now pinned, and gets another chance to show.
        known = [cause for cause in last.causes if cause in self._seeds or cause not in last.new]
        search.comparison = diagnose.compare(self._first, search.traces[-1], known, self._on_trial * search.settled)
        new = search.comparison.new
        new += [cause for cause in last.new if cause.may_not_recur and not _recurs(cause, new)]

    def _convict(self) -> bool:
        """If the result still differs, what was on trial may be to blame, so it is pinned too."""
        if self._search.settled or not self._on_trial:
            return False
        self._on_trial = []
        return True

    def pin(self) -> None:
        self._take_new_seeds()
        for _ in range(_MAX_PINNED_RUNS):
            if not self._runner.has_runs_left:
                self._search.caveats.append("--max-runs left no run to pin the causes, so others may hide behind them")
                return
            self._run()
            if not (self._take_new_seeds() or self._convict()):
                return


def _has_parted_for_good(first: Trace, so_far: Trace) -> bool:
    """Counts are only known at the end."""
    comparison, outcome = diagnose.compare_free_runs(first, so_far)
    return outcome.differs and not any(isinstance(found, OtherCount) for found in comparison.divergences)


def _pin_generators(runner: Runner, search: Search) -> None:
    free = search.comparison
    if any(cause.streams for cause in free.faults):
        _Pinner(runner, search).pin()
        if not search.comparison.faults:  # the pins hid it, or it did not recur; the free runs stand
            search.comparison = free


def _left_to_explain(search: Search) -> tuple[Trace, Variant] | None:
    """A run that differs from the first for a cause that experiments may find, and how it was made."""
    faults, last = search.comparison.faults, (search.traces[-1], search.last_variant)
    if search.traces[0].is_asynchronous or any(cause.varies is Varies.THREADS for cause in faults):  # none would repeat
        return None
    if all(isinstance(cause, ResultDiffers) for cause in faults) and search.settled:
        return (search.traces[1], _FREE) if search.outcome and search.outcome.differs else None
    unsettled = not (search.settled or search.comparison.first_explained)
    return last if unsettled or any(cause.takes_a_source for cause in faults) else None


def _what_is_known(sources: SourceSearch) -> str:
    suspects = listing((lead.name for lead in sources.suspects), 5)
    return f"; a cause is among {suspects}" if suspects else ", so other causes may hide"


def _search_sources(runner: Runner, search: Search, other: Trace, variant: Variant) -> None:
    first, comparison = search.traces[0], search.comparison
    wanting = [cause for cause in comparison.faults if cause.takes_a_source]
    divergences = [divergence for divergence in comparison.divergences if not divergence.explained_by]
    seen = Symptom(wanting, divergences, outcome_of(first, other))
    sources = search.sources = SourceSearch(Bench(runner, (first, other), seen), variant)
    runner.tell("looking for the source; this takes about 6 more runs, whose output is not shown. Ctrl-C stops it")
    try:
        with runner.until_interrupted():
            sources.run()
        if runner.interruption:
            search.caveats.append(f"the search was not finished{_what_is_known(sources)}")
    except OutOfRuns:
        search.caveats.append(f"--max-runs ended the search{_what_is_known(sources)}")
    search.convicted = list(zip(sources.convictions, attribute(sources.convictions, comparison), strict=True))
    search.settled = search.settled or sources.settled
    search.caveats += sources.remarks()
    for cause in wanting:
        cause.first_run_only, cause.was_searched = sources.first_run_only, sources.is_finished


def find_causes(runner: Runner) -> Search:
    first = runner.run(Variant("recording"))
    search = Search([first], Comparison(diagnose.causes_in_one_run(first)))
    if not first.processes:
        return search
    with runner.until_interrupted():
        seconds = first.ending.seconds if first.ending and not first.stopped and first.ending.files is None else 0
        lookout = Lookout(partial(_has_parted_for_good, first), seconds - _WORTH_STOPPING_S)
        second = runner.run(_FREE._replace(lookout=lookout))
        free, outcome = diagnose.compare_free_runs(first, second)
        search = Search([first, second], free, outcome, settled=not outcome.differs)
        if outcome.differs and all(isinstance(cause, ResultDiffers) for cause in free.faults):
            runner.start_again_if_warmed_up()
        _pin_generators(runner, search)
        search.other_runs = find_owners(runner, first, search.comparison)
        if left := _left_to_explain(search):
            _search_sources(runner, search, *left)
    if runner.interruption:
        search.doubts.append(Doubt("the check was interrupted"))
    return search
