"""Run the program again as it is. Only these two free runs decide whether its result repeats."""

from __future__ import annotations

from dataclasses import replace

from rngtrace.diagnosis.comparison import compare_free_runs
from rngtrace.model.trace import Trace
from rngtrace.rules.result_differs import ResultDiffers
from rngtrace.running.plan import Plan, WhenToStop
from rngtrace.running.runner import Runner
from rngtrace.steps._step import Progress, Step
from rngtrace.streams.divergence import OtherCount

_WORTH_STOPPING_S = 10.0


def repeat(runner: Runner, progress: Progress) -> Progress:
    first = progress.traces[0]

    def has_parted_for_good(so_far: Trace) -> bool:
        """Return whether the result differs, and no count does. A count is only known at the end."""
        comparison, outcome = compare_free_runs(first, so_far)
        return outcome.differs and not any(isinstance(found, OtherCount) for found in comparison.divergences)

    seconds = first.ending.seconds if first.ending and not first.stopped and first.ending.files is None else 0
    stop = WhenToStop(has_parted_for_good, seconds - _WORTH_STOPPING_S)
    trial = runner.run(Plan("again, with nothing pinned", stop=stop))
    comparison, outcome = compare_free_runs(first, trial.trace)
    if outcome.differs and all(isinstance(cause, ResultDiffers) for cause in comparison.faults):
        runner.start_again_if_warmed_up()
    return replace(progress.with_trial(trial), comparison=comparison, outcome=outcome, settled=not outcome.differs)


STEP = Step(repeat, is_wanted=lambda progress: progress.traces[0].processes)
