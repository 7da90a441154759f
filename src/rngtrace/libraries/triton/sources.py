"""A Triton kernel is launched past torch's dispatcher, so it is run twice here."""

from __future__ import annotations

import sys
from functools import partial
from types import ModuleType
from typing import Any

from rngtrace.format.codec import plain
from rngtrace.format.events import KernelEvent, KernelFault
from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.record.imports import hide_frame
from rngtrace.inside.record.recorder import guarded, recorder
from rngtrace.inside.record.stacks import current_stack
from rngtrace.libraries.torch.doubling import tensors_in, trials


def _wrap_run(original: Any) -> Any:
    def run(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        launch, name = partial(original, self, *args, **kwargs), plain(f"the Triton kernel {self.fn.__name__}")
        # Nothing says which of its tensors a kernel writes to.
        given = list(tensors_in([*args, *kwargs.values()])) if "torch" in sys.modules else []
        stack = guarded(current_stack)() if given and not kwargs.get("warmup") else None
        try:
            if not (stack and trials.is_due(name, stack)):
                return launch()
            result, error = trials.run_twice(launch, given, lambda _: ())
        except BaseException as raised:
            hide_frame(raised)
            raise
        if error:
            event = KernelEvent(op=name, stack=0, fault=KernelFault.RACES, device=given[0].device.type, error=error)
            trials.record(event, stack)
        return result

    return run


def install(jit: ModuleType, patches: Patches, fresh: bool) -> None:
    if recorder.context.doubles_ops:
        patches.wrap(jit.JITFunction, "run", _wrap_run)
