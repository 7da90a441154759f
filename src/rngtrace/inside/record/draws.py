"""The path that every draw takes.

A slot is one stream, drawn from by one method, at one call site, in one thread. It is described once, before
its first draw; after that a draw costs one entry in the draw log.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from math import prod
from sys import _getframe
from types import FrameType
from typing import Any

from xxhash import xxh3_64_intdigest

from rngtrace.errors import UnseededError
from rngtrace.format.events import UNSEEN, Level, Origin, Population, SizeEvent, SlotEvent, ValuesEvent
from rngtrace.format.notes import Occasion
from rngtrace.format.short_lines import rest_of_slot
from rngtrace.inside.record import digests, moments
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.recorder import (
    guarded,
    guarded_in_a_loop,
    open_scopes,
    recorder,
    scope_path,
    thread_name,
)
from rngtrace.inside.record.redrawn import redraw
from rngtrace.inside.record.routines import BY_DRAWING_CHAIN, emit_whole
from rngtrace.inside.record.speedups import SKIP_GENERATOR, SKIP_SITE, speedups
from rngtrace.inside.record.stacks import CODES, MAX_DEPTH, LiveStack, chain_key, code_of, current_stack, this_thread
from rngtrace.inside.record.streams import LIBRARIES, Library, LiveStream, stream_of
from rngtrace.usercode.evaluation import is_evaluation

_SEED_CANDIDATE_DRAWS = 64
_LEVEL_SEEDS = Level.SEEDS  # for each draw: to look a member up is slow before Python 3.12
_MAX_SLOTS = 5000
_SITES: dict[Hashable, Hashable | None] = {}
_COMPILED = speedups.Hook is not None
_log_draw = speedups.append or recorder.log_draw


class Method:
    """A way to draw from a library's generators."""

    __slots__ = ("digest", "gives_seeds", "library", "name", "population")

    def __init__(self, library: Library, name: str, *, selects: bool = False, gives_seeds: bool = False) -> None:
        self.library, self.name = library, name
        self.digest: digests.Digester = digests.of_selection if selects else digests.of_arguments
        self.population = digests.of_population if selects else None
        self.gives_seeds = digests.seed_candidates if gives_seeds else None

    def digest_for_speedups(self, values: tuple[Any, ...], names: tuple[str, ...] | None, result: Any) -> int:
        """The last of `values` were given by keyword, under `names`."""
        try:
            if not names:
                return self.digest(values, {}, result) & 0xFFFF
            kwargs = dict(zip(names, values[-len(names) :], strict=True))
            return self.digest(values[: -len(names)], kwargs, result) & 0xFFFF
        except RecursionError:
            recorder.ran_out_of_stack = True
            return 0
        except Exception as error:
            recorder.fail(error)
            return 0


class LiveSlot:
    __slots__ = (
        "awaits_size",
        "candidates_left",
        "evaluation",
        "id",
        "name",
        "put_back",
        "settled",
        "stack",
        "state",
        "stream",
    )

    def __init__(self, stream: int, method: Method, stack: LiveStack) -> None:
        self.id = next(recorder.ids)
        self.stream, self.name, self.stack = stream, method.name, stack
        self.candidates_left = _SEED_CANDIDATE_DRAWS if method.gives_seeds else 0
        self.settled = False  # its draws need only be logged, which compiled code can do
        self.awaits_size = False
        self.put_back: Callable[[], None] | None = None  # after a draw that was given other numbers
        self.state = 0  # a digest of it before the draw under way, if states are logged
        self.evaluation = stack.evaluation or (bool(open_scopes.get()) and _in_evaluation_scope())


def _in_evaluation_scope() -> bool:
    return any(is_evaluation(scope.label) for scope in open_scopes.get())


def _walk(frame: FrameType | None, method: Method) -> Hashable | None:
    """A key for the frames up to the user's own. None inside a draw that is already counted."""
    key: list[Any] = []
    direct = True
    while frame is not None and len(key) < 2 * MAX_DEPTH:
        code = CODES.get(id(frame.f_code)) or code_of(frame)
        if direct:
            if code.wrapper:
                return None
            direct = code.is_layered
        key += (code, frame.f_lasti)
        if code.user:
            break
        frame = frame.f_back
    return method, this_thread.number, *key


def _site(frame: FrameType | None, method: Method, whole_chain: bool) -> Hashable | None:
    """As `_walk`, or a key for all frames."""
    # C digests a whole chain in less time than Python walks to the user's frame. A site keeps its own code alive.
    site = _SITES.get(chain := (method, chain_key(frame)))
    if site is None:
        if len(_SITES) >= _MAX_SLOTS:
            _SITES.clear()
        site = _SITES[chain] = _walk(frame, method)
    if whole_chain and site:
        return (chain, _in_evaluation_scope()) if open_scopes.get() else chain
    return site


def _delegate(slot: LiveSlot) -> None:
    if not (slot.candidates_left or recorder.on_draw or recorder.context.states or recorder.context.redrawn):
        slot.settled = True
        speedups.delegate(SKIP_SITE if recorder.context.level is Level.SEEDS else slot.id, slot.stack.from_user)


def _look_closely(slot: LiveSlot, library: Library, generator: Any) -> None:
    """Before each draw of a resume's runs, or of an experiment on ranks."""
    if recorder.context.states:
        slot.state = xxh3_64_intdigest(library.state_digest(generator).encode())
        moments.reach(Occasion.DRAW)
    else:
        slot.put_back = redraw(library, generator, slot.name, slot.stack)


def begin_draw(
    method: Method, generator: Any, key: int, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> LiveSlot | None:
    """Called by a wrapper before it draws. `key` is the library's key for `generator`."""
    try:
        stream = method.library.streams.get(key)
        if stream is not None and stream.skips_draws and not method.gives_seeds:
            speedups.delegate(SKIP_GENERATOR, True)
            return None
        frame = _getframe(1).f_back  # None if it is called from C, with no Python below
        whole_chain = stream is None or stream.whole_chain_draws_left > 0
        site = _site(frame, method, whole_chain) if _COMPILED or whole_chain else _walk(frame, method)
        if site is None:
            return None
        slot: LiveSlot | None = stream.slots.get(site) if stream else None
        if stream is None or slot is None:
            slot = _declare(method, generator, site, whole_chain, stream, args, kwargs)
        elif whole_chain:
            stream.count_whole_chain_draw(excusable=bool(slot.evaluation or slot.stack.bookkeeping))
        elif _COMPILED:
            _delegate(slot)
        if slot and (recorder.context.states or recorder.context.redrawn):
            _look_closely(slot, method.library, generator)
        return slot
    except UnseededError as error:
        error.__traceback__ = None
        raise
    except RecursionError:
        recorder.ran_out_of_stack = True
        return None
    except Exception as error:
        recorder.fail(error)
        return None


def _size_of(result: Any) -> int:
    """Return how many numbers a draw gave, or 0 if that can't be told."""
    with Passing(Exception):
        return int(prod(result.shape)) if hasattr(type(result), "shape") else len(result) if type(result) is list else 1
    return 0


def finish_draw(slot: LiveSlot, method: Method, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> int:
    """Returns the digest that was logged."""
    digest = 0
    try:
        if slot.put_back:
            slot.put_back()
        if slot.awaits_size:
            slot.awaits_size = False
            recorder.emit(SizeEvent(slot=slot.id, size=_size_of(result)))
        if recorder.context.level is not _LEVEL_SEEDS:
            if slot.state:
                digest = slot.state
            elif args or kwargs:
                digest = method.digest(args, kwargs, result)
            _log_draw(slot.id, digest)
        if slot.candidates_left and method.gives_seeds:
            slot.candidates_left -= 1
            if values := method.gives_seeds(result):
                recorder.emit(ValuesEvent(stream=slot.stream, values=[hex(value) for value in values]))
    except RecursionError:
        recorder.ran_out_of_stack = True
    except Exception as error:
        recorder.fail(error)
        return 0
    if recorder.on_draw:
        recorder.on_draw(slot, digest)
    return digest


def record_draw(method: Method, generator: Any, args: tuple[Any, ...] = ()) -> None:
    """For a draw that no wrapper of a method stands around."""
    if slot := begin_draw(method, generator, method.library.key(generator), args, {}):
        finish_draw(slot, method, args, {}, None)


@guarded_in_a_loop
def _declare(
    method: Method,
    generator: Any,
    site: Hashable,
    whole_chain: bool,
    stream: LiveStream | None,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> LiveSlot | None:
    library = method.library
    if stream is None or stream.generation != recorder.generation:
        if not library.is_traced(generator):
            return None
        stream = stream_of(library, generator)
    chain = site if whole_chain else (method, chain_key(), _in_evaluation_scope())  # a routine needs all frames
    pattern, stack = BY_DRAWING_CHAIN.get(chain) or (None, current_stack())
    slot = LiveSlot(stream.event.id, method, stack)
    population = method.population and method.population(args, kwargs)
    if pattern:
        scope = open_scopes.get() and scope_path()
        rest = rest_of_slot(slot.id - slot.stream, library.state_digest(generator), population, scope)
        recorder.emit_like(pattern, slot.id, rest)
    else:
        emit_whole(_event_for(slot, library, generator, population), BY_DRAWING_CHAIN, chain, stack)
        slot.awaits_size = recorder.is_a_rank
    if stream.unseeded and recorder.context.strict and not stack.bookkeeping:
        recorder.log_draw(slot.id, 0)
        raise UnseededError(_explain_unseeded(stream))
    if len(stream.slots) >= _MAX_SLOTS:  # of short-lived threads, or of code made as the program runs
        stream.slots.clear()
    stream.slots[site] = slot
    stream.drawn = True
    library.watched.pop(stream.key, None)
    if recorder.context.level is Level.SEEDS and not (stack.bookkeeping or slot.evaluation):
        stream.skips_draws, stream.whole_chain_draws_left = True, 0
    return slot


def _event_for(slot: LiveSlot, library: Library, generator: Any, population: Population | None = None) -> SlotEvent:
    return SlotEvent(
        id=slot.id,
        stream=slot.stream,
        method=library.method_name(slot.name, slot.stack),
        caller=slot.stack.caller,
        stack=recorder.stack_id(slot.stack),
        thread=thread_name(),
        scope=scope_path() or None,
        evaluation=slot.evaluation or None,
        state=library.state_digest(generator),
        population=population,
    )


def _explain_unseeded(stream: LiveStream) -> str:
    if stream.event.source is Origin.NEVER_SEEDED:
        return f"drew from {stream.event.name}, which was never seeded"
    caller = stream.stack.caller if stream.stack else None
    place = f" at {caller.file}:{caller.line}" if caller else ""
    return f"drew from a generator that got its state from OS entropy{place}"


def _record_if_moved(library: Library, key: int) -> None:
    """A state that moved with no draw seen is still a draw."""
    generator, state = library.watched.get(key, (None, ""))
    if generator is not None and library.is_traced(generator) and (now := library.state_digest(generator)) != state:
        slot = LiveSlot(stream_of(library, generator).event.id, Method(library, UNSEEN), current_stack())
        library.watched[key] = (generator, now)
        recorder.emit(_event_for(slot, library, generator))
        recorder.log_draw(slot.id, 0)


def record_unseen_draws() -> None:
    for library in LIBRARIES:
        for key in list(library.watched):
            _record_if_moved(library, key)


@guarded
def leave_stream(library: Library, generator: Any) -> None:
    """The generator is about to get another state."""
    key = library.key(generator)
    _record_if_moved(library, key)
    library.watched.pop(key, None)  # or another thread would take the new state for a draw
    stream = library.streams.get(key)
    if stream is not None and stream.saved and library.is_traced(generator):
        stream.left_at = library.state_digest(generator)
