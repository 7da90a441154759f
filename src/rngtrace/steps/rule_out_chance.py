"""Run the programs once more before a setting or a resume is blamed, since they may differ by themselves."""

from __future__ import annotations

from dataclasses import replace

from rngtrace.diagnosis.comparison import Comparison
from rngtrace.report.findings import Severity
from rngtrace.rules._rule import Cause
from rngtrace.rules.result_differs import ResultDiffers
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import run_again
from rngtrace.steps._step import Progress, Step


def _blamed(progress: Progress) -> list[Cause]:
    return [cause for cause in progress.causes if not cause.streams and cause.severity is not Severity.NOTE]


def rule_out_chance(runner: Runner, progress: Progress) -> Progress:
    for number in range(len(progress.programs)):
        causes, doubts, again = run_again(runner, progress, number)
        progress = replace(progress, repetition=progress.repetition or again)
        if doubts:
            # With the same draws each time, a difference in the draws is still the setting's doing.
            unsure = [cause for cause in _blamed(progress) if causes or cause.code == ResultDiffers.code]
            comparison = Comparison([*causes, *(cause for cause in progress.causes if cause not in unsure)])
            return replace(progress.with_doubts(*doubts), comparison=comparison)
    return progress


STEP = Step(rule_out_chance, lambda progress: _blamed(progress) or progress.outcome.differs, is_required=True)
