"""`diff`: two stored runs that should be the same, though the code may have been edited in between."""

from __future__ import annotations

from rngtrace.diagnosis import diagnose, on_purpose
from rngtrace.diagnosis.diagnose import Comparison, Diagnosis
from rngtrace.model.trace import Trace
from rngtrace.rules._draws import DrawCause
from rngtrace.rules.result_differs import SameDrawsOtherResult
from rngtrace.streams.lines import Lines
from rngtrace.streams.results import OtherResult


def _functions(trace: Trace) -> set[str]:
    used = [stream for stream in trace.streams if stream.first_use]
    stacks = [*(stream.stack for stream in used), *(slot.stack for stream in used for slot in stream.slots)]
    return {frame.function for stack in stacks for frame in stack if frame.user}


def diff(first: Trace, second: Trace) -> Diagnosis:
    traces = first, second
    comparison, outcome = diagnose.compare_free_runs(first, second)
    in_the_draws = [cause for cause in comparison.new if isinstance(cause, DrawCause)]
    if in_the_draws and first.counts_draws and second.counts_draws and Lines(first, second).is_edited:
        # Sites go by their functions, so those that were renamed, moved or split need the draws' states instead.
        shifted = on_purpose.first_shift(first, second, outcome, ("run 1", "run 2"))
        if shifted or _functions(first) != _functions(second) or first.draws == second.draws:
            kept = [cause for cause in comparison.new if cause not in in_the_draws]
            results = [each for each in comparison.divergences if isinstance(each, OtherResult)]
            comparison = Comparison(comparison.known, [*kept, *filter(None, [shifted])], [*results])
            if results and not comparison.faults:
                comparison.new += SameDrawsOtherResult.if_telling(traces, outcome, "the randomness was identical")
    return diagnose.conclude(traces, comparison, outcome)
