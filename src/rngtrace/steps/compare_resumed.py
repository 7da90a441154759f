"""Judge whether a run that was resumed went on as the whole run did."""

from __future__ import annotations

from dataclasses import replace

from rngtrace.diagnosis.comparison import Comparison
from rngtrace.diagnosis.rulebook import RULES
from rngtrace.model import blame
from rngtrace.results.outcome import resumed_outcome
from rngtrace.rules.result_differs import SameDrawsOtherResult
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import NO_DRAWS, unseeded_in, were_all_held
from rngtrace.steps._step import Progress, Step
from rngtrace.streams.resume import Resumption

_OTHER_SEED = "the first leg has none of the whole run's streams; give both the same seed"
_NOT_REACHED = "the resumed run never reaches the draws that the whole run makes after the checkpoint"


def compare_resumed(runner: Runner, progress: Progress) -> Progress:
    whole, first, second = traces = progress.traces
    causes = unseeded_in(whole)
    progress = replace(progress, comparison=Comparison(causes))
    if not all(trace.counts_draws for trace in traces):
        return progress.with_doubts(NO_DRAWS)
    if not all(trace.processes for trace in traces) or second.broke_off:  # which their traces say by themselves
        return progress
    resumption, outcome = Resumption(whole, first, second), resumed_outcome(whole, first, second, progress.noise)
    progress = replace(progress, outcome=outcome)
    if not outcome.has_results:
        progress = progress.with_caveats("only the streams were compared, and no result")
    if not (resumption.first_leg_follows and resumption.reaches_the_rest):
        return progress.with_doubts(_NOT_REACHED if resumption.first_leg_follows else _OTHER_SEED)
    found = [cause for rule in RULES.values() for cause in rule.in_a_resume(resumption)]
    if outcome.differs and not (found or resumption.misplaced) and were_all_held(causes):
        draw, although = resumption.set_up_differently(), "every stream was where it should be"
        suspect = blame.acting(draw.slot.stack).location if draw else None
        found = [SameDrawsOtherResult((whole, second), outcome, although, suspect, resumed=True)]
    return replace(progress, comparison=Comparison([*causes, *found]))


STEP = Step(compare_resumed, is_required=True)
