"""What `run --seed` does not make repeat, as far as the one run shows."""

from __future__ import annotations

from collections.abc import Iterator

from rngtrace.diagnosis.stored_runs import audit
from rngtrace.model import blame
from rngtrace.model.trace import Slot, Trace
from rngtrace.report.findings import Severity
from rngtrace.report.text import file_line
from rngtrace.streams.pools import race_for_tasks


def _at(place: blame.Place) -> str:
    return f" at {file_line(*place.site.file_line)}" if place.site else ""


def _draw_at(slot: Slot) -> str:
    return _at(blame.acting(slot.stack))


def why_it_may_not_repeat(trace: Trace) -> Iterator[str]:
    pooled = [slot for s in trace.streams if s.root.from_seed and s.in_a_pool for slot in s.drawn_slots]
    race = race_for_tasks(trace)
    if pooled or race:
        where = _draw_at(pooled[0]) if pooled else _at(race.place if race else blame.Place())
        yield f"the draws{where} are in a pool, which hands its tasks to whichever worker is free; give each task a seed"
    for stream in trace.streams:
        if len({slot.thread for slot in stream.drawn_slots}) > 1:
            threaded = next(slot for slot in stream.drawn_slots if slot.thread)
            yield f"threads take turns on {stream.title}{_draw_at(threaded)}; give each its own generator"
            break
    for cause in audit(trace).causes if trace.processes else ():
        if cause.makes_runs_differ and cause.severity is not Severity.NOTE:
            yield cause.wording().message + _at(cause.place)
