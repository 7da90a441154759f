"""Find each stream's parent: by spawning, by a copied state, or by a drawn value that became its seed."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable

from rngtrace.format.events import UNSEEDED, UNSEEN, Action, Origin
from rngtrace.libraries.bookkeeping import reason_for_draw
from rngtrace.libraries.known import THROWAWAY_SEQUENCES
from rngtrace.model.trace import Derivation, Process, Slot, Stream, Trace

_TRUSTED = 1 << 16  # a smaller value must be used at once: it could equal a literal seed by chance
_TRUSTED_WITH_OFFSET = 1 << 22
_MAX_OFFSET = 1024
_RECENT = 8
_WORD = (1 << 32) - 1
_FROM_THE_SEQUENCE = "source stack stack_id derived key pinned given blame parameter offered lazy".split()


def _drop_discarded_entropy(process: Process) -> None:
    """`RandomState(1)`, unpickling and `Philox(key=)` fetch entropy and then overwrite it."""
    latest: dict[int, Stream] = {}
    saved = {save.stream for save in process.saves}
    for stream in list(process.streams.values()):
        before = latest.get(stream.generator)
        latest[stream.generator] = stream
        if not before or before.source is not Origin.ENTROPY or before.action is not Action.NEW or before.slots:
            continue
        if before not in saved and (stream.action is Action.COPY or stream.stack == before.stack):
            del process.streams[before.id]
            if stream.action is Action.RESEED:
                stream.action = Action.NEW


def _merge_throwaway_sequences(process: Process) -> None:
    """Some libraries make a sequence for each generator and drop it; to their users the two are one stream."""
    waiting: dict[object, Stream] = {}
    for stream in list(process.streams.values()):
        if not (stream.stack and stream.stack[0].module in THROWAWAY_SEQUENCES):
            continue
        if stream.is_sequence:
            waiting[stream.seed] = stream
        elif sequence := waiting.pop(stream.seed, None):
            del process.streams[sequence.id]
            for name in _FROM_THE_SEQUENCE:
                setattr(stream, name, getattr(sequence, name))


class _Index:
    """Streams by some key; a lookup prefers the latest one in the asker's own process, then in its ancestors."""

    def __init__(self) -> None:
        self._entries: dict[tuple[Hashable, Process | None], list[tuple[float, Stream]]] = defaultdict(list)

    def add(self, key: Hashable, time: float, stream: Stream) -> None:
        self._entries[key, None].append((time, stream))
        self._entries[key, stream.process].append((time, stream))

    def sort(self) -> None:
        for entries in self._entries.values():
            entries.sort(key=lambda entry: entry[0])

    def find(self, key: Hashable, asker: Stream) -> Stream | None:
        for process in (*asker.process.lineage(), None):
            entries = self._entries.get((key, process), [])
            end = bisect_right(entries, asker.time, key=lambda entry: entry[0])
            for _, stream in reversed(entries[max(end - 2, 0) : end]):
                if stream is not asker:
                    return stream
        return None


def _by_recent_value(stream: Stream, word: int) -> Stream | None:
    """A small value that was drawn just now, or a large one that got an offset, as in `base + rank`."""
    for process in list(stream.process.lineage())[:2]:
        own = process is stream.process
        moment = stream.time if own or not stream.process.launch else stream.process.header.time
        end = bisect_right(process.values, moment, key=lambda drawn: drawn.time)
        for drawn in reversed(process.values[max(end - _RECENT, 0) : end]):
            used_at_once = drawn.value == word and own and stream.at - drawn.at <= 1
            if used_at_once or (drawn.value >= _TRUSTED_WITH_OFFSET and (word - drawn.value) & _WORD <= _MAX_OFFSET):
                return drawn.stream
    return None


class _Parents:
    """Answers, for streams in order of time, which stream each came from."""

    def __init__(self, trace: Trace) -> None:
        # Only what will be asked for is indexed: a run may have a generator for each sample.
        addresses = {stream.parent_address for stream in trace.streams if stream.parent_address}
        self._by_address = {s.address: s for s in (trace.streams if addresses else ()) if s.address in addresses}
        self._spawning_seeds = {stream.seed for stream in trace.streams if stream.action is Action.SPAWN}
        self._states, self._paths, self._sequences, self._drawn = _Index(), _Index(), _Index(), _Index()
        self._first_in_worker: dict[Process, Stream] = {}
        for process in trace.processes:
            for save in process.saves:
                self._states.add(save.state, save.time, save.stream)
            for drawn in process.values:
                if drawn.value >= _TRUSTED:
                    self._drawn.add(drawn.value & _WORD, drawn.time, drawn.stream)
        for stream in trace.streams:
            self._add_seed(stream)
        for index in (self._states, self._paths, self._sequences, self._drawn):
            index.sort()

    def _add_seed(self, stream: Stream) -> None:
        if stream.profile.sequence_type and stream.seed is not None:
            if stream.seed in self._spawning_seeds:
                self._paths.add((stream.seed, stream.path), stream.time, stream)
            if stream.is_sequence:
                self._sequences.add((stream.seed, stream.path), stream.time, stream)
        # `torch.initial_seed()` and `SeedSequence().entropy` hand entropy on as a plain number.
        if stream.source in UNSEEDED and isinstance(stream.seed, int):
            self._drawn.add(stream.seed & _WORD, stream.time, stream)

    def of(self, stream: Stream) -> tuple[Stream | None, Action | Derivation]:
        if stream.parent_address:
            return self._by_address.get(stream.parent_address), stream.action
        if stream.state:
            return self._states.find(stream.state, stream), stream.action
        if stream.action is Action.SPAWN:
            return self._paths.find((stream.seed, stream.path[:-1]), stream), stream.action
        if stream.derived:
            return self._sequences.find((stream.seed, stream.path), stream), Derivation.SEQUENCE
        if stream.source is Origin.SEED:
            return self._by_sibling(stream, self._by_value(stream)), Derivation.VALUE
        return None, stream.action

    def _by_value(self, stream: Stream) -> Stream | None:
        for word in stream.seed_words[:8]:
            exact = self._drawn.find(word & _WORD, stream) if word >= _TRUSTED else None
            if parent := exact or _by_recent_value(stream, word):
                return parent
        return None

    def _by_sibling(self, stream: Stream, parent: Stream | None) -> Stream | None:
        """A worker may scramble its base seed for one library; its other seeds show where that came from."""
        function = stream.process.role.seeded_in
        if function and parent:
            self._first_in_worker.setdefault(stream.process, parent)
        elif stream.stack and stream.stack[0].function == function:
            return self._first_in_worker.get(stream.process)
        return parent


def _is_descendant(candidate: Stream, stream: Stream, linked: set[Stream]) -> bool:
    """Clocks on several hosts may disagree, so a parent can come later; it must only not close a circle."""
    if candidate in linked:
        return candidate.root is stream  # short, where walking up a chain of a million seeds is not
    return candidate is stream or stream in candidate.ancestors()


def link_streams(trace: Trace) -> None:
    for process in trace.processes:
        _drop_discarded_entropy(process)
        _merge_throwaway_sequences(process)
    parents = _Parents(trace)
    linked: set[Stream] = set()
    for stream in trace.streams:
        parent, link = parents.of(stream)
        if parent and not _is_descendant(parent, stream, linked):
            stream.parent, stream.link, stream.farthest_ancestor = parent, link, parent.root
            if link in (Action.FORK, Action.COPY, Action.RESTORE):
                stream.label, stream.role = stream.label or parent.label, stream.role or parent.role
        linked.add(stream)
    _find_words_handed_out(trace)
    _settle(trace)
    for stream in trace.streams:  # compiled code may use a key unseen
        if stream.is_key and stream.source is Origin.SEED and not stream.first_use:
            stream.first_use = stream.handed_out = _handing_out(stream, UNSEEN, stream.at, stream.time)


def _handing_out(stream: Stream, method: str, at: int, time: float) -> Slot:
    return Slot(stream.process, -1, stream, method, stream.stack, stream.stack_id or 0, at, time)


def _find_words_handed_out(trace: Trace) -> None:
    """A sequence's words exist to seed something. If that is no traced generator, it is one in C."""
    words = [drawn for process in trace.processes for drawn in process.values if drawn.stream.is_sequence]
    taken = {word for stream in trace.streams if stream.parent for word in stream.seed_words} if words else set()
    for drawn in words:
        stream = drawn.stream
        if drawn.value not in taken and not stream.handed_out and not reason_for_draw(stream.stack):
            stream.handed_out = _handing_out(stream, "generate_state", drawn.at, drawn.time)


def _settle(trace: Trace) -> None:
    """Set each stream's final root and first use."""
    for stream in trace.streams:
        seen = {stream}
        while stream.root.parent is not None and stream.root.root not in seen:
            stream.farthest_ancestor = stream.root.root
            seen.add(stream.root)
        stream.first_use = stream.series.slot(0) if stream.series else stream.handed_out
    for stream in trace.streams:
        for ancestor in stream.ancestors() if stream.series or stream.handed_out else ():
            if ancestor.first_use is not None:
                break
            ancestor.first_use = stream.first_use
