"""The readable event log."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from rngtrace.format.codec import encode_seed
from rngtrace.format.describing import describe_stream
from rngtrace.format.events import Action, StreamEvent
from rngtrace.format.frames import Frame
from rngtrace.model import blame
from rngtrace.model.trace import Process, Stream, Trace
from rngtrace.report.text import file_line
from rngtrace.views.tree import seeding_frame
from rngtrace.words import in_scope, plural

KINDS = (*(action.value for action in Action), "draws", "probe", "launch")


@dataclass
class Entry:
    key: tuple[str, str, int]  # the same each time a growing run is read
    time: float
    process: Process
    kind: str
    frame: Frame | None
    stream: Stream | None
    text: str

    def line(self) -> str:
        stream = f"  [{self.stream.title} #{self.stream.id}]" if self.stream else ""
        return f"{self.text}{stream}"


def _at(frame: Frame | None) -> str:
    return f" at {file_line(frame.file, frame.line)} {frame.function}" if frame else ""


def _stream_entry(stream: Stream) -> Entry:
    frame = seeding_frame(stream.stack)
    # Libraries reseed an object by giving it a new generator.
    reseeds = stream.action is Action.NEW and frame is not None and frame.function in ("seed", "reseed")
    action = Action.INHERIT if stream.inherited else Action.RESEED if reseeds else stream.action
    seed, caller = None if stream.seed is None else encode_seed(stream.seed), blame.locate(frame)
    event = StreamEvent(
        action=action, source=stream.source, seed=seed, path=stream.path, text=stream.text, caller=caller
    )
    text = describe_stream(event) + in_scope(stream.scope or ())
    return Entry((stream.process.name, "", stream.id), stream.time, stream.process, action.value, frame, stream, text)


def _process_entries(process: Process, counted: bool) -> Iterator[Entry]:
    for stream in process.streams.values():
        yield _stream_entry(stream)
        # The first draws are told apart by their whole call chain; here a line of code is one entry.
        sites: dict[tuple[Frame | None, str, str | None], list[int]] = {}
        for index, slot in enumerate(stream.slots):
            frame = blame.acting(slot.stack).frame
            sites.setdefault((frame and frame._replace(column=None), slot.method, slot.thread), []).append(index)
        for (frame, method, thread), indices in sites.items():
            slot, count = stream.slots[indices[0]], sum(stream.slots[index].count for index in indices)
            text = f"draws{_at(frame)}, {plural(count, 'call') + ' of ' if counted else ''}{method}"
            text += (f", path {stream.path}" if stream.path else "") + (f", in {thread}" if thread else "")
            text += in_scope(slot.scope) + (f", for {slot.bookkeeping}" if slot.bookkeeping else "")
            yield Entry((process.name, "", slot.id), slot.time, process, "draws", frame, stream, text)
    for number, probe in enumerate(process.probes):
        frame = blame.acting(probe.stack).frame
        value = probe.values[probe.name].text if probe.name in probe.values else plural(len(probe.values), "value")
        text = f"probe{_at(frame)}, {probe.name} is {value}{in_scope(probe.scope)}"
        yield Entry((process.name, "probe", number), probe.time, process, "probe", frame, None, text)
    for number, launch in process.launches.items():
        frame = blame.user_frame(launch.stack)
        if launch.name:
            text = f"launch{_at(frame)}, {launch.name}"
            yield Entry((process.name, "", number), launch.time, process, "launch", frame, None, text)


def entries(trace: Trace, counted: bool = True) -> list[Entry]:
    counted = counted and trace.counts_draws
    return sorted((e for process in trace.processes for e in _process_entries(process, counted)), key=lambda e: e.time)


@dataclass
class Filter:
    process: str | None = None
    stream: str | None = None
    file: str | None = None
    kind: str | None = None

    def __call__(self, entry: Entry) -> bool:
        stream, wanted = entry.stream, (self.stream or "").removeprefix("#")
        by_stream = stream is not None and (str(stream.id) == wanted if wanted.isdigit() else wanted in stream.title)
        return (
            (self.process is None or self.process in entry.process.name)
            and (self.stream is None or by_stream)
            and (self.file is None or (entry.frame is not None and self.file in entry.frame.file))
            and self.kind in (None, entry.kind)
        )
