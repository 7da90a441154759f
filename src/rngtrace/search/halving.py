"""Run experiments, remember what each showed, and halve a list of candidates down to one that matters.

Halving finds a candidate such that freeing all before it changes nothing, and freeing it too does. So nothing is
blamed on a hunch, and two that matter only together are still found.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from rngtrace.running.plan import Condition, Trial
from rngtrace.running.runner import Runner
from rngtrace.search import candidates
from rngtrace.search.candidates import Candidate, Samples
from rngtrace.search.experiments import Setup
from rngtrace.search.symptoms import Symptom
from rngtrace.words import listing, plural

_HELD = "with its sources held still"


class Hit(NamedTuple):
    """Freeing `candidate` gave `symptom`.

    Where a function returns a bare symptom in its place, the program differed with only harmless candidates free.
    """

    candidate: Candidate
    harmless: list[Candidate]  # what was free beside it
    symptom: Symptom


class ProgramBroke(Exception):
    """The program fails because its sources are held, so no experiment can tell anything."""


def _middle(suspects: Sequence[Candidate]) -> int:
    """Return how many of two or more hold half the suspicion."""
    sums = list(accumulate(each.weight for each in suspects))
    return min(range(1, len(suspects)), key=lambda count: abs(2 * sums[count - 1] - sums[-1]))


class Experimenter:
    def __init__(self, runner: Runner, setup: Setup) -> None:
        self._runner, self.setup = runner, setup
        self.suspects: list[Candidate] = []  # while halving, those that are left
        self.samples: Samples | None = None  # from the first experiment
        self.breakages: list[str] = []
        self._harmless_sets: list[frozenset[Candidate]] = []  # each was free for a whole run that repeated
        self._shown: dict[frozenset[Candidate], Symptom] = {}  # by what was free

    def change_setup(self, setup: Setup) -> None:
        """Go on with another, for which the answers so far don't hold."""
        self.setup, self._harmless_sets, self._shown = setup, [], {}

    def forget_symptoms(self) -> None:
        """Have each difference show again before it is blamed, since it may have come by chance."""
        self._shown.clear()

    def run(
        self, purpose: str, free: Sequence[Candidate], far_enough: Condition | None
    ) -> tuple[Symptom | None, Trial]:
        setup = self.setup
        trial = self._runner.run(setup.plan(purpose, free, setup.has_answered(setup.reference, far_enough)))
        if self.samples is None:
            self.samples = candidates.samples_of(trial.trace)
        symptom = setup.symptom(setup.reference, setup.by_its_clocks(trial))
        if symptom is None and not (trial.trace.ending and trial.trace.ending.early):
            self._harmless_sets.append(frozenset(free))
        return symptom, trial

    def broke(self, trial: Trial, doing: str, loss: str) -> bool:
        """Return whether the run failed because of the experiment, and if so note that for the report."""
        if breakage := self.setup.breakage(trial, doing, loss):
            self.breakages.append(breakage)
        return breakage is not None

    def record_reference(self, doing: str = _HELD, loss: str = "no cause could be tested") -> bool:
        """Make the run that later experiments are compared with. Return whether it ended as the program does."""
        setup = replace(self.setup, reference=self.setup.runs[0])
        trial = self._runner.run(setup.plan("holding every source still"))
        self.change_setup(replace(setup, reference=setup.by_its_clocks(trial)))
        self._runner.wait_for_the_next_second()
        return not self.broke(trial, doing, loss)

    def is_known_to_be_harmless(self, free: Iterable[Candidate]) -> bool:
        return any(map(frozenset(free).issubset, self._harmless_sets))

    def free(self, freed: list[Candidate], more: list[Candidate], far_enough: Condition | None) -> Symptom | None:
        """Return what differs with `more` free beside `freed`. No run is made if an earlier one has the answer."""
        free = frozenset((*freed, *more))
        if self.is_known_to_be_harmless(free):
            return None
        if free in self._shown:
            return self._shown[free]
        names = listing(each.name for each in more) if len(more) <= 2 else plural(len(more), "source")
        following = ", with later times following" if any(each.is_carried for each in more) else ""
        purpose = f"freeing {names}{following}" if more else "again, to see that it repeats"
        if symptom := self.run(purpose, [*freed, *more], far_enough)[0]:
            self._shown[free] = symptom
        return symptom

    def differs_anyway(self, harmless: list[Candidate], far_enough: Condition | None) -> Symptom | None:
        """Return what differs with only harmless candidates free."""
        symptom, trial = self.run("again, to see that it repeats", harmless, far_enough)
        if self.broke(trial, _HELD, "the search could not go on"):
            raise ProgramBroke
        return symptom

    def halve(self, freed: list[Candidate], suspects: list[Candidate], symptom: Symptom) -> Hit | Symptom:
        """Return the first of `suspects` that matters. Freeing them all beside `freed` gave `symptom`."""
        self.suspects = suspects
        while len(self.suspects) > 1:
            middle = _middle(self.suspects)
            first, rest = self.suspects[:middle], self.suspects[middle:]
            if shown := self.free(freed, first, symptom.far_enough):
                self.suspects, symptom = first, shown
            else:
                self.suspects, freed = rest, [*freed, *first]
        # A failure may come from what is held, and not from what is free.
        is_in_doubt = symptom.failed or not (freed or self.is_known_to_be_harmless(freed))
        anyway = self.differs_anyway(freed, symptom.far_enough) if is_in_doubt else None
        return anyway or Hit(self.suspects[0], freed, symptom)

    def first_among(
        self, freed: list[Candidate], tiers: Iterable[list[Candidate]], far_enough: Condition | None
    ) -> Hit | Symptom | None:
        for tier in filter(None, tiers):
            if symptom := self.free(freed, tier, far_enough):
                return self.halve(freed, tier, symptom)
            freed = [*freed, *tier]
        return None

    def confirmed(self, hit: Hit) -> Hit | Symptom:
        """Return the hit if both sides of it recur. With threads or workers, a run can differ or repeat by chance."""
        if not self.setup.reference.has_workers:
            return hit
        if anyway := self.differs_anyway(hit.harmless, hit.symptom.far_enough):
            return anyway
        purpose, free = f"freeing {hit.candidate.name} again", [*hit.harmless, hit.candidate]
        return hit if self.run(purpose, free, hit.symptom.far_enough)[0] else hit.symptom
