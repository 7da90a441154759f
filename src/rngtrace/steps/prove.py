"""`check --prove`: show that the causes found are all the causes, and which of them change the result.

If the result repeats with every cause held still, there is no other cause. A cause changes the result if that no
longer repeats once it alone is set free; a group that changes nothing when freed together is not split further.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rngtrace.format.events import SourceKind
from rngtrace.model.coverage import Ground
from rngtrace.model.trace import Trace
from rngtrace.report.findings import Proof
from rngtrace.report.text import file_line
from rngtrace.results.kinds import status
from rngtrace.results.outcome import outcome_of
from rngtrace.rules._rule import Cause
from rngtrace.running import holds
from rngtrace.running.plan import Plan
from rngtrace.running.runner import Runner
from rngtrace.search.candidates import Candidate
from rngtrace.steps._step import Progress, Step
from rngtrace.words import listing, plural

_ONE_BY_ONE = 4


class _HeldCause(NamedTuple):
    """A cause that can be held still, and what to set free to see it."""

    cause: Cause
    name: str
    candidates: Sequence[Candidate]  # none for one that only a switch holds


def _name(cause: Cause) -> str:
    frame = cause.place.frame
    return f"{cause.code} at {file_line(*frame.file_line)}" if frame else cause.code


def _held_causes(progress: Progress) -> Iterator[_HeldCause]:
    held_sources = progress.search.found if progress.search and progress.search.settled else ()
    for cause in progress.comparison.causes:
        found = [each for each in held_sources if each.source in cause.sources]
        streams = [] if cause.thrown_away else cause.streams_to_pin(progress.traces[0])
        if candidates := [each.candidate for each in found if each.candidate]:
            yield _HeldCause(cause, listing(each.name for each in candidates), candidates)
        elif streams:
            yield _HeldCause(cause, _name(cause), [Candidate(SourceKind.ENTROPY, streams=tuple(streams))])
        elif found:
            yield _HeldCause(cause, _name(cause), [])


class _Prover:
    def __init__(self, runner: Runner, progress: Progress) -> None:
        self._runner, self._progress, self.held = runner, progress, list(_held_causes(progress))
        self.rows: list[tuple[str, str]] = []
        self.changes_result: dict[Cause, bool] = {}

    def _differs_with(self, free: list[Candidate], purpose: str) -> bool:
        first, search = self._progress.traces[0], self._progress.search
        if search and search.settled:
            # The search passes over what the clock steers, and here that is the very question.
            setup = replace(search.setup, noise=search.setup.noise._replace(spots=self._progress.noise.spots))

            def differs(trace: Trace) -> bool:
                return setup.outcome(setup.reference, trace).differs

            return differs(
                setup.by_its_clocks(self._runner.run(setup.plan(purpose, [*search.harmless, *free], differs)))
            )
        seeds = (stream for held in self.held for each in held.candidates for stream in each.streams)
        hold = holds.entropy(first, seeds, but=(stream for each in free for stream in each.streams))
        return outcome_of(
            first, self._runner.run(Plan(purpose, self._progress.hold | hold, first)).trace, self._progress.noise
        ).differs

    def _differs_without(self, freed: list[_HeldCause]) -> bool:
        kept = [held for held in self.held if held not in freed]
        label = f"{kept[0].name} only" if len(kept) == 1 else f"all but {listing(held.name for held in freed)}"
        free = [each for held in freed for each in held.candidates]
        # For a switch, the search has shown that already.
        differs = not all(held.candidates for held in freed) or self._differs_with(free, f"pinning {label}")
        self.rows.append((label, "differs" if differs else "identical"))
        return differs

    def test(self, group: list[_HeldCause]) -> None:
        """Free a group of causes. If the result changes, find out which of them did it."""
        differs = self._progress.outcome.differs if group is self.held else self._differs_without(group)
        if len(group) == 1 or not differs:
            self.changes_result.update((held.cause, differs) for held in group)
            return
        half = len(group) // 2
        for part in [[each] for each in group] if len(group) <= _ONE_BY_ONE else [group[:half], group[half:]]:
            self.test(part)


def _unexplained(progress: Progress, held: Sequence[_HeldCause]) -> list[str]:
    explained = [each.cause for each in held]
    names = [_name(cause) for cause in progress.comparison.faults if cause not in explained]
    if not names and (not progress.settled or (progress.outcome.differs and not held)):
        names.append("something that the trace does not show")
    # A crash that the pins bring back is a result like any other.
    return names + [str(doubt) for doubt in progress.all_doubts if doubt.ground is not Ground.EXIT_STATUS]


def prove(runner: Runner, progress: Progress) -> Progress:
    if not progress.traces[0].processes:
        return replace(progress, proof=Proof(False, runner.runs, [], ["nothing was traced"], "nothing"))
    prover, differed, settled = _Prover(runner, progress), progress.outcome.differs, progress.settled
    count, unexplained = len(prover.held), _unexplained(progress.with_doubts(*runner.doubts), prover.held)
    if settled and count:
        if differed and (more := min(2 * count - 2, runner.max_runs - runner.runs)):
            runner.tell(f"freeing {plural(count, 'cause')} in turn takes at most {plural(more, 'more run')}")
        with runner.until_stopped():
            prover.test(prover.held)
    rows = [("nothing", "differs" if differed else "identical"), *prover.rows]
    if count:
        everything = prover.held[0].name if count == 1 else "both" if count == 2 else f"all {count}"
        rows.append((everything, "identical" if settled else "differs"))
    compared = (
        listing((kind.title for kind in progress.outcome.kinds if kind is not status.KIND), 9) or status.KIND.title
    )
    proof = Proof(not unexplained, runner.runs, rows, unexplained, compared, count, differed or not settled)
    if progress.was_repeated and not settled:
        progress = progress.with_doubts(f"{compared} still differed with every cause pinned")
    comparison = progress.comparison.with_each(lambda c: c.revised(changes_result=prover.changes_result.get(c)))
    return replace(progress, comparison=comparison, proof=proof)


STEP = Step(prove, is_required=True)
