"""`draw-count`: the same seeds, but a line draws a different number of times."""

from __future__ import annotations

from collections.abc import Sequence

from rngtrace.format.events import SourceKind
from rngtrace.model import blame
from rngtrace.model.sources import Source
from rngtrace.report.findings import Detail
from rngtrace.rules import _details
from rngtrace.rules._draws import DrawCause
from rngtrace.rules._rule import Explanation, Rule, Wording
from rngtrace.streams import pools
from rngtrace.streams.divergence import ExtraStream, LibraryShift, OtherBranch, OtherCount, WentOn
from rngtrace.streams.known import Varies
from rngtrace.streams.runs import RunPair
from rngtrace.words import times

_TIME_HELP = "time-based stopping or pacing does this: count steps, not seconds"
_THREAD_HELP = (
    "a thread draws here as often as its timing allows: give it a generator of its own and a fixed amount of work"
)


def _race_behind(count: OtherCount, runs: RunPair) -> Source | None:
    """Return the race between a pool's workers for the same draws in all, or between threads for one stream."""
    slot, site = count.slot, runs.sites.of_draw(count.slot)
    if runs.totals[0][site] == runs.totals[1][site] and pools.outlives_its_task(count.stream, slot):
        return pools.source_in(slot)
    is_shared = slot.thread and slot.stream and any(other.thread is None for other in slot.stream.drawn_slots)
    return Source(SourceKind.THREADS, blame.acting(slot.stack)) if is_shared else None


class DrawCount(DrawCause[OtherCount]):
    code = "draw-count"

    def __init__(self, divergences: Sequence[OtherCount], runs: RunPair) -> None:
        first = divergences[0]
        made_at = _details.construction(first.stream) if isinstance(first.how, ExtraStream) else None
        if race := _race_behind(first, runs):  # the trace itself shows it, and no experiment would repeat
            super().__init__(divergences, runs, varies=Varies.THREADS, sources=[race])
        else:
            super().__init__(divergences, runs, made_at=made_at)

    def source_label(self, source: Source) -> str:
        return "time check" if source.kind is SourceKind.CLOCK else "source"

    def help_with(self, source: Source) -> str:
        if source.kind is SourceKind.CLOCK:
            return _TIME_HELP
        if source.is_in_a_pool:
            return _details.POOL_HELP
        return _THREAD_HELP if source.kind is SourceKind.THREADS and not source.value else super().help_with(source)

    def _help(self) -> str:
        if self.first.process.pooled:
            return _details.POOL_HELP
        if self.varies is Varies.THREADS:
            return _THREAD_HELP
        return "find what decides how often this line runs: a timer, a set's order, a file left by an earlier run"

    def _parting(self, how: WentOn | ExtraStream | OtherBranch) -> Detail:
        if isinstance(how, WentOn):
            text = f"the same seed and the same {how.same_draws:,} draws; then run {how.run + 1} went on"
            return Detail("runs part", None, text)
        if isinstance(how, ExtraStream):
            return _details.started_at(self.first.stream, text=f"only run {how.run + 1} has this stream")
        text = f"at draw {how.position + 1:,} of {self.first.stream.title}, where run {how.run + 1} draws here instead"
        return Detail("runs part", blame.acting(how.slot.stack).location, text)

    def wording(self) -> Wording:
        first, (one, other) = self.first, self.first.counts
        if isinstance(first.how, LibraryShift):
            message = f"a library's own draws ({first.slot.bookkeeping}) moved {first.stream.title} unevenly"
            help = "seed after this has run, or draw from a generator of your own"
            return self.worded(message, help, "draws here", [_details.first_draw(first.how.shifted, "shifts")])
        details = [self._parting(first.how)]
        message = f"with the same seeds, this line drew {times(one)} in one run and {times(other)} in the other"
        return self.worded(message, self._help(), f"{first.slot.method}: {one:,} against {other:,}", details)


RULE = Rule(
    code=DrawCount.code,
    rank=30,
    names={OtherCount: DrawCount},
    explanation=Explanation(
        "The seeds are the same, but a line draws a different number of times.",
        "Something besides the seed decides how long a loop runs, most often a timer. Every later draw from the "
        "stream is shifted as well.",
        """
        import random
        import time

        random.seed(0)
        total, steps, start = 0, 0, time.time()
        while time.time() - start < 0.2:
            total, steps = total + random.random(), steps + 1
        """,
        ("time.time() - start < 0.2", "steps < 1000"),
    ),
)
