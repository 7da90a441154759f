"""Name what a resume has lost, from the snapshots that the legs and the whole run's repetition have taken."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from rngtrace.diagnosis.comparison import Comparison
from rngtrace.results.kinds import watched
from rngtrace.results.outcome import Outcome
from rngtrace.rules._lost import causes_for
from rngtrace.rules.result_differs import FirstLegDiffers, SameDrawsOtherResult
from rngtrace.rules.state_not_restored import StateNotRestored
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import were_all_held
from rngtrace.steps._step import Progress, Step
from rngtrace.training.losses import Symptoms, losses_of
from rngtrace.training.moments import matches
from rngtrace.words import at_resume


def _symptoms(outcome: Outcome, streams: Sequence[StateNotRestored], harmless: set[str]) -> Symptoms:
    texts = (f"{each.observation.name} {each.observation.text}" for each in outcome.differences)
    is_in_the_steps = any(each.kind is watched.KIND for each in outcome.differences)
    misplaced = [each for cause in streams for each in cause.misplaced]
    return Symptoms(misplaced, is_in_the_steps, set(re.findall(r"\w+", " ".join(texts))), harmless)


def name_losses(runner: Runner, progress: Progress) -> Progress:
    """Go through the resumes in turn, up to the first that goes wrong. All after it may be its echo."""
    assert progress.repetition
    (whole, *legs), causes, harmless = progress.traces, progress.causes, set[str]()
    for number in range(1, len(legs)):
        streams = [cause for cause in causes if isinstance(cause, StateNotRestored) and cause.leg == number]
        symptoms = _symptoms(progress.outcome, streams, harmless)
        of_each = matches(whole, progress.repetition, legs, number).values()
        losses = list(filter(None, (losses_of(each, whole, symptoms) for each in of_each)))
        if (
            symptoms.is_in_the_steps
            and not streams
            and number < len(legs) - 1
            and watched.KIND.are_the_wholes(whole, legs[number])
        ):
            harmless |= {lost.thing.name for each in losses for lost in each.things}
        elif streams or any(each.is_sure or number == len(legs) - 1 for each in losses):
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
