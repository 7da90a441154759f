"""What optimizers step, envs return and estimators learn. `check` has the program log a digest of each step."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping

from rngtrace.model.trace import Series, Trace
from rngtrace.results.kind import NOTHING, Description, Difference, ResultKind
from rngtrace.results.observation import Observation, Timeline


def _timeline(name: str, series: Series) -> Timeline:
    def observation(index: int) -> Observation:
        process, at, stack = series.process, series.position(index), series.slot(index).stack
        return Observation(name, series.digests[index], None, index + 1, process, at, stack, process.scope_at(at, None))

    return Timeline(series.digests, observation, series.total, series.chained)


class WatchedSteps(ResultKind):
    title, rank, is_strict = "what optimizers, envs and estimators produced", 40, True

    def observe(self, trace: Trace) -> Mapping[Hashable, Timeline]:
        """Leave out other threads and a pool's workers, which get their work in any order.

        Digests that each cover all the steps so far can't be compared with those that don't, so the key says which.
        """
        return {
            (process.name, watch.name, series.chained): _timeline(watch.name, series)
            for process in trace.processes
            for watch, series in process.watches.items()
            if series and watch.thread is None and not process.pooled
        }

    def unread(self, trace: Trace) -> Iterator[str]:
        return (name for name in trace.unread_results if name.startswith(("some of ", "optimizer steps ")))

    def after_resume(self, whole: Timeline, first_leg: Timeline, resumed: Timeline) -> tuple[Timeline, Timeline]:
        """Compare nothing if the digests cover earlier steps, which a resumed run lacks."""
        return (NOTHING, NOTHING) if whole.is_cumulative else super().after_resume(whole, first_leg, resumed)

    def describe(self, difference: Difference) -> Description:
        name, step, (one, other) = difference.observation.name, difference.observation.step, difference.lengths
        if difference.is_in_length:
            sentence = f"one run has {one:,} steps of {name} and the other {other:,}"
            return Description(f"the number of steps of {name}", (one, other), sentence)
        return Description(f"step {step:,} of {name}", None, f"step {step:,} is the first to differ in {name}")


KIND = WatchedSteps()
