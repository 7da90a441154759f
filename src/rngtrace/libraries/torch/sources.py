"""In experiments: torch's switches, and what each op was given and gave."""

from __future__ import annotations

import importlib
from contextlib import nullcontext
from functools import cache
from types import ModuleType
from typing import Any

from rngtrace.format.frames import Location
from rngtrace.format.pins import Switch
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import calling
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.interruptions import Passing
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.sources import values
from rngtrace.inside.record.sources.variables import digest_of
from rngtrace.libraries.torch import graphs
from rngtrace.libraries.torch.hooks import hide_from_dynamo

# What these return depends on other ranks or on the clock, and may still be being written.
_NOT_COMPUTING = ("c10d", "_c10d_functional", "_dtensor", "symm_mem", "fsdp", "profiler")


def _computes(op: Any) -> bool:
    """Whether its outputs should follow from its inputs. A higher-order op, such as `cond`, counts as one op."""
    if getattr(op, "is_view", False) or op.namespace.startswith(_NOT_COMPUTING):
        return False
    return "empty" not in op.__name__ and "resize" not in op.__name__


def _has_real_values(torch: Any) -> bool:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is None and not graphs.is_compiling()


@guarded
def _digest_inputs(torch: Any, op: Any, args: Any, kwargs: dict[str, Any]) -> int | None:
    """None if the op is not to be compared. It is never blamed for an input that could not be read."""
    with Passing(Exception):
        if _computes(op) and _has_real_values(torch):
            given = [list(args), [value for name, value in kwargs.items() if name != "out"]]
            return digest_of(given, every_array=True)
    return None


@guarded
def _note_outputs(torch: Any, op: Any, result: Any, line: Location, inputs: int) -> None:
    outputs = result if isinstance(result, tuple | list) else [result]
    with torch._C.DisableTorchFunction():
        # Beside its outputs, an op may return scratch memory as bytes.
        kept = [each for each in outputs if getattr(each, "dtype", None) is not torch.uint8]
    node = torch._C._current_autograd_node()
    name = str(op).removesuffix(".default") + (f", in {node.name()}" if node else "")
    values.note(line, name, kept[0] if len(kept) == 1 else kept, inputs)


@cache
def _tensor_positions(torch: Any, op: Any) -> list[int]:
    """Return the places among its arguments where an op takes a tensor, and no plain number."""
    if op.namespace != "aten" or torch._C._should_allow_numbers_as_tensors(op._schema.name.removeprefix("aten::")):
        return []
    return [index for index, argument in enumerate(op._schema.arguments) if str(argument.type) == "Tensor"]


def _call_unnoticed(torch: Any, op: Any, subclasses: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run an op from Python as C++ would have run it."""
    args = list(args)
    for index in _tensor_positions(torch, op):
        # A mode is handed TorchScript's constant tensors as numbers.
        if index < len(args) and type(args[index]) in (bool, int, float, complex):
            args[index] = torch.tensor(args[index], dtype=type(args[index]), device="cpu")
    ends_in_native_code = op.namespace == "aten" and not subclasses and not torch._C._len_torch_dispatch_stack()
    try:
        with torch._C.DisableTorchFunction() if ends_in_native_code else nullcontext():
            return op(*args, **kwargs)
    except BaseException as error:
        hide_frame(error)
        raise


def _op_watcher(torch: Any) -> Any:
    """Return a dispatch mode that notes each op, and asks torch to go on as if there were no mode."""
    base: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode

    class OpWatcher(base):  # type: ignore[misc]
        supports_higher_order_operators = True
        line: Location | None = None  # autograd's own threads have no frame of the user's

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return True

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # torch would import its compiler to do that; `hide_from_dynamo` has done it

        def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            inputs = None if recorder.lock.is_held() else _digest_inputs(torch, op, args, kwargs or {})
            try:
                result = _call_unnoticed(torch, op, types, args, kwargs or {})
            except BaseException as error:
                hide_frame(error)
                raise
            if inputs is not None and (line := values.users_line() or self.line):
                self.line = line
                _note_outputs(torch, op, result, line, inputs)
            return result

    return OpWatcher()


def _watch_ops(torch: Any, patches: Patches) -> None:
    """Put the watcher on torch's stack of modes. Entering it would also set flags that change how torch compiles."""
    watcher, core = _op_watcher(torch), torch._C

    def stop() -> None:
        """The program may have entered modes of its own since, and they stay."""
        above = []
        while any(core._get_dispatch_stack_at(index) is watcher for index in range(core._len_torch_dispatch_stack())):
            above.append(core._pop_torch_dispatch_stack(None))
        for mode in reversed(above[:-1]):
            core._push_on_torch_dispatch_stack(mode)

    core._push_on_torch_dispatch_stack(watcher)
    patches.on_undo(stop)


def install(torch: ModuleType, patches: Patches, fresh: bool) -> None:
    pins = recorder.pins.sources
    hide_from_dynamo(torch)
    if Switch.THREADS in pins.switches:
        torch.set_num_threads(1)
        patches.wrap(torch, "set_num_threads", lambda original: calling(original, lambda _: (1,)))
    if Switch.KERNELS in pins.switches:
        torch._C._set_deterministic_algorithms(True, warn_only=True)
        # That would also fill new tensors, and so pass uninitialised memory off as a kernel's fault.
        torch._C._set_deterministic_fill_uninitialized_memory(False)
        patches.wrap(torch._C, "_set_cudnn_benchmark", lambda original: calling(original, lambda _: (False,)))
    if pins.values:
        _watch_ops(torch, patches)
