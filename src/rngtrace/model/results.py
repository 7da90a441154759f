"""What counts as a run's results. Every command asks here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum

from rngtrace.model.trace import Probe, Process, Series, Trace, Watch


class Basis(Enum):
    """The first of these that a run has is what it is judged by."""

    LINES = "the --result lines"
    PROBES = "the probed values"
    WATCHES = "what optimizers and envs produced"
    OUTPUT = "the output"


@dataclass(frozen=True)
class Results:
    basis: Basis
    status: int | None
    probes: list[Probe]
    lines: Sequence[str] | None = None
    watches: dict[tuple[Process, Watch], Series] = field(default_factory=dict)
    output: str | None = None

    def _value(self) -> object:
        probed = Counter((leaf, p.scope, value.digest) for p in self.probes for leaf, value in p.values.items())
        watched = {(process.name, watch): series.digests for (process, watch), series in self.watches.items()}
        return self.basis, self.status, probed, self.lines, watched, self.output

    def match(self, other: Results) -> bool:
        return self._value() == other._value()


def results_of(trace: Trace) -> Results:
    """What the user chose to compare replaces what would be compared by default."""
    ending, probes = trace.ending, trace.probes
    status = ending.status if ending else None
    if ending and ending.lines is not None:
        return Results(Basis.LINES, status, probes, lines=ending.lines)
    if any(probe.values for probe in probes):
        return Results(Basis.PROBES, status, probes)
    # Other threads and a pool's workers get their work in any order, so their steps can't be paired.
    watches = {
        (process, watch): series
        for process in trace.processes
        for watch, series in process.watches.items()
        if watch.thread is None and not process.pooled
    }
    if watches:
        return Results(Basis.WATCHES, status, probes, watches=watches)
    return Results(Basis.OUTPUT, status, probes, output=ending.output if ending else None)
