"""Find the first of two programs' variables that differs, although their lines and branches are not the same.

A variable is known by its name and its size. One that ends up the same in both is passed over, as is a sum that one
program builds up in a loop and the other takes at once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rngtrace.format.sketches import ROUNDING, WHOLE, Sketch, coarsest
from rngtrace.format.values import LineValue
from rngtrace.numerics.gaps import LARGEST

ByProcess = Mapping[str, Sequence[LineValue]]
_A_JUMP = 1000  # one statement can do far more than one layer


class VariableGap(NamedTuple):
    values: tuple[LineValue, LineValue]
    error: float
    sketch: Sketch


def _in_turn(values: ByProcess) -> Iterator[LineValue]:
    return (value for each in values.values() for value in each if value.thread is None)


def _histories(values: ByProcess) -> dict[Hashable, list[tuple[LineValue, Sketch]]]:
    found: dict[Hashable, dict[int, tuple[LineValue, Sketch]]] = defaultdict(dict)
    for value in _in_turn(values):
        if value.sketch and value.inputs is None:
            sketch = Sketch.parse(value.sketch)
            found[value.name, sketch.size].setdefault(value.digest, (value, sketch))
    return {key: list(each.values()) for key, each in found.items()}


class Variables:
    def __init__(self, first: ByProcess, second: ByProcess, again: ByProcess | None = None) -> None:
        """`again` is from the first program too. What differs there, such as a time or an empty array, is passed over."""
        self._values = first, second
        self._histories = _histories(first), _histories(second)
        self._unsteady = {gap.values[1].name for gap in Variables(first, again).gaps()} if again else set()

    @property
    def type(self) -> str:
        """The coarsest that any variable has, or any op gives."""
        every = (value.sketch for run in self._values for value in _in_turn(run))
        return coarsest({sketch.partition("_")[0] for sketch in every if sketch})

    def gaps(self) -> list[VariableGap]:
        """Return each value of the second program's that the first lacks, in the order in which they came."""
        found = []
        for key, theirs in self._histories[1].items():
            ours = self._histories[0].get(key, [])
            digests = {value.digest for value, _ in ours}
            if not ours or theirs[-1][0].digest in digests or theirs[0][0].name in self._unsteady:
                continue
            if len(ours) != len(theirs):
                ours, theirs = ours[-1:], theirs[-1:]
            for (twin, other), (value, sketch) in zip(ours, theirs, strict=True):
                if value.digest not in digests:
                    found.append(VariableGap((twin, value), min(other.error(sketch), LARGEST), sketch))
        return sorted(found, key=lambda gap: gap.values[1].time)

    def first_op(self) -> VariableGap | None:
        """Return the first op that gave other outputs from the same inputs."""
        ours: dict[Hashable, list[LineValue]] = defaultdict(list)
        for value in _in_turn(self._values[0]):
            ours[value.name, value.inputs].append(value)
        for value in (value for value in _in_turn(self._values[1]) if value.inputs is not None):
            # An op that draws has the same inputs at each call, so the calls pair in their order.
            twin = calls.pop(0) if (calls := ours[value.name, value.inputs]) else None
            if twin and twin.digest != value.digest and twin.sketch and value.sketch:
                one, other = Sketch.parse(twin.sketch), Sketch.parse(value.sketch)
                return VariableGap((twin, value), min(one.error(other), LARGEST), other)
        return None


def _is_computed(gap: VariableGap) -> bool:
    """A single number that differs may well be the very setting, or a time."""
    return gap.sketch.size > 1


def first_of(gaps: Sequence[VariableGap]) -> VariableGap | None:
    fractions = (gap for gap in gaps if gap.sketch.type != WHOLE)
    return next(filter(_is_computed, gaps), None) or next(fractions, None)


def first_jump(gaps: Sequence[VariableGap], kind: str) -> VariableGap | None:
    """Return the first that is far further from its twin than rounding, and than all before it."""
    for candidates in (list(filter(_is_computed, gaps)), [gap for gap in gaps if gap.sketch.type != WHOLE]):
        level = ROUNDING[kind]
        for gap in candidates:
            if gap.error > min(_A_JUMP * level, level**0.5):
                return gap
            level = max(level, gap.error)
    return None
