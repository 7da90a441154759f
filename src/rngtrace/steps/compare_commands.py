"""Judge two commands that should give the same result."""

from __future__ import annotations

from dataclasses import replace

from rngtrace.diagnosis.comparison import Comparison
from rngtrace.diagnosis.rulebook import RULES
from rngtrace.report.findings import Severity
from rngtrace.rules._details import other_surroundings
from rngtrace.rules._rule import TwoCommands
from rngtrace.rules.result_differs import SAME_DRAWS, SameDrawsOtherResult
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import NO_DRAWS, unseeded_in, were_all_held
from rngtrace.steps._step import Progress, Step


def compare_commands(runner: Runner, progress: Progress) -> Progress:
    first, second = traces = progress.traces
    causes, outcome = unseeded_in(first, second), progress.outcome
    if not (first.counts_draws and second.counts_draws):
        progress = progress.with_doubts(NO_DRAWS)
    elif first.processes and second.processes:
        runs = TwoCommands(first, second, outcome, progress.question.names)
        found = [cause for rule in RULES.values() for cause in rule.in_two_commands(runs)]
        if not found and outcome.differs and were_all_held(causes):
            found = SameDrawsOtherResult.if_telling(traces, outcome, SAME_DRAWS)
        causes += found
        if not outcome.has_results:
            progress = progress.with_caveats(
                "only the draws were compared: a stored run holds no result but its probes, unless it has --sketches"
            )
        if not outcome.has_results and all(cause.severity is Severity.NOTE for cause in causes):
            others = other_surroundings(first, second)
            progress = progress.with_doubts(*(f"{text}, so the same draws may give other numbers" for text in others))
    return replace(progress, comparison=Comparison(causes))


STEP = Step(compare_commands, is_required=True)
