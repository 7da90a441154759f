"""Judge whether a run that was resumed, once or several times, went on as the whole run did."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rngtrace.diagnosis.comparison import Comparison
from rngtrace.diagnosis.rulebook import RULES
from rngtrace.model import blame
from rngtrace.model.trace import Trace
from rngtrace.results.kinds import watched
from rngtrace.results.outcome import Outcome, resumed_outcome
from rngtrace.rules._rule import Cause
from rngtrace.rules.result_differs import FirstLegDiffers, SameDrawsOtherResult
from rngtrace.rules.state_not_restored import hidden_states, is_only_moved
from rngtrace.running.holds import Hold
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import NO_DRAWS, unseeded_in, were_all_held
from rngtrace.steps._step import Progress, Step
from rngtrace.streams.resume import Resumption
from rngtrace.training.moments import moments_to_see

_OTHER_SEED = "the first leg has none of the whole run's streams; give both the same seed"
_NOT_REACHED = "the resumed run never reaches the work that the whole run does after the checkpoint"


def _first_that_fails(whole: Trace, legs: Sequence[Trace]) -> Resumption:
    """Return the first resume that leaves a stream out of place, or else the last."""
    resumption = Resumption(whole, legs)
    while resumption.leg < len(legs) - 1 and not resumption.misplaced:
        resumption = Resumption(whole, legs, resumption)
    return resumption


def _unexplained(whole: Trace, last: Trace, outcome: Outcome, resumption: Resumption) -> Cause:
    draw, although = resumption.set_up_differently(), "every stream was where it should be"
    suspect = blame.acting(draw.slot.stack).location if draw else None
    return SameDrawsOtherResult((whole, last), outcome, although, suspect, resumed=True)


def _of_the_streams(whole: Trace, legs: Sequence[Trace], outcome: Outcome, resumption: Resumption) -> list[Cause]:
    """A hidden state seeds itself from its library's generator, so that one is moved as well."""
    found = [cause for rule in RULES.values() for cause in rule.in_a_resume(resumption)]
    hidden = hidden_states(whole, legs) if outcome.differs else []
    return [*hidden, *(cause for cause in found if not (hidden and is_only_moved(cause)))]


def compare_resumed(runner: Runner, progress: Progress) -> Progress:
    whole, *legs = traces = progress.traces
    causes = unseeded_in(whole)
    progress = replace(progress, comparison=Comparison(causes))
    if not all(trace.counts_draws for trace in traces):
        return progress.with_doubts(NO_DRAWS)
    if not all(trace.processes for trace in traces) or legs[-1].broke_off:  # which their traces say by themselves
        return progress
    resumption, outcome = _first_that_fails(whole, legs), resumed_outcome(whole, legs, progress.noise)
    progress = replace(
        progress, outcome=outcome, hold=progress.hold | Hold(tracer={"moments": moments_to_see(whole, legs)})
    )
    if not outcome.has_results:
        progress = progress.with_caveats("only the streams were compared, and no result")
    elif len(legs) > 2:
        progress = progress.with_caveats("of the legs in between, only the streams were compared")
    if not resumption.first_leg_follows:
        return progress.with_doubts(_OTHER_SEED)
    if not resumption.reaches_the_rest or watched.KIND.are_left_undone(whole, legs):
        return progress.with_doubts(_NOT_REACHED)
    if outcome.differs and were_all_held(causes) and (early := watched.KIND.before_the_checkpoint(whole, legs)):
        return replace(progress, comparison=Comparison([*causes, FirstLegDiffers(early)]))
    found = _of_the_streams(whole, legs, outcome, resumption)
    if outcome.differs and not (found or resumption.misplaced) and were_all_held(causes):
        found = [_unexplained(whole, legs[-1], outcome, resumption)]
    return replace(progress, comparison=Comparison([*causes, *found]))


STEP = Step(compare_resumed, is_required=True)
