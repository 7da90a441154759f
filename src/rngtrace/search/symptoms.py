"""How one run differs from another, and how far a third must get to show the same."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from rngtrace.model.trace import Trace
from rngtrace.results.outcome import Difference, OtherOutput, OtherStatus, Outcome
from rngtrace.rules._rule import Cause
from rngtrace.streams import results
from rngtrace.streams.divergence import Divergence, OtherInput, OtherOrder, OtherSeed

Horizon = Callable[[Trace], bool]  # whether a run that is under way has got far enough


def _well_past(position: int) -> int:
    """Another order or time may take a few steps longer to show."""
    return 2 * position + 3


def _for_draws(divergence: Divergence) -> Horizon | None:
    """A count shows only at the end."""
    if not isinstance(divergence, OtherSeed | OtherInput | OtherOrder):
        return None
    name, needed = divergence.process.name, _well_past(divergence.at - divergence.process.header.at)

    def has_drawn(trace: Trace) -> bool:
        process = trace.by_name.get(name)
        return process is not None and sum(slot.count for slot in process.slots.values() if slot.stream) >= needed

    return has_drawn


def _for_results(difference: Difference) -> Horizon | None:
    match difference:
        case results.WatchedStep(name, step):
            return lambda trace: any(
                watch.name == name and len(series) >= _well_past(step)
                for process in trace.processes
                for watch, series in process.watches.items()
            )
        case results.ProbedStep(probe, _, int(step)):
            return lambda trace: sum(each.name == probe.name for each in trace.probes) >= _well_past(step)
        case results.PrintedLine(number):
            return lambda trace: len((trace.ending and trace.ending.lines) or ()) >= _well_past(number)
        case OtherOutput((first, second)) if first and second:
            needed = _well_past(max(first.number, second.number))
            return lambda trace: ((trace.ending and trace.ending.text) or "").count("\n") >= needed
    return None


@dataclass
class Symptom:
    causes: list[Cause]  # the errors and warnings that the comparison gave
    divergences: list[Divergence]
    outcome: Outcome
    readings: Mapping[str, int] = field(default_factory=Counter)  # how much each site of the later run read
    is_whole: bool = False  # that run was not stopped, and did not crash
    failed: bool = False  # it ended in a way that the program does not by itself

    @property
    def crashed(self) -> bool:
        return any(isinstance(difference, OtherStatus) for difference in self.outcome.differences)

    @property
    def horizon(self) -> Horizon | None:
        """None if only a whole run will do."""
        marks = [*map(_for_draws, self.divergences[:1]), *map(_for_results, self.outcome.differences[:1])]
        known = [mark for mark in marks if mark]
        return (lambda trace: any(mark(trace) for mark in known)) if known else None
