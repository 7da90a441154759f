"""Digest what each estimator has learnt, once it is fitted."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

from rngtrace.inside.hooks.patching import Patches, like
from rngtrace.inside.record.recorder import recorder, unlocked
from rngtrace.inside.record.results import record_result
from rngtrace.inside.record.stacks import read_locals


@unlocked
def _record_fit(frame: Any) -> None:
    if recorder.context.results and (estimator := read_locals(frame, ["estimator"]).get("estimator")) is not None:
        record_result(f"what {type(estimator).__name__} learnt", estimator)


class _AroundAFit:
    """scikit-learn enters a configuration around each fit. Standing in for that adds no frame to the fit itself."""

    def __init__(self, configuration: Any) -> None:
        self._configuration = configuration

    def __enter__(self) -> Any:
        return self._configuration.__enter__()

    def __exit__(self, kind: Any, *error: Any) -> Any:
        if kind is None:
            _record_fit(sys._getframe(1))
        return self._configuration.__exit__(kind, *error)


def install(base: ModuleType, patches: Patches, fresh: bool) -> None:
    def around_fits(original: Any) -> Any:
        def config_context(*args: Any, **kwargs: Any) -> Any:
            configuration = original(*args, **kwargs)
            return _AroundAFit(configuration) if sys._getframe(1).f_globals is vars(base) else configuration

        return like(original, config_context)

    if hasattr(base, "_fit_context"):  # since 1.3
        patches.once_results_count(lambda: patches.replace(base, "config_context", around_fits))
