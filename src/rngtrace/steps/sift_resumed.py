"""Find the noise in a resumed run's results. A leg can't be run again, so the whole run shows where its noise is."""

from __future__ import annotations

from dataclasses import replace

from rngtrace.results.outcome import outcome_of, resumed_outcome
from rngtrace.results.text.noise import Trust
from rngtrace.running import holds
from rngtrace.running.runner import Runner
from rngtrace.steps._noise import may_hold_noise, tell_noise
from rngtrace.steps._step import Progress, Step


def _is_wanted(progress: Progress) -> bool:
    if len(progress.trials) < len(progress.traces) or progress.traces[0].broke_off or progress.traces[-1].broke_off:
        return False
    whole, *legs = progress.traces
    outcome = resumed_outcome(whole, legs)
    return all(each.kind.has_noise for each in outcome.differences) and may_hold_noise(whole, outcome)


def sift_resumed(runner: Runner, progress: Progress) -> Progress:
    whole, noise = progress.trials[0], progress.noise
    plan = whole.plan._replace(purpose="the whole run again, to see what differs by itself", recording=whole.trace)
    again = runner.run(plan._replace(hold=plan.hold | holds.entropy(whole.trace)))
    if may_hold_noise(whole.trace, outcome_of(whole.trace, again.trace)):
        noise = noise.with_spots(tell_noise(runner, whole.trace, again, noise).spots)
    return replace(progress, noise=noise._replace(trust=Trust.COARSE))


STEP = Step(sift_resumed, _is_wanted)
