"""What optimizers step, envs return and estimators learn. `check` has the program log a digest of each step."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence

from rngtrace.model.trace import Series, Trace
from rngtrace.results.kind import NOTHING, Description, Difference, ResultKind
from rngtrace.results.observation import Observation, Timeline
from rngtrace.results.pairings import first_difference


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

    def after_resume(self, whole: Timeline, done: int, resumed: Timeline) -> tuple[Timeline, Timeline]:
        """Compare nothing if the digests cover earlier steps, which a resumed run lacks."""
        return (NOTHING, NOTHING) if whole.is_cumulative else super().after_resume(whole, done, resumed)

    def are_left_undone(self, whole: Trace, legs: Sequence[Trace]) -> bool:
        """Return whether the whole run has steps that the first leg lacks, and the last leg has none at all."""
        ours, done = self.observe(whole), self.observe(legs[0])
        are_left = any(len(done[key]) < len(ours[key]) for key in ours.keys() & done.keys())
        return are_left and not self.observe(legs[-1])

    def are_the_wholes(self, whole: Trace, leg: Trace) -> bool:
        """Return whether the longest series of a leg's steps is a stretch of the whole run's."""
        ours, theirs = self.observe(whole), self.observe(leg)
        key = max(ours.keys() & theirs.keys(), key=lambda key: len(theirs[key]), default=None)
        if key is None:
            return False
        stretch, steps = ("".join(f" {digest} " for digest in each[key].digests) for each in (theirs, ours))
        return stretch in steps

    def before_the_checkpoint(self, whole: Trace, legs: Sequence[Trace]) -> Difference | None:
        """Return where the first leg parts from the whole run, if that is before the others can have taken over."""
        ours, first, *later = map(self.observe, (whole, *legs))
        for key in (key for key in ours if key in first and all(key in leg for leg in later)):
            pair = first_difference(ours[key], first[key])
            before_the_others = len(ours[key]) - sum(len(leg[key]) for leg in later)
            if pair and pair[0] and pair[1] and (pair[0].step or 0) <= before_the_others:
                return Difference(self, pair, key)
        return None

    def describe(self, difference: Difference) -> Description:
        name, step, (one, other) = difference.observation.name, difference.observation.step, difference.lengths
        if difference.is_in_length:
            sentence = f"one run has {one:,} steps of {name} and the other {other:,}"
            return Description(f"the number of steps of {name}", (one, other), sentence)
        return Description(f"step {step:,} of {name}", None, f"step {step:,} is the first to differ in {name}")


KIND = WatchedSteps()
