"""All that is wrong between the ranks of one run. Several rules share the answer."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

from rngtrace.model.jobs import jobs_of
from rngtrace.model.trace import Trace
from rngtrace.training.data import DataFault, fault_in
from rngtrace.training.draws import RankDraw, RankDraws
from rngtrace.training.pairs import pairs_of
from rngtrace.training.replicas import Parted, kept_equal_in, parted_in


class RankFaults(NamedTuple):
    parted: Sequence[Parted]
    data: Sequence[DataFault]
    shared: Sequence[RankDraw]
    draws: RankDraws
    kept_equal: set[Hashable]  # the parameters that ranks which work together have alike in every step


def _find(trace: Trace) -> RankFaults:
    pairs, draws = list(pairs_of(trace)), RankDraws(trace)
    parted = [each for pair in pairs for each in parted_in(pair)]
    shared = [each for pair in pairs for each in draws.shared_by(pair)]
    kept_equal = {key for pair in pairs for key in kept_equal_in(pair)}
    return RankFaults(parted, list(filter(None, map(fault_in, pairs))), shared, draws, kept_equal)


_find_once = lru_cache(maxsize=2)(_find)  # it keeps those traces alive, so it is only for those that have ranks


def rank_faults(trace: Trace) -> RankFaults:
    return _find_once(trace) if jobs_of(trace) else _find(trace)
