"""Tell whether measurements came out as in the second run by mere chance.

A value that the third run repeats is a result. But a clock that can't be held gives new values in every run, and
among hundreds of them a few are equal all the same. How likely that is shows in the other lines with the same words:
the nearer they came to the second run's values, the more hits are to be expected. Random numbers with many digits
never come near, so one repeat among them stays a result.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict

from rngtrace.results.text.tokens import Form, Token

Column = tuple[str, int]  # one value in all the lines of a shape: that shape, and the value's position
_CLOCK_TICK_S = 2**-22  # of `time.time()`, however many digits are printed
_TOO_UNLIKELY = 1e-4


def _chance_of_a_hit(second: Token, third: Token) -> float:
    if second.number is None or third.number is None:
        return 0
    units_per_second = abs(second.number) / second.seconds if second.form is Form.DURATION and second.seconds else 1
    step = max(2 * second.rounding, _CLOCK_TICK_S * units_per_second)
    return step / max(abs(third.number - second.number), step)


class Repeats:
    """Counts, for the measurements in one text, the third run's repeats and how many chance would give."""

    def __init__(self) -> None:
        self._seen: Counter[Column] = Counter()
        self._expected: dict[Column, float] = defaultdict(float)

    def add_repeat(self, column: Column) -> None:
        self._seen[column] += 1

    def add_new_value(self, column: Column, second: Token, third: Token) -> None:
        self._expected[column] += _chance_of_a_hit(second, third)

    def _may_be_chance(self, column: Column) -> bool:
        """So many rare hits come with a probability of at most expected ** seen / seen!."""
        seen, expected = self._seen[column], self._expected[column]
        return expected > 0 and seen * math.log(expected) - math.lgamma(seen + 1) > math.log(_TOO_UNLIKELY)

    def by_chance(self) -> set[Column]:
        return set(filter(self._may_be_chance, self._seen))
