"""Find the noise in the results of two commands, by running the second again with the first's timings."""

from __future__ import annotations

from dataclasses import replace

from rngtrace.results.outcome import outcome_of
from rngtrace.running.runner import Runner
from rngtrace.steps._noise import may_hold_noise, tell_noise
from rngtrace.steps._step import Progress, Step


def sift_commands(runner: Runner, progress: Progress) -> Progress:
    first, second = progress.traces
    outcome = outcome_of(first, second, on_purpose=True)
    could_agree = all(each.kind.has_noise for each in outcome.differences) and first.draws == second.draws
    if len(progress.trials) == 2 and could_agree and may_hold_noise(first, outcome):
        outcome = tell_noise(runner, first, progress.trials[1], progress.noise, on_purpose=True)
    return replace(progress, outcome=outcome)


STEP = Step(sift_commands, is_required=True)
