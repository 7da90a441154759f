"""Streams that belong to a pool's worker, and not to a task. Chance decides which task gets which of their numbers."""

from __future__ import annotations

from rngtrace.format.events import Action, SourceKind
from rngtrace.model import blame
from rngtrace.model.sources import Source
from rngtrace.model.trace import Slot, Stream, Trace


def outlives_its_task(stream: Stream, slot: Slot) -> bool:
    """Return whether the worker had the stream before its tasks began: from its parent, or from an initializer."""
    if not slot.process.pooled or not stream.stack:
        return slot.process.pooled and stream.action is Action.FORK
    made, drawn = (blame.own_frames(each.stack)[-3:] for each in (stream, slot))
    # Both come from the worker's loop, which calls an initializer on one line and the tasks on another.
    shared = zip(reversed(made), reversed(drawn), strict=False)
    return any(not one.user and one.function == other.function and one.line != other.line for one, other in shared)


def source_in(slot: Slot) -> Source:
    return Source(SourceKind.THREADS, blame.acting(slot.stack), process=slot.process)


def race_for_tasks(trace: Trace) -> Source | None:
    """Return the line at which several workers draw from such streams."""
    draws = [slot for stream in trace.streams for slot in stream.drawn_slots if outlives_its_task(stream, slot)]
    return source_in(draws[0]) if len({slot.process for slot in draws}) > 1 else None
