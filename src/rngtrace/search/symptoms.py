"""How one run differs from another, and how far a third must get to show the same."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rngtrace.model.trace import Trace
from rngtrace.results.kind import NOTHING, Difference
from rngtrace.results.kinds import status
from rngtrace.rules._rule import Cause
from rngtrace.running.plan import Condition
from rngtrace.streams.divergence import Divergence, OtherInput, OtherOrder, OtherSeed


def _well_past(position: int) -> int:
    """Return a later position, since another order or time may take a few steps longer to show."""
    return 2 * position + 3


def _past_the_draw(divergence: Divergence) -> Condition | None:
    if not isinstance(divergence, OtherSeed | OtherInput | OtherOrder):  # a count shows only at the end
        return None
    name, needed = divergence.process.name, _well_past(divergence.at - divergence.process.header.at)

    def has_drawn(trace: Trace) -> bool:
        process = trace.by_name.get(name)
        return process is not None and sum(slot.count for slot in process.slots.values() if slot.stream) >= needed

    return has_drawn


def _past_the_result(difference: Difference) -> Condition | None:
    one, other = difference.pair
    if not (one and one.step and other and other.step):
        return None
    needed, kind = _well_past(max(one.step, other.step)), difference.kind
    return lambda trace: any(
        (last.step or 0) >= needed for last in kind.observe(trace).get(difference.key, NOTHING).last(1)
    )


@dataclass(frozen=True)
class Symptom:
    causes: Sequence[Cause]  # the errors and warnings that the comparison gave
    divergences: Sequence[Divergence]
    differences: Sequence[Difference]  # in the results
    readings: Mapping[str, int] = field(default_factory=Counter)  # how much each site of the later run read
    is_whole: bool = False  # that run was not stopped, and did not crash
    failed: bool = False  # it ended in a way that the program does not by itself

    @property
    def crashed(self) -> bool:
        return any(difference.kind is status.KIND for difference in self.differences)

    @property
    def far_enough(self) -> Condition | None:
        """When a run has got far enough to show this symptom too; None if only a whole run will do."""
        marks = [*map(_past_the_draw, self.divergences[:1]), *map(_past_the_result, self.differences[:1])]
        known = [mark for mark in marks if mark]
        return (lambda trace: any(mark(trace) for mark in known)) if known else None
