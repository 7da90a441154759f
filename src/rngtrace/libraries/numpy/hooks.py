"""numpy. A stream belongs to a bit generator, whichever `Generator` or `RandomState` draws from it."""

from __future__ import annotations

import sys
import threading
from types import ModuleType
from typing import Any

from xxhash import xxh3_64, xxh3_64_hexdigest

from rngtrace.format.codec import Seed, encode_path_part, encode_seed
from rngtrace.format.events import Action, Origin, SettingEvent, StreamEvent, ValuesEvent
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import draw, is_nested, observe, outermost
from rngtrace.inside.record import streams
from rngtrace.inside.record.draws import Method, leave_stream
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, recorder, thread_state
from rngtrace.inside.record.speedups import speedups
from rngtrace.inside.record.stacks import current_stack, library_call

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_NOT_DRAWS = ("seed", "get_state", "set_state", "spawn", "bit_generator")
_SELECTIONS = ("choice", "permutation", "permuted", "shuffle")
_INTEGERS = ("integers", "randint", "random_integers", "tomaxint", "random_raw")
_WARNING = ("shuffle", "multivariate_normal", "random_integers")
_MAX_SEED_WORDS = 10_000


class _Building(threading.local):
    """The `SeedSequence` of the bit generator that is being built. Not its id: `Philox(key=)` drops it unused."""

    sequence: object = None


_building = _Building()


def _feed(digest: Any, state: Any) -> None:
    if isinstance(state, dict):
        for value in state.values():
            _feed(digest, value)
    else:
        digest.update(state.tobytes() if hasattr(state, "tobytes") else str(state).encode())


def _digest(state: Any) -> str:
    if type(state) is dict and len(state) == 4 and state.get("bit_generator") == "PCG64":  # the same, but quicker
        core = state["state"]
        return xxh3_64_hexdigest(
            b"PCG64%d%d%d%d" % (core["state"], core["inc"], state["has_uint32"], state["uinteger"])
        )
    digest = xxh3_64()
    _feed(digest, state)
    return digest.hexdigest()


def _to_json(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _to_json(value) for name, value in state.items()}
    if hasattr(state, "tolist"):
        return _to_json(state.tolist())
    if isinstance(state, list):
        return [_to_json(value) for value in state]
    return hex(state) if isinstance(state, int) else state


def _from_json(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _from_json(value) for name, value in state.items()}
    if isinstance(state, list):
        return sys.modules["numpy"].array([int(value, 16) for value in state], dtype="uint64")
    return int(state, 16) if isinstance(state, str) and state.startswith("0x") else state


class _Numpy(streams.Library):
    name = "numpy"
    can_be_redrawn = True
    module: Any = None
    states: dict[type, Any] = {}  # the untraced `state` descriptors

    def _descriptor(self, generator: Any) -> Any:
        for cls in type(generator).__mro__:
            if cls in self.states:
                return self.states[cls]
        return type(generator).state

    def key_behind(self, value: Any) -> int | None:
        has_one = issubclass(type(value), self.module.Generator | self.module.RandomState)
        return id(value._bit_generator) if has_one else None

    def anchor(self, generator: Any) -> object | None:
        anchor: object = generator.pool if isinstance(generator, self.module.SeedSequence) else generator.lock
        return anchor

    def global_name(self, generator: Any) -> str | None:
        return "the global stream of numpy.random" if generator is self.module.mtrand._rand._bit_generator else None

    def is_traced(self, generator: Any) -> bool:
        return isinstance(generator, self.module.BitGenerator)

    def seems_seeded(self, generator: Any) -> bool:
        return generator._seed_seq is None  # `np.random.seed` clears it

    @outermost
    def seed(self, generator: Any, seed: int) -> None:
        self.restore(generator, self.snapshot(type(generator)(seed)))

    def state_digest(self, generator: Any) -> str:
        return _digest((self.states.get(type(generator)) or self._descriptor(generator)).__get__(generator))

    def snapshot(self, generator: Any) -> Any:
        return _to_json(self._descriptor(generator).__get__(generator))

    def restore(self, generator: Any, snapshot: Any) -> None:
        self._descriptor(generator).__set__(generator, _from_json(snapshot))


LIBRARY = _Numpy()


def _as_seed(value: Any) -> Seed:
    """Raises TypeError for what numpy is left to judge by itself."""
    if type(value) is int:
        return value
    numpy = sys.modules["numpy"]
    if isinstance(value, int | numpy.integer):
        return int(value)
    if type(value) is numpy.ndarray and value.dtype.kind in "iu":
        return _as_seed(value.tolist())
    if type(value) not in (list, tuple, range) or len(value) > _MAX_SEED_WORDS:
        raise TypeError
    words = [_as_seed(item) for item in value]
    return tuple(word for item in words for word in (item if isinstance(item, tuple) else (item,)))


@guarded
def _begin(value: Any, generator: Any = None) -> streams.Seeding | None:
    if generator is not None:
        leave_stream(LIBRARY, generator)
    try:
        return streams.prepare_seeding(LIBRARY, None if value is None else _as_seed(value))
    except TypeError:
        return None


@guarded
def _record_derived(generator: Any, action: Action, sequence: Any) -> None:
    """A stream seeded by a `SeedSequence`, or by something that only numpy understands."""
    event = StreamEvent(action=action, source=Origin.SEED, call=library_call())
    try:
        event.seed, event.derived = encode_seed(_as_seed(sequence.entropy)), True
        event.path = list(map(encode_path_part, sequence.spawn_key))
    except (AttributeError, TypeError):
        pass
    streams.open_stream(LIBRARY, generator, event, current_stack())


@guarded
def _record_construction(generator: Any, value: Any) -> None:
    try:
        seed = _as_seed(value)
    except TypeError:
        return _record_derived(generator, Action.NEW, value)
    streams.record_construction(LIBRARY, generator, seed)


def _has_spawn_key(kwargs: dict[str, Any]) -> bool:
    return type(kwargs.get("spawn_key")) in (tuple, list) and len(kwargs["spawn_key"]) > 0


def _with_seed(seed: Seed, parameter: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    others = {name: value for name, value in kwargs.items() if name != parameter}
    return (seed if isinstance(seed, int) else list(seed), *args[1:]), others


def _before_seeding(
    generator: Any, parameter: str, action: Action, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[streams.Seeding | None, tuple[Any, ...], dict[str, Any]]:
    """A seeding if the tracer has a say in its value, and the arguments to go on with."""
    value = args[0] if args else kwargs.get(parameter)
    constructs = action is Action.NEW
    if value is not None and (_has_spawn_key(kwargs) or (constructs and not recorder.pins.has_values)):
        return None, args, kwargs
    seeding = _begin(value, None if constructs else generator)
    if seeding and value is None:
        thread_state.entropy = seeding.seed if isinstance(seeding.seed, int) else None
    elif seeding and seeding.replaced:
        args, kwargs = _with_seed(seeding.seed, parameter, args, kwargs)
    return seeding, args, kwargs


def _after_seeding(generator: Any, value: Any, action: Action, spawned: bool) -> None:
    if spawned:
        _record_derived(generator, Action.SPAWN, generator)
    elif value is not None and action is Action.NEW and not recorder.pins.has_values:
        _record_construction(generator, value)
    else:
        _record_derived(generator, action, value)


def _wrap_seeding(parameter: str, action: Action) -> Any:
    """For `BitGenerator.__init__`, `_legacy_seeding` and `SeedSequence.__init__`, whose first argument is the seed."""

    constructs = action is Action.NEW
    builds_a_sequence = constructs and parameter == "seed"

    def make(original: Any) -> Any:
        @outermost
        def traced(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            wanted, seeding = recorder.on and not is_nested(), None
            # As with a generator for each sample, which must be cheap.
            usual = wanted and constructs and args and type(args[0]) is int and not (kwargs or recorder.pins.has_values)
            if wanted and not usual:
                seeding, args, kwargs = _before_seeding(self, parameter, action, args, kwargs)
            try:
                result = original(self, *args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            finally:
                if seeding:
                    thread_state.entropy = None
            if builds_a_sequence and isinstance(sequence := self._seed_seq, LIBRARY.module.SeedSequence):
                _building.sequence = sequence
            if usual:
                streams.record_construction(LIBRARY, self, args[0])
            elif seeding:
                seeding.commit(self, action)
            elif wanted:
                _after_seeding(self, args[0] if args else kwargs.get(parameter), action, _has_spawn_key(kwargs))
            return result

        return traced

    return make


def _wrap_randbits(original: Any) -> Any:
    """All OS entropy enters numpy here."""

    def randbits(bits: int) -> Any:
        entropy, thread_state.entropy = thread_state.entropy, None
        return original(bits) if entropy is None else entropy

    return randbits


@guarded
def _record_key(generator: Any, key: Any) -> None:
    """`Philox(key=...)` fetches entropy and then ignores it."""
    seed = encode_seed(_as_seed(key)) if isinstance(key, int | list | tuple) else None
    event = StreamEvent(action=Action.RESEED, source=Origin.SEED, seed=seed, call=library_call())
    streams.open_stream(LIBRARY, generator, event, current_stack())


def _wrap_philox(original: Any) -> Any:
    def traced(self: Any, /, *args: Any, **kwargs: Any) -> None:
        try:
            original(self, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        key = args[2] if len(args) > 2 else kwargs.get("key")
        if key is not None:
            _record_key(self, key)

    return traced


def _wrap_jump(original: Any) -> Any:
    @outermost
    def traced(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            result = original(self, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        if not is_nested():
            streams.record_state_change(LIBRARY, result, Action.JUMP, parent=self)
        return result

    return traced


@guarded
def _after_set_state(result: None, generator: Any, state: Any) -> None:
    current = LIBRARY.streams.get(id(generator))
    unpickling = False
    if current and not current.drawn and current.stack and current.stack.codes:
        unpickling = current.stack.codes[0].module == "numpy.random._pickle" or current.event.action is Action.COPY
    streams.record_state_change(LIBRARY, generator, Action.COPY if unpickling else Action.RESTORE)


def _trace_state(descriptor: Any) -> property:
    read = observe(after=lambda state, generator: streams.record_save(LIBRARY, generator, _digest(state)))
    write = observe(lambda generator, _: leave_stream(LIBRARY, generator), _after_set_state)
    return property(read(descriptor.__get__), write(descriptor.__set__), doc=descriptor.__doc__)


@guarded
def _handed_to_c(generator: Any) -> None:
    """A `Generator` takes the capsule once; anyone who asks after that draws without a Python call."""
    stream = LIBRARY.streams.get(id(generator))
    if stream and not stream.drawn and stream.event.action is not Action.COPY:
        streams.watch(LIBRARY, generator)
        stream.wrapped = True


def _trace_handle(descriptor: Any) -> property:
    """For `capsule`, `ctypes` and `cffi`."""
    is_capsule = descriptor.__name__ == "capsule"

    def read(generator: Any) -> Any:
        try:
            handle = descriptor.__get__(generator)
        except BaseException as error:
            hide_frame(error)
            raise
        if recorder.on and not is_nested():
            speedups.forget()  # the new Generator may have a dead one's address
            stream = LIBRARY.streams.get(id(generator))
            if stream and is_capsule and not stream.wrapped:
                stream.wrapped = True
            else:
                _handed_to_c(generator)
        return handle

    return property(read)


@guarded
def _record_words(words: Any, sequence: Any, *args: Any) -> None:
    """`generate_state` is how a `SeedSequence` seeds other libraries."""
    stream = LIBRARY.streams.get(id(sequence))
    if stream is None or stream.process != recorder.process_id or stream.generation != recorder.generation:
        _record_derived(sequence, Action.COPY, sequence)
        stream = LIBRARY.streams[id(sequence)]
    recorder.emit(ValuesEvent(stream=stream.event.id, values=[hex(word) for word in words[:1024].tolist()]))


def _wrap_generate_state(original: Any) -> Any:
    def traced(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            words = original(self, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        # A bit generator's constructor calls this straight after `BitGenerator.__init__`.
        if _building.sequence is self:
            _building.sequence = None
        elif not is_nested():
            _record_words(words, self)
        return words

    return traced


@guarded
def _record_settings() -> None:
    core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules["numpy.core._multiarray_umath"]
    present = getattr(core, "__cpu_features__", {})
    if used := [name for name in getattr(core, "__cpu_dispatch__", ()) if present.get(name)]:
        recorder.state_fact(SettingEvent(name="numpy.cpu_features", value=used[-1]))


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    LIBRARY.module = module
    patches.wrap(module.bit_generator, "randbits", _wrap_randbits)
    patches.wrap(module.BitGenerator, "__init__", _wrap_seeding("seed", Action.NEW))
    patches.wrap(module.MT19937, "_legacy_seeding", _wrap_seeding("seed", Action.RESEED))
    patches.wrap_constructor(module.SeedSequence, _wrap_seeding("entropy", Action.NEW))
    patches.wrap_constructor(module.Philox, _wrap_philox)
    patches.wrap(module.SeedSequence, "generate_state", _wrap_generate_state)
    for name in ("capsule", "ctypes", "cffi"):
        patches.replace(module.BitGenerator, name, _trace_handle)
    for cls in (getattr(module, name) for name in _BIT_GENERATORS):
        LIBRARY.states[cls] = vars(cls)["state"]
        patches.replace(cls, "state", _trace_state)
        for name in {"jumped", "advance"}.intersection(vars(cls)):
            patches.wrap(cls, name, _wrap_jump)
    patches.wrap(
        module.BitGenerator, "random_raw", draw(Method(LIBRARY, "random_raw", gives_seeds=True), module.BitGenerator)
    )
    for cls in (module.Generator, module.RandomState):
        for name, value in list(vars(cls).items()):
            if callable(value) and not name.startswith("_") and name not in _NOT_DRAWS:
                method = Method(LIBRARY, name, selects=name in _SELECTIONS, gives_seeds=name in _INTEGERS)
                patches.wrap(cls, name, draw(method, cls, "_bit_generator", warns=name in _WARNING))
    patches.rebind(module.mtrand._rand, [module, module.mtrand], everywhere=not fresh)
    patches.settings = _record_settings
    _test_hooks(module)
    _adopt_global(module, fresh)


@outermost
def _test_hooks(module: ModuleType) -> None:
    """Raises if this numpy takes its entropy from somewhere else."""
    thread_state.entropy = 12345
    try:
        if module.SeedSequence().entropy != 12345:
            raise RuntimeError("its entropy no longer comes through `randbits`")
    finally:
        thread_state.entropy = None


@outermost
def _adopt_global(module: ModuleType, fresh: bool) -> None:
    generator = module.mtrand._rand._bit_generator
    sequence = generator._seed_seq
    if not fresh or sequence is None:
        streams.watch(LIBRARY, generator)
        return
    seeding = streams.prepare_seeding(LIBRARY, sequence.entropy, never_seeded="numpy")
    if seeding.replaced:
        LIBRARY.restore(generator, LIBRARY.snapshot(module.MT19937(seeding.seed)))
    seeding.commit(generator, Action.NEW)
