"""`check --prove`: show that the causes found are all the causes, and which of them change the result.

If the result repeats with every cause held still, there is no other cause. A cause changes the result if that no
longer repeats once it alone is set free; a group that changes nothing when freed together is not split further.
"""

from __future__ import annotations

import os
from dataclasses import dataclass

from rngtrace.compare.known import Varies
from rngtrace.diagnosis.diagnose import Diagnosis, merge
from rngtrace.experiment import pinning
from rngtrace.experiment.check import Search, find_causes
from rngtrace.experiment.runner import Runner
from rngtrace.experiment.sources import HashSeed, Source, Streams, Variant, source_of
from rngtrace.model.coverage import Doubt, Ground
from rngtrace.model.results import results_of
from rngtrace.model.trace import Trace
from rngtrace.report.findings import Proof, Severity
from rngtrace.rules._rule import Cause
from rngtrace.rules.result_differs import HashSeedMatters
from rngtrace.words import listing, plural

MAX_RUNS = 40
_ROUNDS = 3
_ONE_BY_ONE = 4


@dataclass(eq=False)
class _Candidate:
    """A source, and the causes that it is behind."""

    name: str
    source: Source
    causes: list[Cause]


def _name(cause: Cause) -> str:
    frame = cause.place.frame
    return f"{cause.code} at {os.path.basename(frame.file)}:{frame.line}" if frame else cause.code


def _to_explain(search: Search) -> list[Cause]:
    return [c for c in search.comparison.causes if c.severity is not Severity.NOTE and c.makes_runs_differ]


def _unpinnable(search: Search) -> list[Cause]:
    return [cause for cause in _to_explain(search) if not source_of(cause, search.traces[0])]


def _agree(first: Trace, second: Trace) -> bool:
    return results_of(first).match(results_of(second))


def _settled(search: Search) -> bool:
    return _agree(search.traces[0], search.traces[-1])


def _gone_with_the_hash_seed(free: Search, fixed: Search) -> list[Cause]:
    """A timer or a race can fail to show by chance; that is not the hash seed's doing."""
    remaining = {cause.identity() for cause in fixed.comparison.causes}
    gone = (cause for cause in _to_explain(free) if cause.identity() not in remaining)
    return [cause for cause in gone if cause.varies not in (Varies.CLOCK, Varies.THREADS)]


class _Prover:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._search = find_causes(runner, _ROUNDS)
        self._candidates: list[_Candidate] = []
        self._rows: list[tuple[str, str]] = []

    def _try_hash_seed(self) -> list[Cause]:
        """The first run's hash seed is unknown, so trying it as a cause means starting again with one fixed."""
        free = self._search
        if (_settled(free) and not _unpinnable(free)) or free.traces[0].header.hash_seed:
            return []
        hash_seed = HashSeed()
        fixed = find_causes(self._runner, _ROUNDS, hash_seed)
        causes = _gone_with_the_hash_seed(free, fixed)
        if not causes and not (_settled(free) or _unpinnable(free)):  # only the result showed it
            causes = [HashSeedMatters()]
        if not (causes and _settled(fixed)):
            return []
        self._search = fixed
        self._candidates.append(_Candidate("the hash seed", hash_seed, causes))
        return causes

    def _differs_without(self, freed: list[_Candidate]) -> bool:
        first = self._search.traces[0]
        kept = [candidate for candidate in self._candidates if candidate not in freed]
        loose = {stream for each in freed if isinstance(each.source, Streams) for stream in each.source.streams}
        background = Streams([stream for stream in pinning.from_outside(first) if stream not in loose])
        if not kept:
            label = "nothing"
        elif len(kept) == 1:
            label = f"{kept[0].name} only"
        else:
            label = f"all but {listing(candidate.name for candidate in freed)}"
        variant = Variant(f"pinning {label}", [background, *(candidate.source for candidate in kept)], first)
        differs = not _agree(first, self._runner.run(variant))
        self._rows.append((label, "differs" if differs else "identical"))
        return differs

    def _test(self, group: list[_Candidate]) -> None:
        """Free a group of causes. If the result changes, find out which of them did it."""
        if self._runner.runs >= MAX_RUNS:
            return
        differs = self._differs_without(group)
        if len(group) == 1 or not differs:
            for cause in (cause for candidate in group for cause in candidate.causes):
                cause.changes_result = differs
            return
        half = len(group) // 2
        for part in [[each] for each in group] if len(group) <= _ONE_BY_ONE else [group[:half], group[half:]]:
            self._test(part)

    def _proof(self, diagnosis: Diagnosis, settled: bool) -> Proof:
        count, compared = len(self._candidates), results_of(self._search.traces[0]).basis.value
        unexplained = list(map(_name, _unpinnable(self._search)))
        if not settled and not unexplained:
            unexplained.append("something that the trace does not show")
        # A crash that the pins bring back is a result like any other.
        unexplained += [str(doubt) for doubt in diagnosis.doubts if doubt.ground is not Ground.EXIT_STATUS]
        everything = self._candidates[0].name if count == 1 else {0: "nothing", 2: "both"}.get(count, f"all {count}")
        rows = [*self._rows, (everything, "identical" if settled else "differs")]
        return Proof(not unexplained, self._runner.runs, rows, unexplained, compared, count)

    def prove(self) -> tuple[Diagnosis, Proof]:
        if not self._search.traces[0].processes:
            return self._search.diagnosis(), Proof(False, self._runner.runs, [], ["nothing was traced"], "nothing")
        by_hash_seed = self._try_hash_seed()
        search = self._search
        for cause in search.comparison.causes:
            if source := source_of(cause, search.traces[0]):
                self._candidates.append(_Candidate(_name(cause), source, [cause]))
        count, settled = len(self._candidates), _settled(search)
        if settled and count:
            more = min(2 * count - 1, MAX_RUNS - self._runner.runs)
            self._runner.tell(f"freeing {plural(count, 'cause')} in turn takes at most {plural(more, 'more run')}")
            self._test(self._candidates)
        diagnosis = search.diagnosis()
        diagnosis.causes = merge(by_hash_seed, diagnosis.causes)
        proof = self._proof(diagnosis, settled)
        if not settled:
            diagnosis.doubts.append(Doubt(f"{proof.compared} still differed with every cause pinned"))
        return diagnosis, proof


def prove(runner: Runner) -> tuple[Diagnosis, Proof]:
    runner.tell(f"proving takes at most {MAX_RUNS} runs, and usually 3 plus one for each cause")
    return _Prover(runner).prove()
