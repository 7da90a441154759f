"""What counts as a run's results. Every command asks here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from rngtrace.model.trace import Probe, Process, Series, Trace, Watch


class Part(Enum):
    LINES = "the --result lines"
    FILES = "the --result-file files"
    PROBES = "the probed values"
    WATCHES = "what optimizers and envs produced"
    OUTPUT = "standard output"
    RETURNED = "the returned value"
    STATUS = "the exit status"


@dataclass(frozen=True)
class Results:
    parts: list[Part]
    status: int | None
    probes: list[Probe]
    lines: Sequence[str] | None = None
    files: Mapping[str, str] | None = None  # a digest for each path
    watches: dict[tuple[Process, Watch], Series] = field(default_factory=dict)


def _watches(trace: Trace) -> dict[tuple[Process, Watch], Series]:
    """Other threads and a pool's workers get their work in any order, so their steps can't be paired."""
    return {
        (process, watch): series
        for process in trace.processes
        for watch, series in process.watches.items()
        if watch.thread is None and not process.pooled
    }


def results_of(trace: Trace) -> Results:
    """The exit status, and what the user named. If they named nothing: optimizers, envs and the output."""
    ending, probes = trace.ending, trace.probes
    lines, files = (ending.lines, ending.files) if ending else (None, None)
    status = ending.status if ending and not (ending.stopped or ending.returned) else None
    named = {Part.LINES: lines is not None, Part.FILES: files is not None, Part.PROBES: any(p.values for p in probes)}
    watches = {} if any(named.values()) else _watches(trace)
    present = {**named, Part.WATCHES: bool(watches)}
    if ending and ending.output is not None and not any(named.values()):
        present[Part.RETURNED if ending.returned else Part.OUTPUT] = True
    present[Part.STATUS] = status is not None
    return Results([part for part in present if present[part]], status, probes, lines, files, watches)
