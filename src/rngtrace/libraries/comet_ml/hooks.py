"""Note what is logged to Comet, and keep it off in a check's later runs."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from rngtrace.inside.hooks.patching import Patches
from rngtrace.inside.hooks.wrappers import in_later_runs
from rngtrace.inside.record.metrics import noting_metrics


def _one(experiment: Any, name: Any, value: Any, *_: Any, **__: Any) -> list[dict[Any, Any]]:
    return [{name: value}]


def _several(experiment: Any, dic: Any, prefix: Any = None, *_: Any, **__: Any) -> list[Any]:
    return [{prefix: dic} if prefix else dic]


def _patch(experiment: type, patches: Patches) -> None:
    # Comet's variable reaches `comet_ml.start`, but not an experiment's constructor.
    patches.wrap(experiment, "__init__", in_later_runs(disabled=True))
    for name, read in (("log_metric", _one), ("log_metrics", _several)):
        if owner := next((each for each in experiment.__mro__ if name in vars(each)), None):
            patches.wrap(owner, name, noting_metrics(read))


def install(comet: ModuleType, patches: Patches, fresh: bool) -> None:
    if "__init__" in vars(getattr(comet, "Experiment", None) or comet):
        patches.once_results_count(lambda: _patch(comet.Experiment, patches))
