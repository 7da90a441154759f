"""Stand between the program and each of torch's ops, in an experiment, without torch going another way for it."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.imports import hide_frame
from rngtrace.libraries.torch import graphs

# Is given an op, the tensor subclasses among its arguments, those arguments, and a function that runs it.
Around = Callable[[Any, Any, Any, dict[str, Any], Callable[[], Any]], Any]

# What these return depends on other ranks or on the clock, and may still be being written.
_NOT_COMPUTING = ("c10d", "_c10d_functional", "_dtensor", "symm_mem", "fsdp", "profiler")


def computes(op: Any) -> bool:
    """Whether its outputs should follow from its inputs. A higher-order op, such as `cond`, counts as one op."""
    if getattr(op, "is_view", False) or op.namespace.startswith(_NOT_COMPUTING):
        return False
    return "empty" not in op.__name__ and "resize" not in op.__name__


def has_real_values(torch: Any) -> bool:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is None and not graphs.is_compiling()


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


def _op_watcher(torch: Any, around: Around) -> Any:
    """Return a dispatch mode that calls `around`, and asks torch to go on as if there were no mode."""
    base: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode

    class OpWatcher(base):  # type: ignore[misc]
        supports_higher_order_operators = True

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return True

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # torch would import its compiler to do that; `hide_from_dynamo` has done it

        def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            kwargs = kwargs or {}
            try:
                return around(op, types, args, kwargs, partial(_call_unnoticed, torch, op, types, args, kwargs))
            except BaseException as error:
                hide_frame(error)
                raise

    return OpWatcher()


def watch_ops(torch: Any, patches: Patches, around: Around) -> None:
    """Put the watcher on torch's stack of modes. Entering it would also set flags that change how torch compiles."""
    watcher, core = _op_watcher(torch, around), torch._C

    def stop() -> None:
        """The program may have entered modes of its own since, and they stay."""
        above = []
        while any(core._get_dispatch_stack_at(index) is watcher for index in range(core._len_torch_dispatch_stack())):
            above.append(core._pop_torch_dispatch_stack(None))
        for mode in reversed(above[:-1]):
            core._push_on_torch_dispatch_stack(mode)

    core._push_on_torch_dispatch_stack(watcher)
    patches.on_undo(stop)
