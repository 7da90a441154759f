"""Run again while an unseeded library could have broken a tie otherwise.

A decision tree uses its seed only to choose between splits that are equally good. If it has few such choices, two runs
often grow the same tree, and its seed then looks unused. More runs make that unlikely.
"""

from __future__ import annotations

import time
from dataclasses import replace

from rngtrace.diagnosis.comparison import compare_free_runs
from rngtrace.results.outcome import outcome_of
from rngtrace.results.text.noise import Trust
from rngtrace.running import holds
from rngtrace.running.plan import Plan, unless_it_hangs
from rngtrace.running.runner import Runner
from rngtrace.steps._step import Progress, Step
from rngtrace.streams.discarded import breaks_ties

_MOST_RUNS = 8
_MOST_SECONDS = 60


def _may_have_ties(progress: Progress) -> bool:
    return not progress.comparison.faults and any(
        c.thrown_away and breaks_ties(c.streams) for c in progress.comparison.known
    )


def break_ties(runner: Runner, progress: Progress) -> Progress:
    first, began = progress.traces[0], time.monotonic()
    for _ in range(_MOST_RUNS):
        stop = unless_it_hangs(first)._replace(is_shown=False)
        trial = runner.run(
            Plan("again, since the unseeded runs may have agreed by chance", holds.other_orders(first), first, stop)
        )
        if outcome_of(first, trial.trace, progress.noise._replace(trust=Trust.ALL)).differs:
            comparison, outcome = compare_free_runs(first, trial.trace, outcome_of(first, trial.trace, progress.noise))
            progress = replace(progress, traces=progress.traces[:1], trials=progress.trials[:1]).with_trial(trial)
            return replace(progress, comparison=comparison, outcome=outcome, settled=False)
        if time.monotonic() > began + _MOST_SECONDS:
            break
    return progress


STEP = Step(break_ties, _may_have_ties)
