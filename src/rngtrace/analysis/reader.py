"""Build a `Trace` from a run's events."""

from __future__ import annotations

import os
from array import array
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from rngtrace import bookkeeping, events
from rngtrace.analysis import lineage
from rngtrace.analysis.files import Damage, find_run, read_events
from rngtrace.analysis.model import Block, Frame, Launch, Probe, Process, Series, Slot, Stack, Stream, Trace
from rngtrace.errors import RngtraceError
from rngtrace.events import Event

MAX_DRAWS = 2_000_000_000
_MAX_DAMAGE = 1000
_COPIED = ("name text derived forked inherited key pinned given call blame parameter thread state found").split()
_COPIED += ["snapshot", "label", "role", "owner"]


class _ProcessReader:
    """Takes one process's events, one method for each kind."""

    def __init__(self, trace: Trace, header: Event, path: Path, script: Callable[[], str | None]) -> None:
        self.trace, self._script = trace, script
        self.process = Process(header, header["name"], str(path))
        self._stacks: dict[int, Stack] = {}
        self._bookkeeping: dict[int, str | None] = {}
        self.position = header["at"]

    def take(self, event: Event) -> None:
        process, kind = self.process, event["event"]
        if kind != "draws" and (not process.positions or event["at"] >= process.positions[-1]):
            process.positions.append(event["at"])
            process.times.append(event["time"])
        if kind in ("library", "setting", "blind", "unseen"):
            fact = event.get("version", event.get("value", event.get("reason", "")))
            process.facts.setdefault(kind, {})[event["name"]] = fact
        elif handler := getattr(self, f"_on_{kind}", None):
            handler(event)

    def _on_stack(self, event: Event) -> None:
        frames = []
        for frame in event["frames"]:
            # cloudpickle drops the file name of code from the main script, and keeps its lines.
            file = (self._script() if frame["file"] == "<dynamic-code>" else None) or frame["file"]
            module = frame.get("module", "").replace("__mp_main__", "__main__")
            reads = tuple(frame["reads"]) if "reads" in frame else None
            marks = (frame.get("user", False), reads, frame.get("timer"), frame.get("feeds", False))
            frames.append(Frame(file, frame["line"], frame["function"], module, *marks))
        self._stacks[event["id"]] = tuple(frames)
        self._bookkeeping[event["id"]] = bookkeeping.reason_for_draw((f.module, f.function, f.user) for f in frames)

    def _on_source(self, event: Event) -> None:
        self.trace.sources[event["file"]] = event["digest"]

    def _on_block(self, event: Event) -> None:
        self.process.entry = self._stacks[event["stack"]]

    def _on_stream(self, event: Event) -> None:
        seed = events.decode_seed(event["seed"]) if "seed" in event else None
        # Within a process the order of events is certain, even if the clock steps back.
        last = next(reversed(self.process.streams.values()), None)
        self.process.streams[event["id"]] = Stream(
            self.process,
            event["id"],
            event["at"],
            max(event["time"], last.time if last else 0),
            event["action"],
            event["source"],
            event["library"],
            event["type"],
            event["generator"],
            stack=self._stacks[event["stack"]] if "stack" in event else (),
            seed=tuple(seed) if isinstance(seed, list) else seed,
            path=tuple(int(part, 16) if isinstance(part, str) else part for part in event.get("path", ())),
            scope=tuple(event.get("scope", ())),
            parent_id=tuple(event["parent"]) if "parent" in event else None,
            **{name: event[name] for name in _COPIED if name in event},
        )

    def _on_label(self, event: Event) -> None:
        if stream := self.process.streams.get(event["stream"]):  # an inherited stream brings its label along
            stream.label, stream.role, stream.owner = event["label"], event.get("role"), event.get("owner")

    def _on_slot(self, event: Event) -> None:
        stream = self.process.streams[event["stream"]]
        slot = self._new_slot(event, stream, event["method"])
        slot.bookkeeping = self._bookkeeping[event["stack"]]
        slot.evaluation, slot.state = event.get("evaluation", False), event.get("state")
        slot.population, slot.scope = event.get("population"), tuple(event.get("scope", ()))
        stream.slots.append(slot)
        if not slot.bookkeeping:
            if stream.series is None:
                stream.series = Series(self.process)
            slot.series = stream.series

    def _on_watch(self, event: Event) -> None:
        slot = self._new_slot(event, None, event["name"])
        slot.series = self.process.watches.setdefault((slot.method, slot.thread), Series(self.process))

    def _new_slot(self, event: Event, stream: Stream | None, method: str) -> Slot:
        stack = self._stacks[event["stack"]]
        if event["id"] in self.process.slots:
            raise ValueError("a slot is declared twice")
        slot = Slot(event["id"], stream, method, stack, event["at"], event["time"], event.get("thread"))
        self.process.slots[slot.id] = slot
        return slot

    def _on_draws(self, event: Event) -> None:
        block = Block(event["first"], event["count"], event["order"], event["digests"])
        if block.first + block.count - self.process.header["at"] > MAX_DRAWS:
            raise RngtraceError(f"{self.process.path} holds more than the limit of {MAX_DRAWS:,} draws for a process")
        if block.first < self.position:
            raise ValueError("these draws were already given")
        gap, self.position = block.first > self.position, block.first + block.count
        self.add_draws(block, *block.unpack())
        if gap:
            raise ValueError("draws are missing before this line")

    def add_draws(self, block: Block, order: array[int], digests: array[int]) -> None:
        slots, counts = self.process.slots, Counter(order)
        series_of = {number: slots[number].series for number in counts}
        for number, count in counts.items():
            slots[number].count += count
        self.process.blocks.append(block)
        members = {id(series): series for series in series_of.values()}
        for series in members.values():
            if series is not None:
                series.offsets.append(len(series.order))
                series.blocks.append(block)
                if len(members) == 1:
                    series.order += order
                    series.digests += digests
        if len(members) > 1:
            for number, digest in zip(order, digests, strict=True):
                if (series := series_of[number]) is not None:
                    series.order.append(number)
                    series.digests.append(digest)

    def _on_save(self, event: Event) -> None:
        self.process.saves.append((event["state"], event["at"], event["time"], self.process.streams[event["stream"]]))

    def _on_values(self, event: Event) -> None:
        stream = self.process.streams[event["stream"]]
        self.process.values += [(int(value, 16), event["at"], event["time"], stream) for value in event["values"]]

    def _on_scope(self, event: Event) -> None:
        self.process.scopes.append((event["at"], event.get("thread"), tuple(event["path"])))

    def _on_probe(self, event: Event) -> None:
        probe = Probe(
            self.process,
            event["name"],
            event["values"],
            event.get("unread", []),
            self._stacks[event["stack"]],
            event["at"],
            event["time"],
            event.get("thread"),
            tuple(event.get("scope", ())),
        )
        self.process.probes.append(probe)

    def _on_launch(self, event: Event) -> None:
        stack, foreign = self._stacks[event["stack"]], event.get("foreign", False)
        launch = Launch(self.process, event["how"], event.get("name"), stack, event["time"], foreign)
        self.process.launches[event["id"]] = launch

    def _on_fault(self, event: Event) -> None:
        self.process.fault = event["reason"]

    def _on_end(self, event: Event) -> None:
        process = self.process
        process.ended, process.failed, process.running = True, event.get("failed", False), event.get("running", ())
        if event["at"] != self.position:
            raise ValueError("draws are missing before this line")

    def finish(self, tail: Path | None) -> None:
        process = self.process
        if not process.ended and tail is not None:
            self._read_tail(tail)
        # Where the log says nothing, a slot still stands for its first draw.
        if process.header["level"] == "seeds" or not (process.ended or process.has_tail):
            for slot in process.slots.values():
                if not slot.count and slot.stream:
                    slot.count = 1
                    if slot.series is not None:
                        slot.series.order.append(slot.id)
                        slot.series.digests.append(0)

    def _read_tail(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                data = file.read(events.TAIL_BYTES + 1)
        except OSError:
            return
        if len(data) != events.TAIL_BYTES:
            return
        header = array("Q", data[: events.TAIL_HEADER_BYTES])
        first, count = header[events.TAIL_FIRST], header[events.TAIL_COUNT]
        if header[events.TAIL_FAULT]:
            self.process.fault = self.process.fault or "a write failed, as on a full disk"
        if count > events.BLOCK_DRAWS or first > self.position:
            return
        if first == self.position:  # otherwise these reached a block just before the kill
            order = array("I", data[events.TAIL_HEADER_BYTES :][: 4 * count])
            digests = array("H", data[events.TAIL_DIGESTS_START :][: 2 * count])
            if not self.process.slots.keys() >= set(order):  # still running, or the file was cut short
                return
            self.add_draws(Block(first, count, events.pack(order), events.pack(digests)), order, digests)
        self.process.has_tail, self.process.idle = True, bool(header[events.TAIL_IDLE])


def _read_file(trace: Trace, path: Path, progress: Callable[[int], None] | None) -> None:
    def script() -> str | None:
        return next((p.header.get("script") for p in trace.processes if "parent" not in p.header), None)

    readers: list[_ProcessReader] = []
    for event in read_events(path, progress):
        if isinstance(event, Damage):
            (trace.cut_lines if event.cut else trace.damage).append(f"{event.where}: {event.reason}")
        elif event["event"] == "command":
            trace.command = event
        else:
            if event["event"] == "process":
                readers.append(_ProcessReader(trace, event, path, script))
                trace.processes.append(readers[-1].process)
            try:
                readers[-1].take(event)
            except LookupError:
                trace.damage.append(f"{path}:{event['line']}: it refers to a line that is missing")
            except ValueError as error:
                trace.damage.append(f"{path}:{event['line']}: {error}")
        if len(trace.damage) > _MAX_DAMAGE:
            raise RngtraceError(f"{path} has more than {_MAX_DAMAGE} damaged lines; the first is {trace.damage[0]}")
    tail = path.with_name(path.name.removesuffix(".gz").removesuffix(".jsonl") + ".tail")
    for reader in readers:
        reader.finish(tail if len(readers) == 1 else None)


def _link_processes(trace: Trace) -> None:
    trace.processes.sort(key=lambda process: process.header["time"])
    by_id: dict[str, list[Process]] = {}
    names: Counter[str] = Counter()
    for process in trace.processes:
        by_id.setdefault(process.header["id"], []).append(process)
        names[process.name] += 1
        if names[process.name] > 1:  # from another host
            process.name += f"#{names[process.name]}"
    for process in trace.processes:
        for parent in by_id.get(process.header.get("parent", ""), []):
            if parent is not process and process.launch is None:
                process.parent, process.launch = parent, parent.launches.get(process.header.get("launch", -1))
        if process.launch:
            process.launch.joined = True


def read_trace(path: str | os.PathLike[str], progress: Callable[[float], None] | None = None) -> Trace:
    """`progress` is told now and then what share has been read."""
    folder, files = find_run(path)
    trace = Trace(str(folder))
    total, done, told = sum(file.stat().st_size for file in files) or 1, 0, 0

    def count(size: int) -> None:
        nonlocal done, told
        done += size
        if progress and done - told > 1 << 18:
            told = done
            progress(min(done / total, 1.0))

    for file in sorted(files, key=lambda file: not file.name.startswith(("main.", "rank-"))):
        _read_file(trace, file, count if progress else None)
    if not (trace.processes or trace.command or trace.damage or trace.cut_lines):
        raise RngtraceError(f"{folder} is empty")
    _link_processes(trace)
    lineage.link_streams(trace)
    return trace
