"""All that is wrong between the ranks of one run. Several rules share the answer."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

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


_last: list[tuple[Trace, RankFaults]] = []  # not a weak mapping, since the faults lead back to their trace


def rank_faults(trace: Trace) -> RankFaults:
    if not (_last and _last[0][0] is trace):
        pairs, draws = list(pairs_of(trace)), RankDraws(trace)
        parted = [each for pair in pairs for each in parted_in(pair)]
        shared = [each for pair in pairs for each in draws.shared_by(pair)]
        kept_equal = {key for pair in pairs for key in kept_equal_in(pair)}
        faults = RankFaults(parted, list(filter(None, map(fault_in, pairs))), shared, draws, kept_equal)
        if not pairs:
            return faults
        _last[:] = [(trace, faults)]
    return _last[0][1]
