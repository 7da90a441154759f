"""torch's generators: how they are made, seeded, saved and restored."""

from __future__ import annotations

import sys
from binascii import a2b_base64, b2a_base64
from types import CodeType, ModuleType
from typing import Any

from xxhash import xxh3_64_hexdigest

from rngtrace.format.codec import encode_seed
from rngtrace.format.events import Action, Level, Origin, SettingEvent, StreamEvent
from rngtrace.format.notes import Occasion
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import is_nested, observe, outermost
from rngtrace.inside.record import moments, step_limit, streams
from rngtrace.inside.record.draws import leave_stream
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, recorder, thread_state
from rngtrace.inside.record.results import can_record_here, record_result
from rngtrace.inside.record.stacks import LiveStack, current_stack, library_call
from rngtrace.isolation.stdlib import ctypes
from rngtrace.libraries.torch import (  # noqa: F401  (to be hidden)
    batches,
    graphs,
    groups,
    kernels,
    numerics,
    replicas,
    resumes,
    switches,
    tensors,
    values,
)
from rngtrace.libraries.torch.profile import SHARED_PARAMETERS

_SEED_FIELD_BYTES = 8  # the CPU state starts with the whole seed, of which only 32 bits are used


class _Torch(streams.Library):
    name = "torch"
    entropy_bytes = 7
    can_be_redrawn = True
    torch: Any = None
    untraced: dict[str, Any] = {}
    devices_are_fresh = False

    def key(self, generator: Any) -> int:
        # Inside a kernel the Python object is another one. Addresses are reused, so constructors overwrite.
        return int(generator._cdata)

    def key_behind(self, value: Any) -> int | None:
        return self.key(value) if issubclass(type(value), self.torch.Generator) else None

    def anchor(self, generator: Any) -> None:
        return None

    def remember(self, generator: Any, stream: streams.LiveStream) -> None:
        super().remember(generator, stream)
        kernels.stop_skipping()

    def type_name(self, generator: Any) -> str:
        return f"Generator({generator.device})"

    def global_name(self, generator: Any) -> str | None:
        key = generator._cdata
        if key == self.torch.default_generator._cdata:
            return "the global stream of torch"
        if generator.device.type == "cuda":
            for index, default in enumerate(self.torch.cuda.default_generators):
                if key == default._cdata:
                    return f"the global stream of torch on cuda:{index}"
        if generator.device.type == "mps" and key == self.torch.mps._get_default_mps_generator()._cdata:
            return "the global stream of torch on mps"
        return None

    def is_traced(self, generator: Any) -> bool:
        """Reading a device's generator calls its runtime, which fails in a forked child and spoils a graph's capture."""
        device = generator.device.type
        if device == "cuda":
            return not (self.torch.cuda._is_in_bad_fork() or graphs.is_being_captured())
        return bool(device == "cpu" or (device == "mps" and not self.torch.mps._is_in_bad_fork()))

    def global_key(self, generator: Any) -> str:
        return str(generator.device)

    def seems_seeded(self, generator: Any) -> bool:
        return bool(generator.initial_seed() < 1 << 32)

    def seed(self, generator: Any, seed: int) -> None:
        self.untraced["manual_seed"](generator, seed)

    def _state(self, generator: Any) -> bytes:
        """On the host for a GPU too, where it is little more than a seed and an offset."""
        state = self.untraced["get_state"](generator)
        with self.torch._C.DisableTorchFunction():
            return ctypes.string_at(state.data_ptr(), state.nbytes)  # `torch.jit.trace` records `numel`

    def state_digest(self, generator: Any) -> str:
        state = self._state(generator)
        return xxh3_64_hexdigest(state[_SEED_FIELD_BYTES:]) if generator.device.type == "cpu" else state.hex()

    def snapshot(self, generator: Any) -> Any:
        return b2a_base64(self._state(generator), newline=False).decode()

    def restore(self, generator: Any, snapshot: Any) -> None:
        data, state = a2b_base64(snapshot), self.untraced["get_state"](generator)
        with self.torch._C.DisableTorchFunction():
            if len(data) != state.nbytes:
                raise ValueError("the recorded torch state is from another version")
            ctypes.memmove(state.data_ptr(), data, len(data))
        self.untraced["set_state"](generator, state)

    def method_name(self, method: str, stack: LiveStack) -> str:
        return kernels.familiar_name(method, stack)

    def adopt(self, generator: Any) -> streams.LiveStream:
        if self.devices_are_fresh and generator.device.type != "cpu" and self.global_name(generator):
            _record_never_seeded(generator)
            return self.streams[self.key(generator)]
        return super().adopt(generator)


LIBRARY = _Torch()


def _record_never_seeded(generator: Any) -> None:
    seeding = streams.prepare_seeding(LIBRARY, generator.initial_seed(), never_seeded=str(generator.device))
    if seeding.replaced:
        LIBRARY.untraced["manual_seed"](generator, seeding.seed)
    seeding.commit(generator, Action.NEW)


@guarded
def _record_construction(generator: Any) -> None:
    LIBRARY.streams.pop(LIBRARY.key(generator), None)  # a dead generator's, at the same address
    if not LIBRARY.is_traced(generator):
        return
    seed = encode_seed(generator.initial_seed())
    event = StreamEvent(action=Action.NEW, source=Origin.CONSTANT, seed=seed, call=library_call())
    streams.open_stream(LIBRARY, generator, event, current_stack())


def _wrap_constructor(original: Any) -> Any:
    def __init__(self: Any, /, *args: Any, **kwargs: Any) -> None:  # `__new__` has done all the work
        _record_construction(self)

    return __init__


@guarded
def _begin(generator: Any, seed: Any) -> streams.Seeding | None:
    if not LIBRARY.is_traced(generator):
        return None
    leave_stream(LIBRARY, generator)
    return streams.prepare_seeding(LIBRARY, seed)


def _wrap_manual_seed(original: Any) -> Any:
    def manual_seed(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        plain_call = len(args) == 1 and not kwargs and type(args[0]) is int
        seeding = _begin(self, args[0]) if plain_call else None
        try:
            result = original(self, seeding.seed) if seeding and seeding.replaced else original(self, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        seeding = seeding if plain_call else _begin(self, self.initial_seed())
        if seeding:
            seeding.commit(self, Action.RESEED)
        return result

    return manual_seed


def _wrap_seed(original: Any) -> Any:
    def seed(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        seeding = _begin(self, None)
        try:
            result = original(self, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        if seeding:
            if seeding.event.pinned or seeding.event.from_seed:
                result = LIBRARY.untraced["manual_seed"](self, seeding.seed).initial_seed()
            seeding.seed = result
            seeding.commit(self, Action.RESEED)
        return result

    return seed


def _wrap_copying(original: Any) -> Any:
    """For `__setstate__`, which calls `manual_seed` and `set_state` in C, and for `clone_state`."""

    @outermost
    def traced(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            clone = original(self, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        if not is_nested():
            _record_copy(self, clone)
        return clone

    return traced


@guarded
def _record_copy(generator: Any, clone: Any) -> None:
    if clone is not None:
        LIBRARY.streams.pop(LIBRARY.key(clone), None)  # a dead generator's, at the same address
    if LIBRARY.is_traced(generator):
        streams.record_state_change(LIBRARY, clone or generator, Action.COPY, parent=clone and generator)


@guarded
def _record_restore(result: Any, generator: Any, *given: Any) -> None:
    """`graphsafe_set_state` is given another generator, and shares its state from then on."""
    if LIBRARY.is_traced(generator):
        other = next((each for each in given if isinstance(each, LIBRARY.torch.Generator)), None)
        streams.record_state_change(LIBRARY, generator, Action.RESTORE, parent=other)


def _wrap_lazy_call(original: Any) -> Any:
    """CUDA puts seeding off until it starts up; the line that asked for it is the one to blame.

    A seeding that is not put off gets the same stack, so that the two pair.
    """

    def _lazy_call(callback: Any, **kwargs: Any) -> Any:
        stack = guarded(current_stack)()

        def deferred() -> Any:
            thread_state.deferred = stack
            try:
                return callback()
            finally:
                thread_state.deferred = None

        return original(deferred if stack else callback, **kwargs)

    return _lazy_call


def _after_optimizer_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    if recorder.context.results:
        if can_record_here("optimizer steps"):
            _record_parameters(optimizer)
            _end_step(Occasion.OPTIMIZER)
    elif not graphs.is_being_compiled():
        _count_step(optimizer, ())


_count_step = guarded(replicas.end_step)
_end_step = graphs.run_outside_graphs(step_limit.end_step)


@graphs.run_outside_graphs
@guarded
def _record_parameters(optimizer: Any) -> None:
    switches.record_early(LIBRARY.torch)
    parameters = replicas.parameters_of(optimizer)
    if parameters and tensors.is_shared(parameters[0]):
        recorder.state_fact(SettingEvent(name=SHARED_PARAMETERS, value=True))
    read = replicas.read_each(parameters)
    record_result(f"the parameters after {type(optimizer).__name__}.step", read, is_sketched=False)
    replicas.end_step(optimizer, read)
    numerics.after_step(optimizer)


@guarded
def _record_settings() -> None:
    replicas.write_last_steps()
    numerics.finish()
    switches.record(LIBRARY.torch)


def hide_from_dynamo(torch: Any) -> None:
    """Otherwise `torch.compile` would try to compile the tracer, and break the program's graphs on it."""
    frames = torch._C._dynamo.eval_frame

    def hide(code: CodeType) -> None:
        if hasattr(frames, "set_code_exec_strategy"):
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(*[frames._FrameAction.SKIP] * 2))
        else:  # torch 2.6, where it does not take in what the code calls
            frames.skip_code(code)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                hide(constant)

    for name, module in list(sys.modules.items()):
        if name.startswith(("rngtrace.inside.", "rngtrace.libraries.")):
            for value in list(vars(module).values()):
                if getattr(value, "__module__", None) == name:
                    for function in vars(value).values() if isinstance(value, type) else [value]:
                        if isinstance(code := getattr(function, "__code__", None), CodeType):
                            hide(code)


def install(torch: ModuleType, patches: Patches, fresh: bool) -> None:
    generator = torch.Generator
    LIBRARY.torch, LIBRARY.untraced = torch, dict(vars(generator))
    LIBRARY.devices_are_fresh = fresh
    hide_from_dynamo(torch)
    patches.wrap_constructor(generator, _wrap_constructor)
    patches.wrap(generator, "manual_seed", _wrap_manual_seed)
    patches.wrap(generator, "seed", _wrap_seed)
    for name in ("get_state", "__reduce__"):
        patches.wrap(generator, name, observe(after=lambda _, self: streams.record_save(LIBRARY, self)))
    for name in ("set_state", "set_offset", "graphsafe_set_state"):
        patches.wrap(generator, name, observe(lambda self, *_: leave_stream(LIBRARY, self), _record_restore))
    for name in ("__setstate__", "clone_state", "graphsafe_get_state"):
        patches.wrap(generator, name, _wrap_copying)
    patches.wrap(torch.cuda.random, "_lazy_call", _wrap_lazy_call)
    kernels.install(torch, LIBRARY, patches)
    optimizers = sys.modules["torch.optim.optimizer"]
    patches.on_undo(optimizers.register_optimizer_step_post_hook(_after_optimizer_step).remove)
    patches.settings = _record_settings
    groups.install(torch, patches)

    def watch_as_a_rank() -> None:
        groups.watch_exchanges(torch, patches)
        replicas.watch_steps(optimizers, patches)
        batches.watch_loaders(patches)

    patches.once(lambda: recorder.is_a_rank and recorder.context.level is not Level.SEEDS, watch_as_a_rank)
    patches.once(lambda: recorder.is_a_rank and recorder.context.results, lambda: batches.watch_models(torch, patches))
    patches.once(moments.are_wanted, lambda: resumes.watch(torch, optimizers, patches))
    patches.once(lambda: recorder.context.sketches, lambda: numerics.watch(torch, patches))
    switches.force(torch, patches)
    if fresh:
        _record_never_seeded(torch.default_generator)
    else:
        streams.watch(LIBRARY, torch.default_generator)
