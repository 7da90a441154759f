"""Tell which processes of a run are ranks, and which of those work together."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from weakref import WeakKeyDictionary

from rngtrace.libraries.profile import RANK
from rngtrace.model.trace import Process, Trace

Job = Mapping[int, Process]  # by rank
_jobs: WeakKeyDictionary[Trace, list[Job]] = WeakKeyDictionary()


def _rank_of(process: Process, launchers: set[Process | None]) -> int | None:
    """The library that joins the ranks knows best. A process that starts ranks itself only has the variable."""
    if process.training.joined:
        return process.training.joined.rank
    named = re.search(r"rank-(\d+)(#\d+)*$", process.name)
    return int(named[1]) if named and process.role is RANK and process not in launchers else None


def jobs_of(trace: Trace) -> list[Job]:
    """Return each set of several ranks. A program may start one after another, or several side by side."""
    if trace not in _jobs:
        launchers = {process.parent for process in trace.processes if process.role is RANK or process.training.joined}
        jobs: dict[Hashable, dict[int, Process]] = defaultdict(dict)
        earlier: Counter[Hashable] = Counter()
        for process in trace.processes:
            if (rank := _rank_of(process, launchers)) is not None:
                meeting_place = process.training.joined and process.training.joined.job
                earlier[meeting_place, rank] += 1
                jobs[meeting_place, earlier[meeting_place, rank]][rank] = process
        _jobs[trace] = [dict(sorted(job.items())) for job in jobs.values() if len(job) > 1]
    return _jobs[trace]


def working_for(trace: Trace) -> dict[Process, Process]:
    """Return the rank that each process is, or works for."""
    ranks = {process for job in jobs_of(trace) for process in job.values()}
    found = {p: next((link for link in p.lineage() if link in ranks), None) for p in (trace.processes if ranks else ())}
    return {process: rank for process, rank in found.items() if rank}
