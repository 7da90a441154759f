"""TensorFlow: the global seed, from which each random op gets its own, and `tf.random.Generator`.

Their states live in kernels and variables, which are never read. A stream's start and its count of draws stand for one.
"""

from __future__ import annotations

import sys
from functools import cache, partial
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from xxhash import xxh3_64_hexdigest

from rngtrace.format.events import Action, Origin, StreamEvent, UnseenEvent
from rngtrace.inside.hooks.patching import Patches, like
from rngtrace.inside.hooks.wrappers import observe
from rngtrace.inside.record import streams
from rngtrace.inside.record.draws import Method, record_draw
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.stacks import LiveStack, current_stack, library_call

_DRAWS = ("normal", "truncated_normal", "uniform", "uniform_full_int", "binomial", "make_seeds", "split")


class _GlobalSeed:
    pass


_GLOBAL = _GlobalSeed()


class _TensorFlow(streams.Library):
    name = "tensorflow"
    context: Any = None
    fresh = False
    positions: WeakKeyDictionary[Any, tuple[object, int]] = WeakKeyDictionary()  # a start, and the draws since

    def type_name(self, generator: Any) -> str:
        return "global seed" if generator is _GLOBAL else "Generator"

    def global_name(self, generator: Any) -> str | None:
        return "the global stream of tensorflow" if generator is _GLOBAL else None

    def state_digest(self, generator: Any) -> str:
        start, draws = self.positions.get(generator, (None, 0))
        return "" if start is None else xxh3_64_hexdigest(f"{start}+{draws}".encode())

    def snapshot(self, generator: Any) -> None:
        return None

    def method_name(self, method: str, stack: LiveStack) -> str:
        inside = [code.code.co_name for code in stack.codes[:8] if code.module.endswith(("random_ops", "nn_ops"))]
        return inside[-1].removeprefix("random_") if inside else method

    def start(self, generator: Any, start: object) -> None:
        self.watched.pop(id(generator), None)
        self.positions[generator] = start, 0


LIBRARY = _TensorFlow()
_method = cache(partial(Method, LIBRARY))


@guarded
def _record_draw(generator: Any, name: str) -> None:
    if not LIBRARY.context.executing_eagerly():
        recorder.state_fact(UnseenEvent(name="how often TensorFlow's graphs draw", library="tensorflow"))
        if not LIBRARY.fresh:  # a graph is built once, so a second block would lack this draw
            return
    record_draw(_method(name), generator)
    start, draws = LIBRARY.positions.get(generator, (None, 0))
    LIBRARY.positions[generator] = start, draws + 1
    LIBRARY.watched.pop(id(generator), None)


@guarded
def _after_op_seed(seeds: tuple[Any, Any], *given: Any) -> None:
    """An op with a seed of its own repeats even if there is no global one."""
    if (seeds[0] is None) == (LIBRARY.context.global_seed() is None):
        _record_draw(_GLOBAL, "a random op")


def _commit(seeding: streams.Seeding | None, generator: Any, action: Action) -> None:
    if seeding:
        LIBRARY.start(generator, seeding.seed)
        seeding.commit(generator, action)


@guarded
def _record_no_global_seed(set_seed: Any, never_seeded: str | None) -> None:
    """Each op then takes its entropy in C++, where it can be neither read nor handed out again."""
    seeding = streams.prepare_seeding(LIBRARY, None, never_seeded=never_seeded)
    if seeding.event.from_seed or seeding.event.pinned:
        set_seed(seeding.seed)
        _commit(seeding, _GLOBAL, Action.RESEED)
    else:
        LIBRARY.start(_GLOBAL, seeding.seed)
        seeding.event.action = Action.NEW if never_seeded else Action.RESEED
        streams.open_stream(LIBRARY, _GLOBAL, seeding.event, seeding.stack)


@guarded
def _begin(seed: Any) -> streams.Seeding | None:
    is_whole = type(seed) is int or (
        type(seed).__module__ == "numpy" and type(seed).__name__.startswith(("int", "uint"))
    )
    return streams.prepare_seeding(LIBRARY, int(seed)) if is_whole else None


@guarded
def _record_unread(generator: Any, parent: Any = None) -> None:
    """It was given a state, or a seed that is a tensor."""
    address = None if parent is None else streams.stream_of(LIBRARY, parent).address
    action = Action.RESTORE if parent is None else Action.SPAWN
    LIBRARY.start(generator, None)
    event = StreamEvent(action=action, source=Origin.STATE, parent=address, call=library_call())
    streams.open_stream(LIBRARY, generator, event, current_stack())


def _wrap_seeding(at: int, action: Action, original: Any) -> Any:
    """For a function whose argument number `at` is the seed, and that seeds its result, its object or the global one."""

    def traced(*args: Any, **kwargs: Any) -> Any:
        seed = args[at] if len(args) > at else kwargs.get("seed")
        seeding = _begin(seed)
        if seeding and seeding.replaced:
            args, kwargs = (*args[:at], seeding.seed, *args[at + 1 :]), {k: kwargs[k] for k in kwargs if k != "seed"}
        try:
            result = original(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        generator = result if action is Action.NEW else args[0] if at else _GLOBAL
        if seeding:
            _commit(seeding, generator, action)
        elif seed is None and generator is _GLOBAL:
            _record_no_global_seed(original, None)
        else:
            _record_unread(generator)
        return result

    return traced


def _after_entropy(generator: Any, *arguments: Any) -> None:
    """The seed is as random as the state that it replaces, and can be recorded."""
    if seeding := guarded(streams.prepare_seeding)(LIBRARY, None):
        if LIBRARY.context.executing_eagerly():
            guarded(_untraced["reset_from_seed"])(generator, seeding.seed)
        _commit(seeding, generator, Action.NEW)


def _after_draw(name: str, result: Any, generator: Any, *arguments: Any) -> None:
    _record_draw(generator, name)
    for child in result if name == "split" else ():
        _record_unread(child, generator)


def _as_class_method(make: Any) -> Any:
    return lambda old: classmethod(like(old.__func__, make(old.__func__)))


_untraced: dict[str, Any] = {}


def install(tf: ModuleType, patches: Patches, fresh: bool) -> None:
    context, generator = sys.modules["tensorflow.python.eager.context"], tf.random.Generator
    LIBRARY.context, LIBRARY.fresh = context, fresh
    _untraced.update(vars(generator))
    if context.context_safe() is None or context.global_seed() is None:
        _record_no_global_seed(context.set_global_seed, "tensorflow")
    patches.wrap(context, "set_global_seed", partial(_wrap_seeding, 0, Action.RESEED))
    patches.wrap(sys.modules["tensorflow.python.framework.random_seed"], "get_seed", observe(after=_after_op_seed))
    patches.replace(generator, "from_seed", _as_class_method(partial(_wrap_seeding, 1, Action.NEW)))
    patches.replace(generator, "from_non_deterministic_state", _as_class_method(observe(after=_after_entropy)))
    for name in ("from_state", "from_key_counter"):
        patches.replace(generator, name, _as_class_method(observe(after=lambda made, *args: _record_unread(made))))
    patches.wrap(generator, "reset_from_seed", partial(_wrap_seeding, 1, Action.RESEED))
    for name in ("reset", "reset_from_key_counter"):
        patches.wrap(generator, name, observe(after=lambda _, self, *args: _record_unread(self)))
    for name in _DRAWS:
        patches.wrap(generator, name, observe(after=partial(_after_draw, name)))
