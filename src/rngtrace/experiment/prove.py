"""`check --prove`: show that the causes found are all the causes, and which of them change the result.

If the result repeats with every cause held still, there is no other cause. A cause changes the result if that no
longer repeats once it alone is set free; a group that changes nothing when freed together is not split further.
"""

from __future__ import annotations

import os
from dataclasses import dataclass

from rngtrace.compare.known import Varies
from rngtrace.compare.outcome import outcome_of
from rngtrace.diagnosis.diagnose import Diagnosis, merge
from rngtrace.experiment import pinning
from rngtrace.experiment.check import Search, find_causes
from rngtrace.experiment.runner import Runner
from rngtrace.experiment.sources import HashSeed, Source, Streams, Variant, source_of
from rngtrace.model.coverage import Doubt, Ground
from rngtrace.model.results import Part
from rngtrace.report.findings import Proof
from rngtrace.rules._rule import Cause
from rngtrace.rules.result_differs import HashSeedMatters, ResultDiffers
from rngtrace.words import listing, plural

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


def _unpinnable(search: Search) -> list[Cause]:
    return [cause for cause in search.comparison.faults if not source_of(cause, search.traces[0])]


def _gone_with_the_hash_seed(free: Search, fixed: Search) -> list[Cause]:
    """A timer or a race can fail to show by chance; that is not the hash seed's doing."""
    remaining = {cause.identity() for cause in fixed.comparison.causes}
    gone = (cause for cause in free.comparison.faults if cause.identity() not in remaining)
    return [cause for cause in gone if cause.varies not in (Varies.CLOCK, Varies.THREADS)]


class _Prover:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._search = find_causes(runner)
        self._candidates: list[_Candidate] = []
        self._rows: list[tuple[str, str]] = []
        self._outcome = self._search.outcome  # with the hash seed free too

    @property
    def _differed(self) -> bool:
        return self._outcome is not None and self._outcome.differs

    def _try_hash_seed(self) -> list[Cause]:
        """The first run's hash seed is unknown, so trying it as a cause means starting again with one fixed."""
        free = self._search
        if (free.settled and not _unpinnable(free)) or free.traces[0].header.hash_seed:
            return []
        if self._runner.runs + 2 > self._runner.max_runs:
            return []
        hash_seed = HashSeed()
        fixed = find_causes(self._runner, hash_seed)
        causes = _gone_with_the_hash_seed(free, fixed)
        if not causes and not (free.settled or _unpinnable(free)):  # only the result showed it
            causes = [HashSeedMatters()]
        if not (causes and fixed.settled):
            for cause in free.comparison.causes:
                if isinstance(cause, ResultDiffers):
                    cause.hash_seed_was_tried = not fixed.settled
            return []
        self._search = fixed
        self._candidates.append(_Candidate("the hash seed", hash_seed, causes))
        return causes

    def _differs_without(self, freed: list[_Candidate]) -> bool:
        first = self._search.traces[0]
        kept = [candidate for candidate in self._candidates if candidate not in freed]
        loose = {stream for each in freed if isinstance(each.source, Streams) for stream in each.source.streams}
        background = Streams([stream for stream in pinning.from_outside(first) if stream not in loose])
        if len(kept) == 1:
            label = f"{kept[0].name} only"
        else:
            label = f"all but {listing(candidate.name for candidate in freed)}"
        variant = Variant(f"pinning {label}", [background, *(candidate.source for candidate in kept)], first)
        differs = outcome_of(first, self._runner.run(variant)).differs
        self._rows.append((label, "differs" if differs else "identical"))
        return differs

    def _test(self, group: list[_Candidate]) -> None:
        """Free a group of causes. If the result changes, find out which of them did it."""
        if len(group) == len(self._candidates):  # the free runs have shown that
            differs = self._differed
        elif self._runner.has_runs_left:
            differs = self._differs_without(group)
        else:
            return
        if len(group) == 1 or not differs:
            for cause in (cause for candidate in group for cause in candidate.causes):
                cause.changes_result = differs
            return
        half = len(group) // 2
        for part in [[each] for each in group] if len(group) <= _ONE_BY_ONE else [group[:half], group[half:]]:
            self._test(part)

    def _compared(self) -> str:
        parts = self._outcome.parts if self._outcome else []
        return listing((part.value for part in parts if part is not Part.STATUS), 9) or Part.STATUS.value

    def _proof(self, diagnosis: Diagnosis, settled: bool) -> Proof:
        count, compared = len(self._candidates), self._compared()
        unexplained = list(map(_name, _unpinnable(self._search)))
        if not unexplained and (not settled or (self._differed and not count)):
            unexplained.append("something that the trace does not show")
        # A crash that the pins bring back is a result like any other.
        unexplained += [str(doubt) for doubt in diagnosis.doubts if doubt.ground is not Ground.EXIT_STATUS]
        rows = [("nothing", "differs" if self._differed else "identical"), *self._rows]
        if count:
            everything = self._candidates[0].name if count == 1 else "both" if count == 2 else f"all {count}"
            rows.append((everything, "identical" if settled else "differs"))
        return Proof(
            not unexplained, self._runner.runs, rows, unexplained, compared, count, self._differed or not settled
        )

    def prove(self) -> tuple[Diagnosis, Proof]:
        if not self._search.traces[0].processes:
            return self._search.diagnosis(), Proof(False, self._runner.runs, [], ["nothing was traced"], "nothing")
        by_hash_seed = self._try_hash_seed()
        search = self._search
        for cause in search.comparison.causes:
            if not cause.thrown_away and (source := source_of(cause, search.traces[0])):
                self._candidates.append(_Candidate(_name(cause), source, [cause]))
        count, settled = len(self._candidates), search.settled
        if settled and count:
            if self._differed and (more := min(2 * count - 2, self._runner.max_runs - self._runner.runs)):
                self._runner.tell(f"freeing {plural(count, 'cause')} in turn takes at most {plural(more, 'more run')}")
            self._test(self._candidates)
        diagnosis = search.diagnosis()
        diagnosis.causes, diagnosis.outcome = merge(by_hash_seed, diagnosis.causes), self._outcome
        proof = self._proof(diagnosis, settled)
        if not settled:
            diagnosis.doubts.append(Doubt(f"{proof.compared} still differed with every cause pinned"))
        return diagnosis, proof


def prove(runner: Runner) -> tuple[Diagnosis, Proof]:
    runner.tell(f"proving takes at most {runner.max_runs} runs, and usually 3 plus one for each cause")
    return _Prover(runner).prove()
