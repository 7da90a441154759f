"""Find each stream's parent: by spawning, by a copied state, or by a drawn value that became its seed."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from typing import Any

from rngtrace import events
from rngtrace.analysis.model import Process, Stream, Trace

_TRUSTED = 1 << 16  # a smaller value must be used at once: it could equal a literal seed by chance
_TRUSTED_WITH_OFFSET = 1 << 22
_MAX_OFFSET = 1024
_RECENT = 8
_WORD = (1 << 32) - 1


def _drop_discarded_entropy(process: Process) -> None:
    """`RandomState(1)`, unpickling and `Philox(key=)` fetch entropy and then overwrite it."""
    latest: dict[int, Stream] = {}
    saved = {id(stream) for *_, stream in process.saves}
    for stream in list(process.streams.values()):
        before = latest.get(stream.generator)
        latest[stream.generator] = stream
        if not before or before.source != events.ENTROPY or before.action != "new" or before.slots:
            continue
        if id(before) not in saved and (stream.action == "copy" or stream.stack == before.stack):
            del process.streams[before.id]
            if stream.action == "reseed":
                stream.action = "new"


def _merge_gymnasium_sequences(process: Process) -> None:
    """gymnasium makes a SeedSequence for each generator and drops it; to its users the two are one stream."""
    waiting: dict[object, Stream] = {}
    for stream in list(process.streams.values()):
        if not (stream.stack and stream.stack[0].module in ("gymnasium.utils.seeding", "gym.utils.seeding")):
            continue
        if stream.type == "SeedSequence":
            waiting[stream.seed] = stream
        elif sequence := waiting.pop(stream.seed, None):
            del process.streams[sequence.id]
            for name in ("source", "stack", "derived", "key", "pinned", "given", "blame", "parameter"):
                setattr(stream, name, getattr(sequence, name))


class _Index:
    """Streams by some key; a lookup prefers the latest one in the asker's own process."""

    def __init__(self) -> None:
        self._entries: dict[Any, list[tuple[float, Stream]]] = defaultdict(list)

    def add(self, key: Any, time: float, stream: Stream) -> None:
        self._entries[key].append((time, stream))
        self._entries[key, id(stream.process)].append((time, stream))

    def sort(self) -> None:
        for entries in self._entries.values():
            entries.sort(key=lambda entry: entry[0])

    def find(self, key: Any, asker: Stream) -> Stream | None:
        for scoped in (*((key, id(process)) for process in asker.process.lineage()), key):
            entries = self._entries.get(scoped, [])
            end = bisect_right(entries, asker.time, key=lambda entry: entry[0])
            for _, stream in reversed(entries[max(end - 2, 0) : end]):
                if stream is not asker:
                    return stream
        return None


def _by_value(stream: Stream, drawn: _Index) -> Stream | None:
    for word in stream.seed_words[:8]:
        if word >= _TRUSTED and (parent := drawn.find(word & _WORD, stream)):
            return parent
        for process in list(stream.process.lineage())[:2]:
            own = process is stream.process
            launch = stream.process.launch
            moment = stream.time if own or not launch else stream.process.header["time"]
            end = bisect_right(process.values, moment, key=lambda entry: entry[2])
            for value, at, _, parent in reversed(process.values[max(end - _RECENT, 0) : end]):
                if value == word and own and stream.at - at <= 1:
                    return parent
                if value >= _TRUSTED_WITH_OFFSET and (word - value) & _WORD <= _MAX_OFFSET:
                    return parent
    return None


def link_streams(trace: Trace) -> None:
    for process in trace.processes:
        _drop_discarded_entropy(process)
        _merge_gymnasium_sequences(process)
    by_id = {(stream.process.header["id"], stream.id): stream for stream in trace.streams}
    states, sequences, drawn = _Index(), _Index(), _Index()
    for process in trace.processes:
        for state, _, time, stream in process.saves:
            states.add(state, time, stream)
        for value, _, time, stream in process.values:
            if value >= _TRUSTED:
                drawn.add(value & _WORD, time, stream)
    for stream in trace.streams:
        if stream.library == "numpy" and stream.seed is not None:
            sequences.add((stream.seed, stream.path), stream.time, stream)
            if stream.type == "SeedSequence":
                sequences.add((stream.seed, stream.path, "sequence"), stream.time, stream)
        # `torch.initial_seed()` and `SeedSequence().entropy` hand entropy on as a plain number.
        if stream.source in events.UNSEEDED_SOURCES and isinstance(stream.seed, int):
            drawn.add(stream.seed & _WORD, stream.time, stream)
    for index in (states, sequences, drawn):
        index.sort()

    done: set[int] = set()
    by_dataloader: dict[int, Stream] = {}
    for stream in trace.streams:
        parent, link = None, stream.action
        if stream.parent_id:
            parent = by_id.get(stream.parent_id)
        elif stream.state:
            parent = states.find(stream.state, stream)
        elif stream.action == "spawn":
            parent = sequences.find((stream.seed, stream.path[:-1]), stream)
        elif stream.derived:
            parent, link = sequences.find((stream.seed, stream.path, "sequence"), stream), "sequence"
        elif stream.source == events.SEED:
            parent, link = _by_value(stream, drawn), "value"
            # A DataLoader scrambles its base seed for numpy; the worker's other seeds show where it came from.
            if stream.stack and stream.stack[0].function == "_worker_loop":
                parent = parent or by_dataloader.get(id(stream.process))
            if parent and stream.process.role == "dataloader":
                by_dataloader.setdefault(id(stream.process), parent)
        # Clocks on several hosts may disagree, so a parent can come later; it must only not be a descendant.
        if parent and parent is not stream and (id(parent) in done or stream not in parent.ancestors()):
            if id(parent) not in done or parent.root is not stream:
                stream.parent, stream.link, stream.root = parent, link, parent.root
                if link in ("fork", "copy", "restore"):
                    stream.label, stream.role = stream.label or parent.label, stream.role or parent.role
        done.add(id(stream))
    _settle(trace)


def _settle(trace: Trace) -> None:
    """Set each stream's final root and first use."""
    for stream in trace.streams:
        seen = {id(stream)}
        while stream.root.parent is not None and id(stream.root.root) not in seen:
            stream.root = stream.root.root
            seen.add(id(stream.root))
        if stream.series:
            stream.first_use = stream.series.slot(0)
    for stream in trace.streams:
        for ancestor in stream.ancestors() if stream.series else ():
            if ancestor.first_use is not None:
                break
            ancestor.first_use = stream.first_use
