"""`check --prove`: show that the causes found are all the causes, and which of them change the result.

If the result repeats with every cause held still, there is no other cause. A cause changes the result if that no
longer repeats once it alone is set free; a group that changes nothing when freed together is not split further.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from rngtrace.diagnosis.diagnose import Diagnosis
from rngtrace.format.events import SourceKind
from rngtrace.model.coverage import Doubt, Ground
from rngtrace.model.results import Part
from rngtrace.report.findings import Proof
from rngtrace.report.text import file_line
from rngtrace.results.outcome import outcome_of
from rngtrace.rules._rule import Cause
from rngtrace.running import pinning
from rngtrace.running.holds import Streams, Variant, source_of
from rngtrace.running.runner import Runner
from rngtrace.search.candidates import Lead
from rngtrace.steps.pin import find_causes
from rngtrace.words import listing, plural

_ONE_BY_ONE = 4


@dataclass(eq=False)
class _Candidate:
    """A cause, and what to set free to see it."""

    name: str
    leads: list[Lead]  # none for one that only a switch holds
    cause: Cause


def _name(cause: Cause) -> str:
    frame = cause.place.frame
    return f"{cause.code} at {file_line(*frame.file_line)}" if frame else cause.code


class _Prover:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._search = find_causes(runner)
        self._candidates = list(self._pinnable())
        self._rows: list[tuple[str, str]] = []
        self._outcome = self._search.outcome

    def _pinnable(self) -> Iterator[_Candidate]:
        search = self._search
        sources_hold = search.sources is not None and search.sources.settled
        for cause in search.comparison.causes:
            convictions = [conviction for conviction, blamed in search.convicted if blamed is cause and sources_hold]
            leads = [conviction.lead for conviction in convictions if conviction.lead]
            streams = None if cause.thrown_away else source_of(cause, search.traces[0])
            if leads:
                yield _Candidate(listing(lead.name for lead in leads), leads, cause)
            elif streams:
                yield _Candidate(_name(cause), [Lead(SourceKind.ENTROPY, streams=tuple(streams.streams))], cause)
            elif convictions:
                yield _Candidate(_name(cause), [], cause)

    @property
    def _differed(self) -> bool:
        return self._outcome is not None and self._outcome.differs

    def _differs_with(self, freed: list[Lead], purpose: str) -> bool:
        first, sources = self._search.traces[0], self._search.sources
        if sources and sources.settled:
            return sources.bench.result_differs(purpose, [*sources.innocent, *freed])
        loose = {stream for lead in freed for stream in lead.streams}
        named = (stream for candidate in self._candidates for lead in candidate.leads for stream in lead.streams)
        held = Streams([stream for stream in (*pinning.from_outside(first), *named) if stream not in loose])
        return outcome_of(first, self._runner.run(Variant(purpose, [held], first))).differs

    def _differs_without(self, freed: list[_Candidate]) -> bool:
        kept = [candidate for candidate in self._candidates if candidate not in freed]
        if len(kept) == 1:
            label = f"{kept[0].name} only"
        else:
            label = f"all but {listing(candidate.name for candidate in freed)}"
        leads = [lead for candidate in freed for lead in candidate.leads]
        # For a switch, the search has shown that already.
        differs = not all(each.leads for each in freed) or self._differs_with(leads, f"pinning {label}")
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
            for candidate in group:
                candidate.cause.changes_result = differs
            return
        half = len(group) // 2
        for part in [[each] for each in group] if len(group) <= _ONE_BY_ONE else [group[:half], group[half:]]:
            self._test(part)

    def _compared(self) -> str:
        parts = self._outcome.parts if self._outcome else []
        return listing((part.value for part in parts if part is not Part.STATUS), 9) or Part.STATUS.value

    def _proof(self, diagnosis: Diagnosis, settled: bool) -> Proof:
        count, compared = len(self._candidates), self._compared()
        pinnable = [candidate.cause for candidate in self._candidates]
        unexplained = [_name(cause) for cause in self._search.comparison.faults if cause not in pinnable]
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
        search = self._search
        count, settled = len(self._candidates), search.settled
        if settled and count:
            if self._differed and (more := min(2 * count - 2, self._runner.max_runs - self._runner.runs)):
                self._runner.tell(f"freeing {plural(count, 'cause')} in turn takes at most {plural(more, 'more run')}")
            with self._runner.until_interrupted():
                self._test(self._candidates)
        diagnosis = search.diagnosis()
        proof = self._proof(diagnosis, settled)
        if not settled and self._outcome:
            diagnosis.doubts.append(Doubt(f"{proof.compared} still differed with every cause pinned"))
        return diagnosis, proof


def prove(runner: Runner) -> tuple[Diagnosis, Proof]:
    runner.tell(f"proving takes at most {runner.max_runs} runs, and usually one more than a check for each cause")
    return _Prover(runner).prove()
