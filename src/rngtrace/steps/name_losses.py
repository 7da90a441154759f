"""Name what a resume has lost, from the snapshots that the legs and the whole run's repetition have taken."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rngtrace.diagnosis.comparison import Comparison
from rngtrace.rules._lost import causes_for
from rngtrace.rules._rule import Cause
from rngtrace.rules.result_differs import FirstLegDiffers, SameDrawsOtherResult
from rngtrace.rules.state_not_restored import StateNotRestored
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import were_all_held
from rngtrace.steps._step import Progress, Step
from rngtrace.training.losses import Losses, losses_of
from rngtrace.training.moments import matches
from rngtrace.words import at_resume


def _losses(progress: Progress, number: int, streams: Sequence[StateNotRestored]) -> list[Losses]:
    assert progress.repetition
    whole, *legs = progress.traces
    misplaced = [each for cause in streams for each in cause.misplaced]
    weights_differ = any(each.kind.is_strict and not each.kind.is_named for each in progress.outcome.differences)
    of_each = matches(whole, progress.repetition, legs, number).values()
    return list(filter(None, (losses_of(each, whole, misplaced, weights_differ) for each in of_each)))


def name_losses(runner: Runner, progress: Progress) -> Progress:
    """Go through the resumes in turn, up to the first that has lost something. All after it may be its echo."""
    whole, *legs = progress.traces
    causes: list[Cause] = list(progress.causes)
    for number in range(1, len(legs)):
        streams = [cause for cause in causes if isinstance(cause, StateNotRestored) and cause.leg == number]
        losses = _losses(progress, number, streams)
        is_sure = any(each.is_sure for each in losses) or number == len(legs) - 1
        if streams or (losses and is_sure):
            real = [c for c in streams if not all(any(each.account_for(m) for each in losses) for m in c.misplaced)]
            named = causes_for(losses, whole, at_resume(number, len(legs) - 1))
            others = [cause for cause in causes if not isinstance(cause, StateNotRestored | SameDrawsOtherResult)]
            return replace(progress, comparison=Comparison([*others, *named, *real]))
    return progress


def _is_wanted(progress: Progress) -> bool:
    is_explained = any(isinstance(cause, FirstLegDiffers) for cause in progress.causes)
    unseeded = [cause for cause in progress.causes if cause.streams]
    return bool(progress.outcome.differs and progress.repetition and were_all_held(unseeded) and not is_explained)


STEP = Step(name_losses, _is_wanted, is_required=True)
