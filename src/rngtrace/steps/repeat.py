"""Run the program again as it is. Only these two free runs decide whether its result repeats."""

from __future__ import annotations

from dataclasses import replace

from rngtrace.diagnosis.comparison import compare_free_runs
from rngtrace.model.trace import Trace
from rngtrace.results.outcome import Outcome
from rngtrace.rules.result_differs import ResultDiffers
from rngtrace.running import holds
from rngtrace.running.plan import Plan, unless_it_hangs
from rngtrace.running.runner import Runner
from rngtrace.steps._noise import may_hold_noise, tell_noise
from rngtrace.steps._step import Progress, Step
from rngtrace.streams.divergence import OtherCount

_WORTH_STOPPING_S = 10.0


def _lacks_only_lines(first: Trace, second: Trace, outcome: Outcome) -> bool:
    """Return whether the first run merely printed more, as a library does while it downloads or compiles."""

    def lines(trace: Trace) -> int:
        return sum(len(each) for difference in outcome.differences for each in difference.kind.observe(trace).values())

    return all(difference.kind.has_noise for difference in outcome.differences) and lines(first) > lines(second)


def repeat(runner: Runner, progress: Progress) -> Progress:
    first = progress.traces[0]

    def has_parted_for_good(so_far: Trace) -> bool:
        """Return whether the result differs, in what can't be noise, and no count does. That is only known at the end."""
        comparison, outcome = compare_free_runs(first, so_far)
        is_sure = (
            any(not each.kind.has_noise for each in outcome.differences)
            or any(c.streams for c in comparison.faults)
            or not may_hold_noise(first, outcome)
        )
        return (
            outcome.differs and is_sure and not any(isinstance(found, OtherCount) for found in comparison.divergences)
        )

    seconds = first.ending.seconds if first.ending and not first.stopped and first.ending.files is None else 0
    stop = unless_it_hangs(first)._replace(once=has_parted_for_good, within=seconds - _WORTH_STOPPING_S)
    hold = holds.other_orders(first)
    trial = runner.run(Plan("again, to see whether it repeats", hold, stop=stop))
    comparison, outcome = compare_free_runs(first, trial.trace)
    if outcome.differs and all(isinstance(cause, ResultDiffers) for cause in comparison.faults):
        runner.start_again_if_warmed_up(counts_caches=_lacks_only_lines(first, trial.trace, outcome))
    # If there is something to pin, it is the pinned run whose noise must be told.
    has_more_to_pin = outcome.differs and any(
        cause.streams and not cause.looks_thrown_away for cause in comparison.faults
    )
    if may_hold_noise(first, outcome) and not (has_more_to_pin or trial.trace.hung):
        outcome = tell_noise(runner, first, trial, progress.noise, so_far=outcome)
        comparison = compare_free_runs(first, trial.trace, outcome)[0]
    progress = replace(progress.with_trial(trial), hold=hold, noise=progress.noise.with_spots(outcome.spots))
    return replace(progress, comparison=comparison, outcome=outcome, settled=not outcome.differs)


STEP = Step(repeat, is_wanted=lambda progress: progress.traces[0].processes)
