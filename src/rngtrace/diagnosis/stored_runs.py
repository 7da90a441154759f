"""Gather the evidence for `audit` and `diff`, which only read stored runs."""

from __future__ import annotations

from rngtrace.diagnosis.comparison import Comparison, causes_in_one_run, compare_free_runs
from rngtrace.diagnosis.evidence import Evidence, Question
from rngtrace.model.trace import Trace
from rngtrace.rules import stream_shifted
from rngtrace.rules._draws import DrawCause
from rngtrace.rules._rule import TwoCommands
from rngtrace.rules.result_differs import OtherResult, SameDrawsOtherResult
from rngtrace.streams.lines import Lines


def audit(trace: Trace) -> Evidence:
    return Evidence([trace], Comparison(causes_in_one_run(trace)))


def _functions(trace: Trace) -> set[str]:
    used = [stream for stream in trace.streams if stream.first_use]
    stacks = [*(stream.stack for stream in used), *(slot.stack for stream in used for slot in stream.slots)]
    return {frame.function for stack in stacks for frame in stack if frame.user}


def diff(first: Trace, second: Trace) -> Evidence:
    """Compare two runs that should be the same, though the code may have been edited in between."""
    traces = first, second
    comparison, outcome = compare_free_runs(first, second)
    in_the_draws = [cause for cause in comparison.new if isinstance(cause, DrawCause)]
    if in_the_draws and first.counts_draws and second.counts_draws and Lines(first, second).is_edited:
        # Sites go by their functions, so those that were renamed, moved or split need the draws' states instead.
        shifted = stream_shifted.find(TwoCommands(first, second, outcome, Question().names))
        if shifted or _functions(first) != _functions(second) or first.draws == second.draws:
            new = [*(cause for cause in comparison.new if cause not in in_the_draws), *shifted]
            results = [each for each in comparison.divergences if isinstance(each, OtherResult)]
            if results and not Comparison(comparison.known, new).faults:
                new += SameDrawsOtherResult.if_telling(traces, outcome, "the randomness was identical")
            comparison = Comparison(comparison.known, new, results)
    return Evidence(traces, comparison, outcome)
