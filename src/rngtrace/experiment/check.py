"""The main job: run a program twice as it is, and if that shows anything, pin causes to see what explains it.

Only the two free runs decide whether the result repeats. A pin can hide a fault: entropy that goes straight to C is
never drawn from, so a pinned run matches and shows nothing. Pinned runs only tell causes from their echoes.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from rngtrace.compare.known import Varies
from rngtrace.compare.outcome import Outcome, outcome_of
from rngtrace.diagnosis import diagnose
from rngtrace.diagnosis.diagnose import Comparison, Diagnosis
from rngtrace.experiment import pinning
from rngtrace.experiment.runner import Runner
from rngtrace.experiment.sources import HashSeed, Source, Streams, Variant, source_of
from rngtrace.format.events import Origin
from rngtrace.model.coverage import Doubt
from rngtrace.model.trace import Trace
from rngtrace.report.findings import Severity
from rngtrace.rules._rule import Cause
from rngtrace.words import plural

_MAX_PINNED_RUNS = 4


@dataclass
class Search:
    traces: list[Trace]  # the first two are free
    comparison: Comparison  # of the first and the last
    outcome: Outcome | None = None  # of the free runs
    settled: bool = False  # whether the last run gave the first one's result
    caveats: list[str] = field(default_factory=list)

    def diagnosis(self) -> Diagnosis:
        diagnosis = diagnose.conclude(self.traces, self.comparison, self.outcome)
        endings = [trace.ending for trace in self.traces[:2] if trace.ending]
        if any(ending.lines == () for ending in endings):
            diagnosis.doubts.append(Doubt("no line of the output matched --result"))
        if any(ending.files == {} for ending in endings):
            diagnosis.doubts.append(Doubt("a run wrote no file that matches --result-file"))
        diagnosis.caveats += self.caveats
        return diagnosis


def _recurs(cause: Cause, later: list[Cause]) -> bool:
    """A race may show at another of its lines next time, or at the same line as a count and not an order."""
    return any(other.code == cause.code or other.place.file_line == cause.place.file_line for other in later)


def _has_idle_entropy(trace: Trace) -> bool:
    """Entropy that seems never to be drawn from, and may have gone to C."""
    return any(stream.source is Origin.ENTROPY for stream in pinning.from_outside(trace))


class _Pinner:
    """Runs again with the first run's entropy, and with each unstable seed as it turns up."""

    def __init__(self, runner: Runner, search: Search, held: list[Source], suffix: str) -> None:
        self._runner, self._search, self._held, self._suffix = runner, search, held, suffix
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
        variant = Variant(purpose + self._suffix, [*self._held, entropy, *self._seeds.values()], self._first)
        search.traces.append(self._runner.run(variant))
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


def find_causes(runner: Runner, hash_seed: HashSeed | None = None) -> Search:
    held: list[Source] = [hash_seed] if hash_seed else []
    suffix = ", with the hash seed fixed" if hash_seed else ""
    first = runner.run(Variant(f"recording{suffix}", held))
    if not first.processes:
        return Search([first], Comparison(diagnose.causes_in_one_run(first)))
    second = runner.run(Variant(f"again, with nothing pinned{suffix}", held))
    free, outcome = diagnose.compare_free_runs(first, second)
    search = Search([first, second], free, outcome, settled=not outcome.differs)
    if any(cause.streams for cause in free.faults) or (outcome.differs and _has_idle_entropy(first)):
        _Pinner(runner, search, held, suffix).pin()
        if not search.comparison.faults:  # the pins hid it, or it did not recur; the free runs stand
            search.comparison = free
            if outcome.differs and search.settled:
                search.caveats.append(
                    "it repeated in a run with OS entropy pinned: C code may use a generator unseen, or that was chance"
                )
    return search
