"""See torch's draws by putting a kernel in front of each random op.

Wrapping Python functions misses dropout inside C++ layers and breaks TorchScript; a function or dispatch mode
slows every op and changes some results. A kernel on the ops that draw does neither. It is written in Python here, and
in C++ in `kernel.cpp`, which serves if it has been built. Both leave all decisions to the functions in this file.
"""

from __future__ import annotations

from collections.abc import Callable
from ctypes import string_at
from sys import _getframe
from typing import Any

from xxhash import xxh3_64_intdigest

from rngtrace.format.events import BlindEvent, Level, UnseenEvent
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import outermost
from rngtrace.inside.record import digests
from rngtrace.inside.record.draws import LiveSlot, Method, begin_draw, finish_draw
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.speedups import SKIP_SITE, speedups
from rngtrace.inside.record.stacks import LiveStack
from rngtrace.inside.record.streams import Library
from rngtrace.libraries.torch import native, tensors

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

# The ops that really draw; all others are built from them. Finding them by their tag takes 300 ms,
# so they are listed, and a test holds the list against the tags.
LEAF_OPS = """
    bernoulli.out bernoulli_.Tensor bernoulli_.float binomial cauchy_ exponential_ geometric_ log_normal_
    multinomial multinomial.out native_dropout normal_ normal.Tensor_Tensor normal.Tensor_Tensor_out
    normal.Tensor_float normal.Tensor_float_out normal.float_Tensor normal.float_Tensor_out poisson
    random_ random_.from random_.to randperm.generator_out rrelu_with_noise rrelu_with_noise.out rrelu_with_noise_
    uniform_ _sample_dirichlet _standard_gamma _fused_dropout _cudnn_rnn miopen_rnn _lstm_mps
    _cudnn_attention_forward _efficient_attention_forward _fill_mem_eff_dropout_mask_ _flash_attention_forward
    _flash_attention_forward.quantized _flash_attention_forward_no_dropout_inplace _triton_scaled_dot_attention
    _scaled_dot_product_attention_math_for_mps _scaled_dot_product_cudnn_attention
    _scaled_dot_product_efficient_attention _scaled_dot_product_flash_attention
    _scaled_dot_product_flash_attention.quantized
""".split()

# An op draws nothing while one of these arguments is false or zero.
_SWITCHES = ("train", "training", "dropout", "dropout_p")
# What people write to reach a leaf; the first is assumed if the caller names none of them.
_FAMILIAR = {
    "normal_": ("randn", "randn_like", "normal", "normal_"),
    "uniform_": ("rand", "rand_like", "uniform_"),
    "random_": ("randint", "randint_like", "random_"),
    "bernoulli_": ("dropout", "bernoulli", "bernoulli_"),
    "native_dropout": ("dropout",),
    "_fused_dropout": ("dropout",),
    "_standard_gamma": ("gamma",),
    "_sample_dirichlet": ("dirichlet",),
}


def familiar_name(leaf: str, stack: LiveStack) -> str:
    names = _FAMILIAR.get(leaf, (leaf,))
    used = stack.codes[0].code.co_names if stack.codes else ()
    return next((name for name in names if name in used), names[0])


def _given_values(tensor: Any, limit: int) -> list[Any]:
    """A small host tensor's values, or nothing. It is an op's argument, which torch has not checked yet."""
    if tensor.is_cpu and tensor.numel() <= limit:
        with Passing(Exception):
            return tensors.read(tensor, may_sync=False, shown=limit).first
    return []


def _drawn_values(tensor: Any, limit: int) -> list[Any]:
    """The same, but quicker, for a result: the op's own kernel has just written it, so its memory is there."""
    if not tensor.is_cpu or tensor.numel() > limit:
        return []
    try:
        values = tensor.tolist()
    except RuntimeError:  # no memory of its own, as under vmap
        return []
    values = values if isinstance(values, list) else [values]
    while values and isinstance(values[0], list):
        values = [value for row in values for value in row]
    return values


def _shape(tensor: Any) -> Any:
    """A nested tensor has none, and a symbolic size can't be hashed."""
    return tensor.dim() if tensor.is_nested or tensor._has_symbolic_sizes_strides else tensor.shape


def _describe_op(torch: Any, library: Library, name: str) -> Method:
    tensor = torch.Tensor

    def of_shapes(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> int:
        return hash(
            tuple([_shape(value) if isinstance(value, tensor) else digests.of_value(value, 0) for value in args])
        )

    def of_picks(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> int:
        """Which classes were picked shows weights in another order; drift in their last bits picks the same."""
        try:
            if not result.is_cpu:
                return 0
            if result.numel() == 1:  # an agent's action, at every step
                (picked,) = result.tolist()
                return int(picked[0] if type(picked) is list else picked)
            address = result.is_contiguous() and result.data_ptr()  # just written, by the op's own kernel
        except RuntimeError:  # no memory of its own, as under vmap
            return 0
        return xxh3_64_intdigest(string_at(address, min(result.nbytes, 2048))) if address else 0

    method = Method(library, name)
    method.digest = of_picks if name == "multinomial" else of_shapes
    if name == "multinomial":
        method.population = lambda args, kwargs: digests.of_population((_given_values(args[0], 512),), {})
    if name == "random_":
        method.gives_seeds = lambda result: [
            int(value) for value in _drawn_values(result, 64) if value >= (1000 if result.numel() == 1 else 1 << 24)
        ]
    return method


def _generator_on_device(torch: Any, subject: Any, given: Any) -> Any:
    if subject.is_meta:
        return None
    if subject.is_mps:
        return given or torch.mps._get_default_mps_generator()
    if not subject.is_cuda:
        recorder.state_fact(BlindEvent(name=f"torch on {subject.device.type}", reason="this device is not traced"))
    elif torch.cuda.is_current_stream_capturing():
        recorder.state_fact(UnseenEvent(name="replays of CUDA graphs"))
    else:
        return given or torch.cuda.default_generators[subject.get_device()]
    return None


def _generator_finder(torch: Any, op: Any, method: Method) -> Callable[[Arguments, Keywords], Any]:
    names = [argument.name for argument in op._schema.arguments]
    defaults = [argument.default_value for argument in op._schema.arguments]
    switches = [(name, names.index(name)) for name in _SWITCHES if name in names]
    generator_at = names.index("generator") if "generator" in names else len(names)
    tensor, cpu_generator, cuda = torch.Tensor, torch.default_generator, torch.cuda
    streams, cpu_key = method.library.streams, cpu_generator._cdata
    has_mps = torch.backends.mps.is_built()

    def generator_for(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """None if this call draws nothing, or nothing new."""
        given = args[generator_at] if generator_at < len(args) else kwargs.get("generator")
        if given is None and not method.gives_seeds:
            stream = streams.get(cpu_key)
            if stream is not None and stream.skips_draws:
                _kernels.skip(cpu_key)
                if not (cuda._initialized or has_mps):
                    return None
        for name, index in switches:
            value = args[index] if index < len(args) else kwargs.get(name, defaults[index])
            if value is not None and not value:
                return None
        subject = args[0] if isinstance(args[0], tensor) else args[1] if len(args) > 1 else kwargs["out"]
        if not (args[0] > 1 if method.name == "randperm" else subject.numel()):
            return None
        if subject.is_cpu:
            return given or cpu_generator
        return _generator_on_device(torch, subject, given)

    return generator_for


def _python_kernel(torch: Any, op: Any, method: Method) -> Any:
    generator_for = _generator_finder(torch, op, method)
    redispatch = op._handle.redispatch_boxed
    below = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)

    @outermost
    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        generator = slot = None
        try:
            # `multinomial` calls `exponential_`; that is one draw. Autograd's threads have no caller.
            if recorder.on and _getframe(1).f_code is not kernel.__code__:
                generator = generator_for(args, kwargs)
        except ValueError:
            generator = guarded(generator_for)(args, kwargs)
        except Exception as error:
            recorder.fail(error)
        try:
            if generator is not None:
                slot = begin_draw(method, generator, generator._cdata, args, kwargs)
            result = redispatch(keys & below, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        if slot is not None:
            finish_draw(slot, method, args, kwargs, result)
        return result

    return kernel


def _native_callbacks(torch: Any, op: Any, method: Method) -> Any:
    generator_for = _generator_finder(torch, op, method)

    def before(args: Arguments, kwargs: Keywords) -> tuple[LiveSlot, Arguments, Keywords] | None:
        try:
            generator = generator_for(args, kwargs) if recorder.on else None
        except Exception as error:
            recorder.fail(error)
            return None
        try:
            slot = None if generator is None else begin_draw(method, generator, generator._cdata, args, kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        return (slot, args, kwargs) if slot else None

    def after(begun: tuple[LiveSlot, Arguments, Keywords], result: Any) -> tuple[int, int] | None:
        """What to log for the same call from now on, if the kernel may do that itself."""
        slot, args, kwargs = begun
        digest = finish_draw(slot, method, args, kwargs, result) & 0xFFFF
        return (SKIP_SITE if recorder.context.level is Level.SEEDS else slot.id, digest) if slot.settled else None

    return before, after, not method.gives_seeds


class _Kernels:
    """They are made once, and registered for each trace."""

    def __init__(self) -> None:
        self._native: Any = None
        self._made: dict[str, tuple[Any, Any]] = {}

    def _make(self, torch: Any, library: Library) -> None:
        self._native = native.load(torch)
        if self._native and speedups.moment:
            self._native.use_log(speedups.moment, speedups.append)
        make = _native_callbacks if self._native else _python_kernel
        made = {}
        for leaf in LEAF_OPS:
            name, _, overload = leaf.partition(".")
            if (op := getattr(getattr(torch.ops.aten, name, None), overload or "default", None)) is not None:
                made[leaf] = op, make(torch, op, _describe_op(torch, library, name))
        self._made = made

    def install(self, torch: Any, library: Library, patches: Patches) -> None:
        if not self._made:
            self._make(torch, library)
        if self._native:
            patches.on_undo(self._native.unregister)
            for leaf, (_, callbacks) in self._made.items():
                self._native.register(leaf, *callbacks)
        else:
            registry = torch.library.Library("aten", "IMPL")
            patches.on_undo(registry._destroy)  # also keeps it alive: a collected Library unregisters silently
            for op, kernel in self._made.values():
                registry.impl(op, kernel, "BackendSelect", with_keyset=True)

    def skip(self, generator: int = 0) -> None:
        """Nothing more is to be learnt from this generator's draws; with none, all count again."""
        if self._native:
            self._native.skip(generator)


_kernels = _Kernels()
install, stop_skipping = _kernels.install, _kernels.skip
recorder.on_change.append(stop_skipping)
