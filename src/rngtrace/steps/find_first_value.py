"""Two commands have drawn the same numbers and given other results: find the first value that differs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rngtrace.diagnosis.comparison import Comparison
from rngtrace.model.trace import Trace
from rngtrace.numerics.gaps import Comparer
from rngtrace.numerics.sizes import first_gap, size_of_training
from rngtrace.numerics.trainers import trainers_in_pairs
from rngtrace.numerics.variables import VariableGap, Variables, first_of
from rngtrace.report.findings import Severity
from rngtrace.rules._rule import Cause
from rngtrace.rules.beyond_rounding import line_of, place_of
from rngtrace.rules.result_differs import SAME_DRAWS, SameDrawsOtherResult
from rngtrace.running.runner import Runner
from rngtrace.search.symptoms import Symptom
from rngtrace.steps._alike import WatchedRun, runnable, watch_variables
from rngtrace.steps._step import Progress, Step


def _first_variable(watched: Sequence[WatchedRun]) -> VariableGap | None:
    variables = Variables(*(each.values for each in watched))
    variable, op = first_of(variables.gaps()), variables.first_op()
    return op if op and not (variable and variable.values[1].time < op.values[1].time) else variable


def _with_modules(traces: Sequence[Trace]) -> list[Comparer]:
    comparers = (Comparer(*pair) for pair in trainers_in_pairs(*traces))
    return [each for each in comparers if any(step.forward for step in each.steps)]


def find_first_value(runner: Runner, progress: Progress) -> Progress:
    far_enough = Symptom((), (), progress.outcome.differences).far_enough
    watched = watch_variables(runner, progress, (0, 1, 0), far_enough) if len(runnable(progress)) == 2 else []
    traces: Sequence[Trace] = [each.trace for each in watched[:2]] or progress.traces
    comparers = _with_modules(traces)
    variable, found = _first_variable(watched) if watched else None, first_gap(comparers)
    if not (variable or found):
        return progress
    known = next((cause for cause in progress.causes if isinstance(cause, SameDrawsOtherResult)), None)
    cause: Cause = known or SameDrawsOtherResult(progress.traces, progress.outcome, SAME_DRAWS)
    cause = cause.revised(variable=variable, gap=found and found[2], names=progress.question.names)
    if variable:
        cause = cause.revised(place=line_of(variable))
    elif found and (place := place_of(found[2], found[0].trainers[1], 1)).stack:
        cause = cause.revised(place=place)
    comparison = Comparison([*(each for each in progress.causes if each is not known), cause])
    # The watched runs may have been stopped early, so the first two say better how far the difference has grown.
    size = size_of_training(comparers) if not any(trace.stopped for trace in traces) else None
    return replace(progress, comparison=comparison, size=size)


def _is_wanted(progress: Progress) -> bool:
    faults = (cause for cause in progress.causes if cause.severity is not Severity.NOTE)
    is_open = all(isinstance(cause, SameDrawsOtherResult) for cause in faults) and not progress.doubts
    in_numbers = any(each.kind.is_strict or each.token for each in progress.outcome.differences)
    return is_open and in_numbers and not any(trace.broke_off for trace in progress.traces)


STEP = Step(find_first_value, _is_wanted)
