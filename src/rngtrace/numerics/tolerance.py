"""How far a number in a result may be from its twin.

Where two programs' models have agreed, it may differ a few times as much as their outputs do, or as a control shows.
With no model, it must agree in half the digits of the coarsest type that the programs compute in.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from rngtrace.format.sketches import ROUNDING, WHOLE, coarsest
from rngtrace.numerics.judging import JUMP, MARGIN, Judgement, usual_error
from rngtrace.numerics.numbers import NumberGap

_A_FEW_MORE = 0.05


def is_a_near_count(gap: NumberGap) -> bool:
    """Rounding can change a count of iterations, or of right answers, by one or by a few in a hundred."""
    return gap.type == WHOLE and not gap.is_an_array and (gap.error <= _A_FEW_MORE or gap.error * gap.size < 1.5)


class Tolerance(NamedTuple):
    type: str  # the coarsest that is known to be in use
    for_numbers: float = 0.0  # if there are models
    for_arrays: float = 0.0  # which may be their weights or gradients
    shown: Mapping[Hashable, float] = {}  # by a control, for each spot

    @classmethod
    def after(cls, judgements: Sequence[Judgement]) -> Tolerance:
        if not judgements:
            return cls("float64")
        kind, largest = coarsest(each.comparer.type for each in judgements), max(each.largest for each in judgements)
        outputs = max((error for each in judgements for error in each.outputs.values()), default=largest)
        least = JUMP * usual_error(kind)
        return cls(kind, max(least, MARGIN * outputs), max(least, MARGIN * largest))

    def type_of(self, gap: NumberGap) -> str:
        return coarsest((self.type, gap.type, "float64"))

    def allows(self, gap: NumberGap) -> float:
        rounding = ROUNDING[self.type_of(gap)]
        if gap.type != WHOLE and gap.size < min(rounding, ROUNDING["float32"]) ** (2 / 3):  # a zero, as of a residual
            return gap.error
        if not self.for_numbers:
            return float(rounding**0.5)
        usual = self.for_arrays if gap.is_an_array else self.for_numbers
        return max(usual, JUMP * usual_error(self.type_of(gap)), MARGIN * self.shown.get(gap.spot, 0))

    def exceeded_by(self, gaps: Sequence[NumberGap]) -> list[NumberGap]:
        return [gap for gap in gaps if gap.error > self.allows(gap)]
