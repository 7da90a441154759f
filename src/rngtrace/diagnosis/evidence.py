"""All that is known about a program, as one frozen value. The verdict and the report are made from nothing else."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

from rngtrace.diagnosis.comparison import Comparison
from rngtrace.diagnosis.rulebook import RULES, code_of
from rngtrace.model import coverage
from rngtrace.model.coverage import Doubt
from rngtrace.model.trace import Trace
from rngtrace.report.findings import KeptFiles, Patch, Proof, SeedRow, Size
from rngtrace.report.printable import Report
from rngtrace.results.kind import Uncompared
from rngtrace.results.outcome import Outcome
from rngtrace.rules._rule import Cause, SoFar
from rngtrace.words import listing

E = TypeVar("E", bound="Evidence")


class Question(NamedTuple):
    """What a command asks. The default is whether a program repeats."""

    names: Sequence[str] = ("run 1", "run 2")  # of the two runs whose results are compared
    on_purpose: bool = False  # the runs are meant to differ, as by their seed
    all_clear: str | None = None  # what a clean verdict means
    unexplained: str | None = None  # what to say of a result that differs with no finding
    steps_line_up: bool = True  # the two runs both start at the first step
    excuses: Callable[[Doubt], bool] = lambda doubt: False  # doubts that don't bear on this question


class Closeness(NamedTuple):
    """How two runs stand that need only agree up to rounding."""

    beyond: str | None = None  # where they first differ by more
    values: Sequence[str] | None = None  # there
    is_exact: bool = False  # no number differs at all
    is_complete: bool = True  # all that differs could be judged


class Mending(NamedTuple):
    """What has come of the search for a patch."""

    unmended: Mapping[Cause, str]  # each with the reason
    patch: Patch | None = None
    after: Report | None = None  # on the patched program


def _of_all_runs(of_each: list[list[Doubt]]) -> list[Doubt]:
    """Return each doubt once, with the number of its run unless all runs have it."""
    gathered = (
        doubt if all(doubt in others for others in of_each) else doubt._replace(run=run)
        for run, doubts in enumerate(of_each, 1)
        for doubt in doubts
    )
    return list(dict.fromkeys(gathered))


def _worded(uncompared: Iterable[Uncompared]) -> list[str]:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for each in uncompared:
        by_reason[each.reason].append(each.name)
    return [f"not compared, since {reason}: {listing(names)}" for reason, names in by_reason.items()]


@dataclass(frozen=True)
class Evidence:
    traces: Sequence[Trace] = ()  # the runs that are judged
    comparison: Comparison = field(default_factory=Comparison)  # of the first and the last of them
    outcome: Outcome = field(default_factory=Outcome)  # of two runs in which nothing was pinned
    question: Question = field(default_factory=Question)
    doubts: Sequence[Doubt] = ()  # beyond those that the traces give rise to
    caveats: Sequence[str] = ()  # likewise
    was_abandoned: bool = False  # the first run could not be finished, so what it lacks is no news
    run_folders: Sequence[str] = ()  # of all the runs that were made
    written: Sequence[KeptFiles] = ()
    seed_rows: list[SeedRow] | None = None
    proof: Proof | None = None
    closeness: Closeness | None = None
    mending: Mending = field(default_factory=lambda: Mending({}))
    size: Size | None = None  # if a step has measured it better than the first two runs show it

    def with_doubts(self: E, *texts: str) -> E:
        """Return it with further reasons why it can't be clean."""
        return replace(self, doubts=[*self.doubts, *map(Doubt, texts)])

    def with_caveats(self: E, *texts: str) -> E:
        """Return it with further remarks on what the verdict leaves out."""
        return replace(self, caveats=[*self.caveats, *texts])

    @cached_property
    def causes(self) -> list[Cause]:
        """Every cause that is worth a finding, the gravest first."""
        causes = self.comparison.causes
        compared = [self.traces[0], *self.traces[1:][-1:]]
        for rule in () if self.question.on_purpose else RULES.values():
            causes += list(rule.at_the_end(SoFar(compared, causes)))
        return sorted((cause for cause in causes if not cause.is_superseded(causes)), key=lambda c: c.severity.rank)

    def _unmatched_results(self) -> Iterator[Doubt]:
        endings = [trace.ending for trace in (self.traces[0], self.traces[-1]) if trace.ending]
        if any(ending.lines == () for ending in endings):
            yield Doubt("no line of the output matched --result")
        if any(ending.files == {} for ending in endings):
            yield Doubt("a run wrote no file that matches --result-file")
        yield from map(Doubt, _worded(each for each in self.outcome.uncompared if each.is_a_doubt))
        if self.outcome.unproven and not self.outcome.differs:
            where = self.outcome.unproven[0].pair[0].name
            yield Doubt(f"{where} differs, and no further run could show that this is the noise that it looks like")

    @cached_property
    def all_doubts(self) -> list[Doubt]:
        """Every reason why the lack of a finding would prove nothing."""
        unseen = [] if self.was_abandoned else _of_all_runs(list(map(coverage.doubts, self.traces)))
        unmatched = self._unmatched_results() if len(self.traces) > 1 else ()
        return [doubt for doubt in (*unseen, *unmatched, *self.doubts) if not self.question.excuses(doubt)]

    @property
    def all_caveats(self) -> list[str]:
        of_each = [] if self.was_abandoned else [list(map(Doubt, coverage.caveats(trace))) for trace in self.traces]
        caveats = list(map(str, _of_all_runs(of_each)))
        if explained := self.comparison.first_explained:
            caveats.append(f"one `{code_of(explained)}` cause was not held still, so other causes may hide behind it")
        return [*caveats, *_worded(each for each in self.outcome.uncompared if not each.is_a_doubt), *self.caveats]
