"""Name what a resume has lost, from the snapshots that the legs and the whole run's repetition have taken."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse

from rngtrace.diagnosis.comparison import Comparison
from rngtrace.results.kinds import watched
from rngtrace.results.outcome import Outcome
from rngtrace.rules._lost import causes_for
from rngtrace.rules._rule import Cause
from rngtrace.rules.result_differs import FirstLegDiffers, SameDrawsOtherResult
from rngtrace.rules.state_not_restored import StateNotRestored, StateOutOfReach
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import were_all_held
from rngtrace.steps._step import Progress, Step
from rngtrace.training.losses import Losses, Symptoms, losses_of
from rngtrace.training.moments import matches
from rngtrace.words import at_resume


def _symptoms(outcome: Outcome, streams: Sequence[StateNotRestored], harmless: set[str]) -> Symptoms:
    texts = (f"{each.observation.name} {each.observation.text}" for each in outcome.differences)
    is_in_the_steps = any(each.kind is watched.KIND for each in outcome.differences)
    misplaced = [each for cause in streams for each in cause.misplaced]
    return Symptoms(misplaced, is_in_the_steps, set(re.findall(r"\w+", " ".join(texts))), harmless)


def _with_losses(causes: Sequence[Cause], losses: Sequence[Losses], named: Sequence[Cause]) -> Comparison:
    """Put the lost things in place of the bare difference, and of the streams that are only their echoes."""

    def is_an_echo(cause: Cause) -> bool:
        if isinstance(cause, StateNotRestored):
            return all(any(each.account_for(misplaced) for each in losses) for misplaced in cause.misplaced)
        return isinstance(cause, SameDrawsOtherResult)

    return Comparison([*named, *filterfalse(is_an_echo, causes)])


def name_losses(runner: Runner, progress: Progress) -> Progress:
    """Go through the resumes in turn, up to the first that goes wrong. All after it may be its echo."""
    assert progress.repetition
    (whole, *legs), harmless = progress.traces, set[str]()
    for number, leg in enumerate(legs[1:], 1):
        streams = [cause for cause in progress.causes if isinstance(cause, StateNotRestored) and cause.leg == number]
        symptoms, is_last = _symptoms(progress.outcome, streams, harmless), leg is legs[-1]
        of_each = matches(whole, progress.repetition, legs, number).values()
        losses = list(filter(None, (losses_of(each, whole, symptoms) for each in of_each)))
        if symptoms.is_in_the_steps and not (streams or is_last) and watched.KIND.are_the_wholes(whole, leg):
            harmless |= {lost.thing.name for each in losses for lost in each.things}
        elif streams or any(each.is_sure or is_last for each in losses):
            named = causes_for(losses, whole, at_resume(number, len(legs) - 1))
            return replace(progress, comparison=_with_losses(progress.causes, losses, named))
    return progress


def _is_wanted(progress: Progress) -> bool:
    is_explained = any(isinstance(cause, FirstLegDiffers | StateOutOfReach) for cause in progress.causes)
    unseeded = [cause for cause in progress.causes if cause.streams]
    return bool(progress.outcome.differs and progress.repetition and were_all_held(unseeded) and not is_explained)


STEP = Step(name_losses, _is_wanted, is_required=True)
