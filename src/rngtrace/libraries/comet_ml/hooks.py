"""Keep Comet off in a check's later runs. Its variable reaches `comet_ml.start`, but not an experiment's constructor."""

from __future__ import annotations

from types import ModuleType

from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import in_later_runs


def install(comet: ModuleType, patches: Patches, fresh: bool) -> None:
    if "__init__" in vars(getattr(comet, "Experiment", None) or comet):
        patches.once_results_count(lambda: patches.wrap(comet.Experiment, "__init__", in_later_runs(disabled=True)))
