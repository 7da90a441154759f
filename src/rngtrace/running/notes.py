"""Give a run a file for its notes, and read them when it has ended."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from rngtrace.format.decoding import decode_as
from rngtrace.format.notes import Moment, Note
from rngtrace.model.produced import NotedSketches, Notes, Printer, SetOrder


@contextmanager
def file_for_notes() -> Iterator[str]:
    descriptor, path = tempfile.mkstemp(prefix="rngtrace-")
    os.close(descriptor)
    owner = os.getpid()
    try:
        yield path
    finally:
        if os.getpid() == owner:  # a checked function's forked child may come through here too
            Path(path).unlink(missing_ok=True)


def _take(notes: Notes, kind: Note, *items: Any) -> None:
    if kind == Note.NAME:
        notes.names.add(items[0])
    elif kind == Note.UUID:
        notes.uuids.append((items[0], items[1]))
    elif kind == Note.TOKEN:
        notes.tokens.append(items[0])
    elif kind == Note.ADDRESS:
        notes.addresses.update(items)
    elif kind == Note.GAUGE:
        notes.gauges.setdefault(items[0], []).append(items[1])
    elif kind == Note.START:
        notes.starts[items[0]] = items[1]
    elif kind == Note.ORDER:
        notes.orders.setdefault(items[0], SetOrder([], items[2])).hashes.append(items[1])
    elif kind == Note.REORDERED:
        notes.reordered_users_set |= items[0]
    elif kind == Note.MOMENT:
        notes.moments.setdefault((items[0], items[1]), {})[items[2]] = decode_as(Moment, items[3])
    elif kind == Note.BATCH:
        notes.batches.setdefault((items[0], items[1]), {})[items[2]] = items[3]
    elif kind == Note.SKETCHES:
        notes.sketches.setdefault(items[0], NotedSketches()).append(items[1])
    elif kind == Note.METRICS:
        for name, number in items[2]:
            notes.metrics.setdefault(name, {}).setdefault(Printer(items[0], items[1]), []).append(number)
    elif kind == Note.COUNTS:
        notes.counts[items[0]] = items[1]
    elif kind == Note.COUNTS_AT_A_SAVE:
        notes.counts_at_saves.setdefault(items[0], []).append(items[1])


def read_notes(path: str | None, since: float) -> Notes:
    """Read what there is. Without a note, some noise may pass for a result, but never the reverse."""
    notes = Notes(since=since, boot=time.time() - time.monotonic())
    with suppress(OSError):
        for line in Path(path).read_bytes().splitlines() if path else ():
            with suppress(orjson.JSONDecodeError):  # it is still being written
                _take(notes, *orjson.loads(line))
        notes.last_pid = int(Path("/proc/loadavg").read_bytes().split()[-1])
    return notes
