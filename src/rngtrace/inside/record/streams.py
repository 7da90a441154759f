"""Streams: a generator from one seeding to the next, and where its state came from."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

from rngtrace.format.codec import Seed, decode_seed, encode_seed
from rngtrace.format.events import UNSEEDED, Action, Origin, ResumeEvent, SaveEvent, StreamAddress, StreamEvent
from rngtrace.format.pins import make_key
from rngtrace.format.short_lines import REST_OF_PLAIN_STREAM, rest_of_stream
from rngtrace.inside.record.derived_seeds import derive
from rngtrace.inside.record.missing_seed import follow_none
from rngtrace.inside.record.recorder import (
    guarded,
    guarded_in_a_loop,
    open_scopes,
    recorder,
    scope_path,
    thread_name,
    thread_state,
)
from rngtrace.inside.record.routines import BY_CONSTRUCTING_CHAIN, BY_SEEDING_STACK, emit_whole
from rngtrace.inside.record.speedups import speedups
from rngtrace.inside.record.stacks import LiveStack, chain_key, current_stack, library_call
from rngtrace.inside.record.writer import TraceFile
from rngtrace.isolation.stdlib import os, weakref

WHOLE_CHAIN_DRAWS = 32
_MAX_WATCHED = 256
_MAX_SAVES = 256


class Library:
    """How the tracer reads one library's generators. Its `hooks.py` has a subclass."""

    name = ""
    entropy_bytes = 16
    can_be_redrawn = False  # any of its generators can be seeded for one draw, and put back

    def __init__(self) -> None:
        self.streams: dict[int, LiveStream] = {}  # each live generator's current stream
        self.watched: dict[int, tuple[Any, str]] = {}  # generators that can be drawn from unseen, and their state
        self.saves: dict[tuple[int, str], LiveStream] = {}  # the latest, by generator and state
        LIBRARIES.append(self)

    def key(self, generator: Any) -> int:
        return id(generator)

    def key_behind(self, value: Any) -> int | None:
        """For any object of the program's, the key that it would have if it were one of this library's generators."""
        return id(value)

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

    def global_key(self, generator: Any) -> str:
        """What a global stream's `never_seeded` is."""
        return self.name

    def seems_seeded(self, generator: Any) -> bool:
        """Of a global stream that was set up unseen."""
        return True

    def seed(self, generator: Any, seed: int) -> None:
        """Without its showing in the trace. Needed only if `seems_seeded` can say no, or for `can_be_redrawn`."""
        raise NotImplementedError

    def is_traced(self, generator: Any) -> bool:
        return True

    def method_name(self, method: str, stack: LiveStack) -> str:
        return method

    def adopt(self, generator: Any) -> LiveStream:
        """The stream of a generator that was set up unseen."""
        return open_stream(self, generator, StreamEvent(action=Action.INHERIT, source=Origin.UNKNOWN), None, False)

    def remember(self, generator: Any, stream: LiveStream) -> None:
        key = stream.key = self.key(generator)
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
borrowed: list[tuple[Library, Any, LiveStream, Any]] = []  # global streams, and the states to give back to them


class LiveStream:
    """What the recorder keeps of a generator's current stream."""

    key = 0  # its library's, for the generator
    generation = 0  # files opened up to this generation know the stream
    anchor: weakref.ref[Any] | None = None
    saved = False
    left_at: str | None = None  # its state when the generator got another
    wrapped = False  # numpy only: a Generator has been built around the bit generator
    drawn = False
    skips_draws = False  # at level `seeds`, nothing more is to be learnt from them
    whole_chain_draws_left = WHOLE_CHAIN_DRAWS  # still to be told apart by their whole call chain

    def __init__(self, event: StreamEvent, stack: LiveStack | None) -> None:
        self.event, self.stack = event, stack
        self.process = recorder.process_id
        self.unseeded = event.source in UNSEEDED and not event.from_seed
        self.slots: dict[Hashable, Any] = {}

    def start_afresh(self) -> None:
        self.slots.clear()
        self.drawn, self.skips_draws, self.whole_chain_draws_left = False, False, WHOLE_CHAIN_DRAWS

    def count_whole_chain_draw(self, excusable: bool) -> None:
        """While all draws are evaluation or bookkeeping, only the whole chain can show one that is not."""
        if not (self.whole_chain_draws_left == 1 and (excusable or recorder.context.whole_chains)):
            self.whole_chain_draws_left -= 1

    @property
    def address(self) -> StreamAddress:
        return StreamAddress(self.process, self.event.id)


def open_stream(
    library: Library, generator: Any, event: StreamEvent, stack: LiveStack | None, announce: bool = True
) -> LiveStream:
    """`event` says how the stream began. Whose it is gets filled in here."""
    previous = None if event.action is Action.NEW else library.streams.get(library.key(generator))
    event.id = next(recorder.ids)
    event.generator = previous.event.generator if previous else event.id
    event.library, event.type, event.name = library.name, library.type_name(generator), library.global_name(generator)
    stream = LiveStream(event, stack)
    library.remember(generator, stream)
    library.watched.pop(library.key(generator), None)
    if event.name:
        watch(library, generator)
    if announce:
        _announce(stream, event)
    return stream


def _routine_key(event: StreamEvent) -> Hashable:
    return event.stack, event.type, event.action, event.source, event.thread


def _announce(stream: LiveStream, event: StreamEvent, only_to: Sequence[TraceFile] | None = None) -> None:
    if stream.stack:
        event.caller, event.stack = stream.stack.caller, recorder.stack_id(stream.stack)
    event.thread, event.scope = thread_name(), scope_path() or None
    if only_to or not stream.stack:
        recorder.emit(event, only_to)
    elif (routine := BY_SEEDING_STACK.get(_routine_key(event))) and routine.pattern.fits(event):
        recorder.emit_like(routine.pattern, event.id, rest_of_stream(event))
    else:
        emit_whole(event, BY_SEEDING_STACK, _routine_key(event), stream.stack)
    stream.generation = recorder.generation


def stream_of(library: Library, generator: Any) -> LiveStream:
    """The generator's current stream, known to every open file."""
    stream = library.streams.get(library.key(generator)) or library.adopt(generator)
    if stream.process != recorder.process_id:
        parent = stream
        forked = StreamEvent(action=Action.FORK, source=Origin.STATE, parent=parent.address)
        stream = open_stream(library, generator, forked, None)
        stream.unseeded = parent.unseeded
    if stream.generation == recorder.generation:
        return stream
    if unaware := [file for file in recorder.files if file.generation > stream.generation]:
        # Its past is not in these files, so they get its whole state; a replay sets it back to that.
        event = StreamEvent(**vars(stream.event))
        event.inherited, event.found = True, library.state_digest(generator)
        event.key = recorder.pins.next_key(library.name, "inherit", event.name or current_stack().signature)
        pin = recorder.pins.value(event.key)
        if pin is not None:
            library.restore(generator, pin)
        elif event.name and recorder.context.seed is not None:
            event.from_seed = _seed_for_the_block(library, generator, stream)
        event.snapshot, event.pinned = library.snapshot(generator), pin is not None
        _announce(stream, event, unaware)
    return stream


def _seed_for_the_block(library: Library, generator: Any, stream: LiveStream) -> bool:
    """Give a global stream that nobody has seeded a state from the block's seed, until the block ends."""
    source = stream.event.source
    if not (
        stream.unseeded or source in UNSEEDED or (source is Origin.UNKNOWN and not library.seems_seeded(generator))
    ):
        return False
    borrowed.append((library, generator, stream, library.snapshot(generator)))
    library.seed(generator, derive(library.name, library.global_key(generator), library.entropy_bytes) or 0)
    return True


@guarded
def give_states_back() -> None:
    """Or the next block would take the stream for one that the program has seeded."""
    while borrowed:
        library, generator, stream, snapshot = borrowed.pop()
        if library.streams.get(library.key(generator)) is stream:
            library.restore(generator, snapshot)
            library.watched.pop(library.key(generator), None)


def watch(library: Library, generator: Any) -> None:
    """Notice if the generator's state moves before any draw is seen: C code or an early-bound method did it."""
    if len(library.watched) < _MAX_WATCHED or library.global_name(generator):
        library.watched.setdefault(library.key(generator), (generator, library.state_digest(generator)))


class Seeding:
    """A seeding under way. The library must be given `seed`, which is entropy or a pin if `replaced`."""

    def __init__(
        self, library: Library, seed: Seed, replaced: bool, stack: LiveStack | None, event: StreamEvent
    ) -> None:
        self.library, self.seed, self.replaced, self.stack, self.event = library, seed, replaced, stack, event

    @guarded
    def commit(self, generator: Any, action: Action) -> None:
        self.event.action, self.event.seed = action, encode_seed(self.seed)
        open_stream(self.library, generator, self.event, self.stack)


def prepare_seeding(library: Library, seed: Seed | None, *, never_seeded: str | None = None) -> Seeding:
    """Choose the value for a seeding. A `seed` of None asks for entropy; `never_seeded` names a global stream."""
    stack = None if never_seeded else thread_state.deferred or current_stack()
    source = Origin.NEVER_SEEDED if never_seeded else Origin.ENTROPY if seed is None else Origin.SEED
    key = recorder.pins.next_key(library.name, source, stack.signature if stack else str(never_seeded))
    event = StreamEvent(action=Action.NEW, source=source, key=key)
    place, built = stack or str(never_seeded), None
    if source is Origin.ENTROPY and not thread_state.deferred:
        event.blame, event.parameter, event.offered, event.lazy, built = follow_none()
    elif source is Origin.SEED:
        event.call = library_call()
    stack = built or stack
    given = None if source is not Origin.SEED or seed is None else encode_seed(seed)
    pin = recorder.pins.value(key, given)
    if pin is None and thread_state.deferred:  # stored traces know a seeding that was not put off by its own stack
        pin = recorder.pins.value(recorder.pins.next_key(library.name, source, current_stack().signature), given)
    if pin is not None:
        event.pinned, event.given = True, given
        return Seeding(library, decode_seed(pin), True, stack, event)
    if source in UNSEEDED and recorder.context.seed is not None:
        if (derived := derive(library.name, place, library.entropy_bytes)) is not None:
            event.from_seed = True
            return Seeding(library, derived, True, stack, event)
    if seed is None:
        return Seeding(library, int.from_bytes(os.urandom(library.entropy_bytes), "big"), True, stack, event)
    return Seeding(library, seed, False, stack, event)


@guarded_in_a_loop
def record_construction(library: Library, generator: Any, seed: Seed) -> None:
    """`prepare_seeding` and `commit` in one step, after the fact, for a seed that no pin can replace.

    A program may do this for every sample, so a call chain that has a routine skips all that it can.
    """
    chain: Any = chain_key(), type(generator)
    routine = BY_CONSTRUCTING_CHAIN.get(chain)
    if routine is None:
        seeding = prepare_seeding(library, seed)
        seeding.commit(generator, Action.NEW)
        if (routine := BY_SEEDING_STACK.get(_routine_key(seeding.event))) and routine.pattern.fits(seeding.event):
            BY_CONSTRUCTING_CHAIN[chain] = routine
        return
    pattern, stack = routine
    id, number = next(recorder.ids), recorder.pins.next_number(pattern.place)
    event = object.__new__(StreamEvent)
    event.__dict__ = pattern.shared.copy()
    event.id = event.generator = id
    if type(seed) is int and stack.from_user and not open_scopes.get():
        event.seed, rest = hex(seed), REST_OF_PLAIN_STREAM % (number, seed)
    else:
        event.seed, event.key = encode_seed(seed), make_key(pattern.place, number)
        event.call, event.scope = library_call(), scope_path() or None
        rest = rest_of_stream(event)
    stream = LiveStream(event, stack)
    stream.generation = recorder.generation
    library.remember(generator, stream)
    recorder.emit_like(pattern, id, rest)


@guarded
def record_save(library: Library, generator: Any, state: str | None = None) -> None:
    """The program read the state, and may hand it to another generator or process."""
    if library.is_traced(generator):
        stream = stream_of(library, generator)
        state = state or library.state_digest(generator)
        recorder.emit(SaveEvent(stream=stream.event.id, state=state))
        stream.saved = True
        if len(library.saves) >= _MAX_SAVES:
            del library.saves[next(iter(library.saves))]
        library.saves[stream.event.generator, state] = stream


@guarded
def record_state_change(library: Library, generator: Any, action: Action, parent: Any = None) -> None:
    """`generator` was given a state: by a restore, as a copy, or by a jump from the generator `parent`."""
    state = library.state_digest(generator)
    current = library.streams.get(library.key(generator))
    if current and not current.drawn and current.event.action is Action.COPY and current.event.state == state:
        return  # unpickling a RandomState sets the state twice
    saved = library.saves.get((current.event.generator, state)) if current and action is Action.RESTORE else None
    # A stream that goes on just where it was left, as after `fork_rng` or a compilation, is still that stream.
    if saved and (saved.left_at == state or current_stack().bookkeeping):
        library.remember(generator, saved)
        library.watched.pop(library.key(generator), None)
        recorder.emit(ResumeEvent(stream=saved.event.id))
        return
    source = parent if parent is None else stream_of(library, parent)
    address = source.address if source else None
    event = StreamEvent(action=action, source=Origin.STATE, state=state, call=library_call(), parent=address)
    stream = open_stream(library, generator, event, current_stack())
    stream.unseeded = bool((source and source.unseeded) or (saved and saved.unseeded))


def _restart_streams() -> None:
    for library in LIBRARIES:
        library.saves.clear()
        for stream in list(library.streams.values()):
            stream.start_afresh()


recorder.on_change.append(_restart_streams)
