"""Streams: a generator from one seeding to the next, and where its state came from."""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rngtrace import events
from rngtrace.events import ENTROPY, NEVER_SEEDED, SEED, STATE, UNKNOWN, Seed
from rngtrace.record.recorder import guarded, recorder, scope_path, thread_name, thread_state
from rngtrace.record.speedups import speedups
from rngtrace.record.stacks import Stack, current_stack, follow_none, library_call
from rngtrace.record.system import real

WHOLE_CHAIN_DRAWS = 32
_MAX_WATCHED = 256
_MAX_SAVES = 256


class Library:
    """How the tracer reads one library's generators. Each adapter in `hooks` has a subclass."""

    name = ""
    entropy_bytes = 16

    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}  # each live generator's current stream
        self.watched: dict[int, tuple[Any, str]] = {}  # generators that can be drawn from unseen, and their state
        self.saves: dict[tuple[int, str], Stream] = {}  # the latest, by generator and state
        LIBRARIES.append(self)

    def key(self, generator: Any) -> int:
        return id(generator)

    def anchor(self, generator: Any) -> object | None:
        """An object that takes a weak reference and dies with the generator."""
        return generator  # type: ignore[no-any-return]

    def type_name(self, generator: Any) -> str:
        return type(generator).__name__

    def global_name(self, generator: Any) -> str | None:
        raise NotImplementedError

    def state_digest(self, generator: Any) -> str:
        raise NotImplementedError

    def snapshot(self, generator: Any) -> Any:
        """The whole state, as JSON data."""
        raise NotImplementedError

    def restore(self, generator: Any, snapshot: Any) -> None:
        raise NotImplementedError

    def is_traced(self, generator: Any) -> bool:
        return True

    def method_name(self, method: str, stack: Stack) -> str:
        return method

    def adopt(self, generator: Any) -> Stream:
        """The stream of a generator that was set up unseen."""
        return open_stream(self, generator, "inherit", UNKNOWN, None, announce=False)

    def remember(self, generator: Any, stream: Stream) -> None:
        key = self.key(generator)
        self.streams[key] = stream
        speedups.forget()
        anchor = self.anchor(generator)
        if anchor is not None:
            # No Python in the callback: an exception from a signal handler would be lost there.
            stream.anchor = weakref.ref(anchor, partial(self.streams.pop, key))

    def forget_all(self) -> None:
        self.streams.clear()
        self.watched.clear()
        self.saves.clear()
        speedups.forget()


LIBRARIES: list[Library] = []


class Stream:
    def __init__(self, fields: events.Event, stack: Stack | None) -> None:
        self.id = next(recorder.ids)
        self.fields, self.stack = fields, stack
        self.process = recorder.process_id
        self.generation = 0  # files opened up to this generation know the stream
        self.unseeded = fields["source"] in events.UNSEEDED_SOURCES
        self.anchor: weakref.ref[Any] | None = None
        self.saved = False
        self.left_at: str | None = None  # its state when the generator got another
        self.wrapped = False  # numpy only: a Generator has been built around the bit generator
        self.slots: dict[Hashable, Any] = {}
        self.start_afresh()

    def start_afresh(self) -> None:
        self.slots.clear()
        self.drawn = False
        self.quiet = False  # at level `seeds`, nothing more is to be learnt from its draws
        self.wary = WHOLE_CHAIN_DRAWS  # draws still to be told apart by their whole call chain


def open_stream(
    library: Library,
    generator: Any,
    action: str,
    source: str,
    stack: Stack | None,
    *,
    announce: bool = True,
    **fields: Any,
) -> Stream:
    previous = None if action == "new" else library.streams.get(library.key(generator))
    stream = Stream({"action": action, "source": source, **fields}, stack)
    stream.fields.update(
        library=library.name,
        type=library.type_name(generator),
        generator=previous.fields["generator"] if previous else stream.id,
        name=library.global_name(generator),
    )
    library.remember(generator, stream)
    library.watched.pop(library.key(generator), None)
    if stream.fields["name"]:
        watch(library, generator)
    if announce:
        _announce(stream, recorder.files)
    return stream


def _announce(stream: Stream, files: Any, **extra: Any) -> None:
    stack = stream.stack
    recorder.emit(
        "stream",
        files,
        id=stream.id,
        **{**stream.fields, **extra},
        caller=stack and stack.caller,
        stack=stack and recorder.stack_id(stack),
        thread=thread_name(),
        scope=scope_path() or None,
    )
    stream.generation = recorder.generation


def stream_of(library: Library, generator: Any) -> Stream:
    """The generator's current stream, known to every open file."""
    stream = library.streams.get(library.key(generator)) or library.adopt(generator)
    if stream.process != recorder.process_id:
        parent = stream
        stream = open_stream(library, generator, "fork", STATE, None, parent=[parent.process, parent.id])
        stream.unseeded = parent.unseeded
    unaware = [file for file in recorder.files if file.generation > stream.generation]
    if unaware:
        # Its past is not in these files, so they get its whole state; a replay sets it back to that.
        found = library.state_digest(generator)
        key = recorder.pins.next_key(library.name, "inherit", stream.fields["name"] or current_stack().signature)
        pin = recorder.pins.value(key)
        if pin is not None:
            library.restore(generator, pin)
        snapshot = library.snapshot(generator)
        _announce(stream, unaware, inherited=True, key=key, found=found, snapshot=snapshot, pinned=pin is not None)
    return stream


def watch(library: Library, generator: Any) -> None:
    """Notice if the generator's state moves before any draw is seen: C code or an early-bound method did it."""
    if len(library.watched) < _MAX_WATCHED or library.global_name(generator):
        library.watched.setdefault(library.key(generator), (generator, library.state_digest(generator)))


@dataclass
class Seeding:
    """A seeding under way. The library must be given `seed`, which is entropy or a pin if `replaced`."""

    library: Library
    seed: Seed
    replaced: bool
    stack: Stack | None
    fields: events.Event

    @guarded
    def commit(self, generator: Any, action: str, **extra: Any) -> None:
        fields = {**self.fields, **extra}
        source = fields.pop("source")
        open_stream(self.library, generator, action, source, self.stack, seed=events.encode_seed(self.seed), **fields)


def prepare_seeding(library: Library, seed: Seed | None, *, never_seeded: str | None = None) -> Seeding:
    """Choose the value for a seeding. A `seed` of None asks for entropy; `never_seeded` names a global stream."""
    stack = None if never_seeded else thread_state.deferred or current_stack()
    source = NEVER_SEEDED if never_seeded else ENTROPY if seed is None else SEED
    key = recorder.pins.next_key(library.name, source, stack.signature if stack else str(never_seeded))
    fields: events.Event = {"source": source, "key": key}
    if source == ENTROPY and not thread_state.deferred:
        fields["blame"], fields["parameter"] = follow_none()
    elif source == SEED:
        fields["call"] = library_call()
    given = None if source != SEED or seed is None else events.encode_seed(seed)
    pin = recorder.pins.value(key, given)
    if pin is not None:
        fields.update(pinned=True, given=given)
        return Seeding(library, events.decode_seed(pin), True, stack, fields)
    if seed is None:
        return Seeding(library, int.from_bytes(real.urandom(library.entropy_bytes), "big"), True, stack, fields)
    return Seeding(library, seed, False, stack, fields)


@guarded
def record_save(library: Library, generator: Any, state: str | None = None) -> None:
    """The program read the state, and may hand it to another generator or process."""
    if library.is_traced(generator):
        stream = stream_of(library, generator)
        state = state or library.state_digest(generator)
        recorder.emit("save", stream=stream.id, state=state)
        stream.saved = True
        if len(library.saves) >= _MAX_SAVES:
            del library.saves[next(iter(library.saves))]
        library.saves[stream.fields["generator"], state] = stream


@guarded
def record_state_change(library: Library, generator: Any, action: str, parent: Any = None) -> None:
    """`generator` was given a state: by a "restore", as a "copy", or by a "jump" from the generator `parent`."""
    state = library.state_digest(generator)
    current = library.streams.get(library.key(generator))
    if current and not current.drawn and current.fields["action"] == "copy" and current.fields["state"] == state:
        return  # unpickling a RandomState sets the state twice
    saved = library.saves.get((current.fields["generator"], state)) if current and action == "restore" else None
    # A stream that goes on just where it was left, as after `fork_rng` or a compilation, is still that stream.
    if saved and (saved.left_at == state or current_stack().bookkeeping):
        library.remember(generator, saved)
        library.watched.pop(library.key(generator), None)
        recorder.emit("resume", stream=saved.id)
        return
    source = parent if parent is None else stream_of(library, parent)
    stream = open_stream(
        library,
        generator,
        action,
        STATE,
        current_stack(),
        state=state,
        call=library_call(),
        parent=source and [source.process, source.id],
    )
    stream.unseeded = bool((source and source.unseeded) or (saved and saved.unseeded))


def _restart_streams() -> None:
    for library in LIBRARIES:
        library.saves.clear()
        for stream in list(library.streams.values()):
            stream.start_afresh()


recorder.on_change.append(_restart_streams)
