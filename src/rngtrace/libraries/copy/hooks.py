"""`deepcopy` shares a built-in method such as `rng.random`, but would copy the generator of its traced stand-in."""

from __future__ import annotations

from types import MethodDescriptorType, MethodType, ModuleType
from typing import Any

from rngtrace.hooks.patching import Patches


def install(module: ModuleType, patches: Patches, fresh: bool) -> None:
    table = module._deepcopy_dispatch
    original = table[MethodType]

    def copy_method(method: Any, memo: Any) -> Any:
        wrapped = getattr(method.__func__, "__wrapped__", None)
        if type(wrapped) is MethodDescriptorType and wrapped.__objclass__.__module__.startswith(
            ("_random", "numpy.random", "torch")
        ):
            return method
        return original(method, memo)

    table[MethodType] = copy_method
    patches.on_undo(lambda: table.update({MethodType: original}))
