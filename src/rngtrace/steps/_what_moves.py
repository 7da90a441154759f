"""Find out what a value in a result is, by pushing the program and seeing whether the value moves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from rngtrace.model.trace import Trace
from rngtrace.numerics.gaps import LARGEST
from rngtrace.numerics.numbers import NumberGap, Numbers, numbers_of
from rngtrace.results.text.noise import reads_a_clock
from rngtrace.running.holds import Hold
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import run_aside, runnable
from rngtrace.steps._noise import STRETCH, with_slower_clocks
from rngtrace.steps._step import Progress

_FAR = 0.9  # a share of each weight


def numbers_between(progress: Progress, first: Trace, second: Trace) -> Numbers:
    one, other = (set(each.action) if isinstance(each.action, list) else set() for each in progress.programs)
    return numbers_of(first, second, one ^ other)


def _errors_by_spot(found: Sequence[Numbers]) -> dict[Hashable, float]:
    errors: dict[Hashable, float] = defaultdict(float)
    for numbers in found:
        errors.update((each.spot, LARGEST) for each in numbers.unpaired)
        for gap in numbers.gaps:
            errors[gap.spot] = max(errors[gap.spot], gap.error)
    return errors


def moved_by_rounding(progress: Progress) -> dict[Hashable, float]:
    """Return how far each spot has moved in the controls."""
    return _errors_by_spot([numbers_between(progress, progress.traces[c.run], c.trace) for c in progress.controls])


def moved_by_the_model(runner: Runner, progress: Progress) -> set[Hashable]:
    """Return the spots that follow the model. The others say how the program was set up, and may differ on purpose."""
    for run in runnable(progress)[:1]:
        with runner.until_stopped():
            purpose = "with other weights, to tell its results from its settings"
            pushed = run_aside(runner, progress, run, purpose, Hold(tracer={"jitter": _FAR})).trace
            if not pushed.broke_off:
                return set(_errors_by_spot([numbers_between(progress, progress.traces[run], pushed)]))
    return set()


def _is_stretched(gap: NumberGap) -> bool:
    one, other = sorted(abs(token.number or 0) for token in gap.tokens) if gap.tokens else (0, 0)
    return 0 < (STRETCH - 1) * one < other < (STRETCH + 1) * one


def less_timings(runner: Runner, progress: Progress, gaps: list[NumberGap]) -> list[NumberGap]:
    """Drop what measures the run. That changes when the clocks go slower, unless it has too few digits to."""
    run = next((run for run in runnable(progress) if reads_a_clock(progress.traces[run])), None)
    if run is None or all(gap.is_an_array for gap in gaps):
        return gaps
    with runner.until_stopped():
        trace, purpose = progress.traces[run], "with slower clocks, to tell timings from results"
        slow = run_aside(runner, progress, run, purpose, with_slower_clocks(trace)).trace
        moved = numbers_between(progress, trace, slow).gaps
        timed = {gap.spot for gap in moved if gap.looks_measured or _is_stretched(gap)}
        timed |= {gap.spot for gap in gaps if gap.looks_measured and gap.tokens and gap.tokens[0].is_coarse}
        return [gap for gap in gaps if gap.spot not in timed]
    return gaps
