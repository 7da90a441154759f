"""In experiments: torch's switches, and what each op was given and gave."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any

from rngtrace.format.frames import Location
from rngtrace.format.pins import KERNELS_SWITCH, THREADS_SWITCH
from rngtrace.hooks.patching import Patches
from rngtrace.hooks.wrappers import calling
from rngtrace.libraries.torch.hooks import hide_from_dynamo
from rngtrace.record.recorder import guarded, recorder
from rngtrace.record.sources import values
from rngtrace.record.sources.contents import digest_of


def _watch_ops(torch: Any, patches: Patches) -> None:
    base: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode

    @guarded
    def digest_inputs(op: Any, args: Any, kwargs: dict[str, Any]) -> int | None:
        if op.is_view or "empty" in op.__name__ or "resize" in op.__name__:  # these compute nothing
            return None
        return digest_of([list(args), [value for name, value in kwargs.items() if name != "out"]]) or 0

    class Ops(base):  # type: ignore[misc]
        line: Location | None = None  # autograd's own threads have no frame of the user's

        def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            inputs = None if recorder.lock.is_held() else digest_inputs(op, args, kwargs or {})
            result = op(*args, **(kwargs or {}))
            if inputs is not None and (line := values.users_line() or self.line):
                self.line, node = line, torch._C._current_autograd_node()
                # Beside its outputs, an op may return scratch memory as bytes.
                outputs = result if isinstance(result, tuple | list) else [result]
                kept = [each for each in outputs if getattr(each, "dtype", None) is not torch.uint8]
                name = str(op).removesuffix(".default") + (f", in {node.name()}" if node else "")
                values.note(line, name, kept[0] if len(kept) == 1 else kept, inputs)
            return result

    mode = Ops()
    mode.__enter__()
    patches.on_undo(lambda: mode.__exit__(None, None, None))


def install(torch: ModuleType, patches: Patches, fresh: bool) -> None:
    pins = recorder.pins.sources
    hide_from_dynamo(torch)
    if THREADS_SWITCH in pins.switches:
        torch.set_num_threads(1)
        patches.wrap(torch, "set_num_threads", lambda original: calling(original, lambda _: (1,)))
    if KERNELS_SWITCH in pins.switches:
        torch._C._set_deterministic_algorithms(True, warn_only=True)
        # That would also fill new tensors, and so pass uninitialised memory off as a kernel's fault.
        torch._C._set_deterministic_fill_uninitialized_memory(False)
        patches.wrap(torch._C, "_set_cudnn_benchmark", lambda original: calling(original, lambda _: (False,)))
    if pins.values:
        _watch_ops(torch, patches)
