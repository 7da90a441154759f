"""A run as rows, for data frames and for the report's table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from rngtrace.extras import require
from rngtrace.format.frames import Frame
from rngtrace.model import blame
from rngtrace.model.trace import Stream, Trace
from rngtrace.report.text import short_path
from rngtrace.views import log
from rngtrace.views.tree import seed_text, seeding_frame

Row = tuple[Any, ...]
_PLACE = ("file", "line", "function")


def _place(frame: Frame | None) -> Row:
    return (short_path(frame.file), frame.line, frame.function) if frame else (None, None, None)


def _label(stream: Stream | None) -> str | None:
    return f"{stream.process.name}#{stream.id}" if stream else None


def stream_rows(trace: Trace) -> Iterator[Row]:
    for s in trace.streams:
        origin = (s.action.value, s.source.value, seed_text(s), s.path, _label(s.parent), s.unseeded)
        draws = s.draws if trace.counts_draws else None
        yield (
            _label(s),
            s.process.name,
            s.title,
            s.library,
            *origin,
            bool(s.series),
            draws,
            *_place(seeding_frame(s.stack)),
        )


def _draw_rows(trace: Trace) -> Iterator[Row]:
    counts: Counter[Row] = Counter()
    for stream in trace.streams:
        for slot in stream.slots:
            site = (slot.method, *_place(blame.acting(slot.stack).frame), slot.thread, slot.bookkeeping)
            row = (_label(stream), stream.process.name, stream.title, *site)
            counts[row] += slot.count
    return ((*row, count if trace.counts_draws else None) for row, count in counts.items())


def _event_rows(trace: Trace) -> Iterator[Row]:
    for entry in log.entries(trace):
        seconds = entry.time - trace.header.time
        yield seconds, entry.process.name, entry.kind, _label(entry.stream), *_place(entry.frame), entry.text


def _probe_rows(trace: Trace) -> Iterator[Row]:
    for process in trace.processes:
        steps: Counter[str] = Counter()
        for probe in process.probes:
            steps[probe.name] += 1
            for name, (digest, text) in probe.values.items():
                try:
                    value = float(text)
                except ValueError:
                    value = None
                yield process.name, name, steps[probe.name], " / ".join(probe.scope), value, text, digest


STREAM_COLUMNS = (
    *"stream process name library action source seed path parent from_entropy drawn draws".split(),
    *_PLACE,
)
_TABLES = {
    "streams": (stream_rows, STREAM_COLUMNS),
    "draws": (_draw_rows, ("stream", "process", "name", "method", *_PLACE, "thread", "bookkeeping", "draws")),
    "events": (_event_rows, ("seconds", "process", "kind", "stream", *_PLACE, "text")),
    "probes": (_probe_rows, ("process", "name", "step", "scope", "value", "text", "digest")),
}


def data_frame(name: str, trace: Trace) -> Any:
    rows, columns = _TABLES[name]
    frame = require("pandas", "notebook").DataFrame(list(rows(trace)), columns=list(columns))
    return frame.astype({"line": "Int64"}) if "line" in columns else frame
