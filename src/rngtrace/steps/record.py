"""Run the program as it is, and see what that one run shows."""

from __future__ import annotations

from dataclasses import replace

from rngtrace.diagnosis.comparison import Comparison, causes_in_one_run
from rngtrace.running.plan import Plan
from rngtrace.running.runner import Runner
from rngtrace.steps._step import Progress, Step


def record(runner: Runner, progress: Progress) -> Progress:
    trial = runner.run(Plan("recording"))
    return replace(progress.with_trial(trial), comparison=Comparison(causes_in_one_run(trial.trace)))


STEP = Step(record, is_required=True)
