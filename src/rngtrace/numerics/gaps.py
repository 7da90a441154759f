"""Measure, step by step, how far each array of one trainer is from its twin in another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import hypot
from typing import NamedTuple

from rngtrace.format.events import Sketched
from rngtrace.format.sketches import EARLIER, ROUNDING, SUMS, WHOLE, Quantity, Sketch, coarsest
from rngtrace.numerics.trainers import OF_MODULES, SeenArray, SeenStep, Trainer
from rngtrace.numerics.twins import twin_modules, twin_weights

LARGEST = 2.0  # two arrays can be no further apart, as a share of the larger
# A gradient that is truly zero is all rounding. So each is measured against at least this share of a usual one.
_LEAST_SHARE = 0.1


class Gap(NamedTuple):
    """One array in both runs."""

    step: int
    quantity: Quantity
    names: tuple[str, str]
    error: float  # their distance as a share of their size
    sketches: tuple[Sketch, Sketch]
    call: int = 0
    slot: tuple[int, ...] = ()
    trains: bool = True
    is_outermost: bool = False
    stacks: tuple[int, int] = (0, 0)  # if it is not the module's first turn in its call

    def key(self, run: int = 0) -> Hashable:
        """Return what it is known by in other steps, and against a third run."""
        return self.quantity, self.names[run], self.slot, self.trains


class OtherSetting(NamedTuple):
    weight: tuple[str, str]
    name: str
    values: tuple[float | str, float | str]

    @property
    def error(self) -> float:
        one, other = self.values
        return 0.0 if isinstance(one, str) or isinstance(other, str) else abs(one - other) / max(abs(one), abs(other))


@dataclass(eq=False)
class StepGaps:
    number: int
    steps: tuple[SeenStep, SeenStep]
    forward: list[Gap]  # first weights, inputs and outputs, in the order in which they came
    gradients: list[Gap]  # in the order of the backward pass
    updates: list[Gap]
    weights: list[Gap]
    settings: list[OtherSetting]


def overall(gaps: Sequence[Gap]) -> float:
    """Return the error of all of them taken as one array."""
    distance = hypot(*(gap.sketches[0].distance(gap.sketches[1]) for gap in gaps))
    scale = hypot(*(max(each.scale for each in gap.sketches) for gap in gaps))
    return min(distance / scale, LARGEST) if scale else min(distance, LARGEST)


def _added_up(step: SeenStep, by_call: bool) -> dict[tuple[object, ...], SeenArray]:
    found: dict[tuple[object, ...], SeenArray] = {}
    for array in (each for each in step.arrays.values() if each.facts.quantity in OF_MODULES):
        facts = array.facts
        call = facts.call if by_call or facts.call == EARLIER else 0
        key = facts.name, facts.quantity, call, facts.width, facts.slot, facts.turn, facts.trains
        if earlier := found.get(key):
            sums = earlier.sketch.plus(array.sketch), earlier.first_ranks.plus(array.first_ranks)
            array = SeenArray(earlier.facts, *sums, earlier.is_replicated and array.is_replicated)
        found[key] = array
    return found


def layout_of(step: SeenStep) -> list[tuple[int, bool, int]]:
    """Return the size of the first input of each outermost call."""
    inputs = (each for each in step.arrays.values() if each.facts.is_outermost)
    firsts = {each.facts.call: each for each in reversed(list(inputs))}
    return [(call, each.facts.trains, each.first_ranks.size) for call, each in sorted(firsts.items())]


def _of_one_size(one: SeenArray, other: SeenArray) -> tuple[Sketch, Sketch] | None:
    ours, theirs = ([each.sketch, *[each.first_ranks] * each.is_replicated] for each in (one, other))
    pairs = ((a, b) for a in ours for b in theirs)
    return next((pair for pair in pairs if pair[0].size == pair[1].size), None)


def _error_of_rows(one: Sketch, other: Sketch) -> float:
    """Whole numbers are not rounded, but their sums are if the rows were added up in another order."""
    error = min(one.error(other), LARGEST)
    return 0.0 if one.type == other.type == WHOLE and error < 16 * ROUNDING[WHOLE] else error


def _between_calls(step: int, one: Sketched, other: Sketched, pair: tuple[Sketch, Sketch], by_call: bool) -> Gap:
    return Gap(
        step,
        one.quantity,
        (one.name, other.name),
        _error_of_rows(*pair),
        pair,
        call=one.call if by_call else min(one.call, 0),
        slot=(one.width, one.slot, one.turn),
        trains=one.trains,
        is_outermost=one.is_outermost or other.is_outermost,
        stacks=(one.stack, other.stack),
    )


def _zeros_like(sketch: Sketch) -> Sketch:
    return sketch._replace(norm=0.0, sums=[0.0] * SUMS)


class Comparer:
    def __init__(self, first: Trainer, second: Trainer) -> None:
        self.trainers = first, second
        self.weights = twin_weights(first, second)
        self._modules: dict[str, list[str]] = defaultdict(list)
        for one, other in twin_modules(first, second, self.weights):
            self._modules[one].append(other)
        self.type = coarsest((first.type, second.type))

    def _forward(self, number: int, steps: Sequence[SeenStep]) -> Iterator[Gap]:
        firsts = [trainer.first_weights for trainer in self.trainers]
        met = steps[0].of(Quantity.FIRST_WEIGHT)
        for one, other in (pair for pair in self.weights if pair[0] in met and pair[1] in firsts[1]):
            values = firsts[0][one], firsts[1][other]
            yield Gap(number, Quantity.FIRST_WEIGHT, (one, other), min(values[0].error(values[1]), LARGEST), values)
        by_call = layout_of(steps[0]) == layout_of(steps[1])
        ours, theirs = (_added_up(step, by_call) for step in steps)
        turns = [
            {each.facts.name: each.facts.turn for each in run.values() if each.facts.turn} for run in (ours, theirs)
        ]
        for (_, *rest), array in ours.items():
            name = array.facts.name
            for other in (each for each in self._modules.get(name, ()) if turns[0].get(name) == turns[1].get(each)):
                if (twin := theirs.get((other, *rest))) and (pair := _of_one_size(array, twin)):
                    yield _between_calls(number, array.facts, twin.facts, pair, by_call)

    def _of_weights(self, number: int, quantity: Quantity, of_each: Sequence[Mapping[str, SeenArray]]) -> Iterator[Gap]:
        """A gradient that only one run has is zero in the other."""
        found = []
        for names in self.weights:
            one, other = (arrays.get(name) for arrays, name in zip(of_each, names, strict=True))
            if one and other:
                found.append((names, (one.sketch, other.sketch), max(one.facts.floor, other.facts.floor)))
            elif quantity is Quantity.GRADIENT and (only := one or other):
                pair = only.sketch, _zeros_like(only.sketch)
                found.append((names, pair if one else pair[::-1], 0.0))
        count = sum(pair[0].size for _, pair, _ in found)
        usual = hypot(*(pair[0].scale for _, pair, _ in found)) / count**0.5 if count else 0.0
        for names, pair, floor in found:
            # An update is the difference of two weights, and so has their rounding.
            distance = max(pair[0].distance(pair[1]) - 2 * ROUNDING[coarsest(each.type for each in pair)] * floor, 0)
            share = 1 if pair[0].size <= SUMS else _LEAST_SHARE  # so few values can all cancel at once
            scale = max(pair[0].scale, pair[1].scale, share * usual * pair[0].size ** 0.5)
            yield Gap(number, quantity, names, min(distance / scale if scale else distance, LARGEST), pair)

    def _changes(self, run: int, number: int, before: int | None) -> dict[str, SeenArray]:
        """Return how each weight has changed since an earlier step, for a program that has no optimizer."""
        steps = self.trainers[run].steps
        now, earlier = steps[number].of(Quantity.WEIGHT), steps[before].of(Quantity.WEIGHT) if before else {}
        firsts = {name: each for name, each in self.trainers[run].first_weights.items() if not before}
        starts = {**firsts, **{name: each.sketch for name, each in earlier.items()}}
        return {
            name: each._replace(
                facts=each.facts._replace(floor=each.sketch.scale), sketch=each.sketch.minus(starts[name])
            )
            for name, each in now.items()
            if name in starts and starts[name].size == each.sketch.size
        }

    def _settings(self, steps: Sequence[SeenStep]) -> Iterator[OtherSetting]:
        weights, gradients = ([step.of(each) for step in steps] for each in (Quantity.WEIGHT, Quantity.GRADIENT))
        seen = set()
        for names in self.weights:
            if all(name in weights[run] and name in gradients[run] for run, name in enumerate(names)):
                numbers = weights[0][names[0]].facts.call, weights[1][names[1]].facts.call
                if numbers not in seen and all(
                    0 <= n < len(step.event.groups) for n, step in zip(numbers, steps, strict=True)
                ):
                    seen.add(numbers)
                    ours, theirs = steps[0].event.groups[numbers[0]], steps[1].event.groups[numbers[1]]
                    differing = (name for name in ours if ours[name] != theirs.get(name, ours[name]))
                    yield from (OtherSetting(names, name, (ours[name], theirs[name])) for name in differing)

    def _step(self, number: int, before: int | None) -> StepGaps:
        steps = self.trainers[0].steps[number], self.trainers[1].steps[number]

        def gaps_of(quantity: Quantity) -> list[Gap]:
            return list(self._of_weights(number, quantity, [step.of(quantity) for step in steps]))

        if all(step.of(Quantity.GRADIENT) or step.event.groups for step in steps):
            gradients, updates = gaps_of(Quantity.GRADIENT)[::-1], gaps_of(Quantity.UPDATE)
        else:
            changes = [self._changes(run, number, before) for run in (0, 1)]
            gradients, updates = [], list(self._of_weights(number, Quantity.UPDATE, changes))[::-1]
        forward, settings = list(self._forward(number, steps)), list(self._settings(steps))
        return StepGaps(number, steps, forward, gradients, updates, gaps_of(Quantity.WEIGHT), settings)

    @cached_property
    def steps(self) -> list[StepGaps]:
        """Those that both have recorded. What follows one's last step is not the other's next."""
        ours, theirs = (trainer.steps for trainer in self.trainers)
        numbers = sorted(n for n in ours if n in theirs and ours[n].event.is_last == theirs[n].event.is_last)
        return [self._step(number, before) for number, before in zip(numbers, [None, *numbers], strict=False)]
