"""Two runs side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from rngtrace.model.trace import Process, Slot, Stream, Trace
from rngtrace.streams.excuses import SHORTFALLS, Excuse, Excused, Shortfall, first_excuse
from rngtrace.streams.known import KnownCause, KnownCauses
from rngtrace.streams.sites import Sites


class RunPair:
    """A run goes by its index in `traces`, 0 or 1."""

    def __init__(self, first: Trace, second: Trace, known: Iterable[KnownCause] = ()) -> None:
        self.traces = first, second
        self.sites = Sites(first, second)
        self.known = KnownCauses(known)
        self.have_draws = first.counts_draws and second.counts_draws
        self.lead = int(second.draws > first.draws)  # the longer run, whose clock dates the divergences
        self.excused: list[Excused] = []

    def twin(self, process: Process, run: int) -> Process | None:
        """The process of the same name in `run`."""
        return self.traces[run].by_name.get(process.name)

    def counts(self, streams: Iterable[Stream], length: int | None = None) -> Counter[int]:
        """Draws at each site, among the first `length` of each stream."""
        counts: Counter[int] = Counter()
        for stream in streams:
            head = Counter(stream.series.order[:length]) if stream.series and length is not None else None
            for slot in stream.drawn_slots:
                counts[self.sites.of_draw(slot)] += slot.count if head is None else head[slot.id]
        return counts

    @cached_property
    def totals(self) -> list[Counter[int]]:
        return [self.counts(trace.streams) for trace in self.traces]

    def may_fall_short(self, run: int, process: Process | None) -> Excuse[Shortfall] | None:
        """Whether this process has an excuse for ending early, needed or not."""
        return first_excuse(SHORTFALLS, Shortfall(self.traces[run], process))

    def excuses_shortfall(
        self, run: int, process: Process | None, name: str, thread: str | None = None, last_line: Slot | None = None
    ) -> bool:
        """Let it pass, if there is an excuse, that the process `name` lacks something at its end in `run`."""
        excuse = first_excuse(SHORTFALLS, Shortfall(self.traces[run], process, thread, last_line))
        if excuse:
            self.let_pass(excuse, name)
        return excuse is not None

    def let_pass(self, excuse: Excuse[Any], process: str) -> None:
        self.excused.append(Excused(excuse, process))
