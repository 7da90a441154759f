"""Keep Weights & Biases off in a check's later runs, even if the program asks for `mode="online"`."""

from __future__ import annotations

from types import ModuleType

from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import in_later_runs


def install(wandb: ModuleType, patches: Patches, fresh: bool) -> None:
    if hasattr(wandb, "init"):  # its own output folder has its name, and can be imported too
        patches.once_results_count(lambda: patches.wrap(wandb, "init", in_later_runs(mode="disabled")))
