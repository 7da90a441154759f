"""In experiments: torch's switches, and what each op was given and gave."""

from __future__ import annotations

from collections.abc import Callable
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
from rngtrace.libraries.torch import doubling, modes, switches
from rngtrace.libraries.torch.hooks import hide_from_dynamo
from rngtrace.libraries.torch.profile import BENCHMARK


@guarded
def _digest_inputs(torch: Any, op: Any, args: Any, kwargs: dict[str, Any]) -> int | None:
    """None if the op is not to be compared. It is never blamed for an input that could not be read."""
    with Passing(Exception):
        if modes.computes(op) and modes.has_real_values(torch):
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


class _OpValues:
    """Notes what each op was given and gave."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._line: Location | None = None  # autograd's own threads have no frame of the user's

    def __call__(self, op: Any, types: Any, args: Any, kwargs: dict[str, Any], run: Callable[[], Any]) -> Any:
        inputs = None if recorder.lock.is_held() else _digest_inputs(self._torch, op, args, kwargs)
        try:
            result = run()
        except BaseException as error:
            hide_frame(error)
            raise
        if inputs is not None and (line := values.users_line() or self._line):
            self._line = line
            _note_outputs(self._torch, op, result, line, inputs)
        return result


def _use_deterministic_kernels(torch: Any, patches: Patches, warn_only: bool) -> None:
    """The program may well switch them off itself."""
    core, switch = torch._C, torch._C._set_deterministic_algorithms
    switch(True, warn_only=warn_only)
    # That would also fill new tensors, and so pass uninitialised memory off as a kernel's fault.
    core._set_deterministic_fill_uninitialized_memory(False)
    patches.wrap(core, "_set_deterministic_algorithms", lambda _: lambda *_, **__: switch(True, warn_only=warn_only))
    switches.hold(torch, patches, BENCHMARK, False)


def install(torch: ModuleType, patches: Patches, fresh: bool) -> None:
    pins = recorder.pins.sources
    hide_from_dynamo(torch)
    if recorder.context.doubles_ops:
        modes.watch_ops(torch, patches, doubling.OpDoubler(torch))
    if Switch.THREADS in pins.switches:
        torch.set_num_threads(1)
        patches.wrap(torch, "set_num_threads", lambda original: calling(original, lambda _: (1,)))
    if Switch.KERNELS in pins.switches or Switch.STRICT_KERNELS in pins.switches:
        _use_deterministic_kernels(torch, patches, warn_only=Switch.KERNELS in pins.switches)
    if pins.values:
        modes.watch_ops(torch, patches, _OpValues(torch))
