"""Run again with the first run's entropy, and with each unstable seed as it turns up, to see what else differs.

A pinned run only tells causes from their echoes. It never makes a verdict clean, because a pin can hide a fault.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rngtrace.diagnosis.comparison import causes_in_two_runs
from rngtrace.model.trace import Stream
from rngtrace.report.findings import Severity
from rngtrace.results.outcome import outcome_of
from rngtrace.rules._rule import Cause
from rngtrace.running import holds
from rngtrace.running.plan import Plan, unless_it_hangs
from rngtrace.running.runner import Runner
from rngtrace.steps._noise import may_hold_noise, tell_noise
from rngtrace.steps._step import Progress, Step
from rngtrace.streams.discarded import breaks_ties
from rngtrace.streams.known import Varies
from rngtrace.words import plural

_MAX_PINNED_RUNS = 4


def _new_seeds(progress: Progress) -> list[Cause]:
    seeds = (cause for cause in progress.comparison.new if cause.varies is Varies.SEED)
    return [cause for cause in seeds if cause.streams_to_pin(progress.traces[0])]


def _recurs(cause: Cause, later: Sequence[Cause]) -> bool:
    """Return whether it shows again. A race may do so at another line, or at the same line as a count."""
    return any(other.code == cause.code or other.place.file_line == cause.place.file_line for other in later)


def _run_pinned(runner: Runner, progress: Progress, seeds: list[Cause], left_free: set[Stream]) -> Progress:
    first, last = progress.traces[0], progress.comparison
    purpose = "with the first run's entropy" + (f" and {plural(len(seeds), 'unstable seed')}" if seeds else "")
    hold = holds.entropy(first, (stream for cause in seeds for stream in cause.streams_to_pin(first)), but=left_free)
    trial = runner.run(Plan(purpose, progress.hold | hold, first, unless_it_hangs(first)))
    settled = not outcome_of(first, trial.trace, progress.noise).differs
    # What else differed may have been an echo of what is now pinned, and gets another chance to show.
    known = [cause for cause in last.causes if cause in seeds or cause not in last.new]
    comparison = causes_in_two_runs(first, trial.trace, known, harmless=left_free if settled else ())
    races = [cause for cause in last.new if cause.may_not_recur and not _recurs(cause, comparison.new)]
    comparison = replace(comparison, new=[*comparison.new, *races])
    return replace(progress.with_trial(trial), comparison=comparison, settled=settled)


def _less_noise(runner: Runner, progress: Progress) -> Progress:
    """Find out how much of what still differs is noise, so that no source is sought for that."""
    first, last = progress.traces[0], progress.trials[-1]
    if progress.noise.spots or not may_hold_noise(first, outcome_of(first, last.trace)):
        return progress
    outcome = tell_noise(runner, first, last, progress.noise)
    noise = progress.noise.with_spots(outcome.spots)
    return replace(
        progress, noise=noise, settled=not outcome.differs, outcome=outcome_of(first, progress.traces[1], noise)
    )


def pin(runner: Runner, progress: Progress) -> Progress:
    free, seeds = progress.comparison, _new_seeds(progress)
    # Numbers that look thrown away are left free at first. If the result repeats all the same, they really were.
    unused = (cause for cause in free.known if cause.looks_thrown_away and cause.severity is not Severity.NOTE)
    left_free = {stream for cause in unused if not breaks_ties(cause.streams) for stream in cause.streams}
    with runner.until_stopped():
        for _ in range(_MAX_PINNED_RUNS):
            if not runner.has_runs_left:
                progress = progress.with_caveats(
                    "--max-runs left no run to pin the causes, so others may hide behind them"
                )
                break
            progress = _run_pinned(runner, progress, seeds, left_free)
            if more := _new_seeds(progress):
                seeds = [*seeds, *more]
            elif left_free and not progress.settled:
                left_free = set()
            else:
                break
    if len(progress.trials) > 2 and not progress.settled:
        progress = _less_noise(runner, progress)
    if progress.comparison.faults:
        return progress
    # The pins hid the fault, or it did not recur. What the free runs showed stands.
    return replace(progress, comparison=replace(free, known=progress.comparison.known))


STEP = Step(
    pin, is_wanted=lambda progress: progress.was_repeated and any(c.streams for c in progress.comparison.faults)
)
