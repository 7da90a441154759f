"""Read what an estimator has learnt: the attributes that end in `_`, and the estimators inside it."""

import re
import sys
from typing import Any

from rngtrace.libraries.reading import HowToRead, Parts

_LEARNT = re.compile(r"[^_].*_|_predictors|_fit_X|steps")
_TIMINGS = re.compile(r".*(fit|score)_time_?")
_TREES = ("Tree", "TreePredictor")
_PLAIN = (int, float, str, bytes, list, tuple, dict)


def _is_data(value: Any) -> bool:
    """Return False for the tools that an estimator keeps beside what it has learnt, such as a scorer or a generator."""
    if isinstance(value, list | tuple):
        return all(map(_is_data, value))
    numpy, kind = sys.modules["numpy"], type(value)
    if isinstance(value, numpy.ndarray):
        return not value.dtype.hasobject or all(map(_is_data, value.flat))
    # Another library's estimator may keep timings among what it has learnt.
    is_a_model = kind.__module__.startswith("sklearn.") and (hasattr(kind, "fit") or kind.__name__ in _TREES)
    return value is None or is_a_model or isinstance(value, (*_PLAIN, numpy.generic)) or hasattr(kind, "nnz")


def _data_in(parts: dict[Any, Any]) -> Parts:
    kept = {name: part for name, part in parts.items() if not _TIMINGS.fullmatch(str(name)) and _is_data(part)}
    return Parts({name: _data_in(part) if isinstance(part, dict) else part for name, part in kept.items()})


def read(value: Any, how: HowToRead) -> Any:
    if type(value).__name__ == "Tree":
        return Parts(value.__getstate__())
    if type(value).__name__ == "TreePredictor":
        return value.nodes
    if not isinstance(value, sys.modules["sklearn.base"].BaseEstimator):
        return value
    return _data_in({name: part for name, part in vars(value).items() if _LEARNT.fullmatch(name)})
