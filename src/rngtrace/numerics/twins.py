"""Pair the weights and modules of two programs, though they have been renamed, wrapped or compiled.

Weights pair by their first values, and only failing that by name. A module is known by the weights in it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from math import isclose

from rngtrace.format.sketches import ROUNDING, Sketch, coarsest
from rngtrace.numerics.trainers import Trainer

Twins = list[tuple[str, str]]
_WRAPPERS = re.compile(r"\.(?:module|_\w*(?:orig_mod|wrapped_module|forward_module))\b")


def _unwrapped(name: str) -> str:
    return _WRAPPERS.sub("", name)


def _path(name: str) -> str:
    return _unwrapped(name).partition(".")[2]


def _grouped(names: Iterable[str], key: Callable[[str], Hashable]) -> dict[Hashable, list[str]]:
    groups: dict[Hashable, list[str]] = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return groups


def as_copied(one: Sketch, other: Sketch) -> float:
    """Return how far two arrays may be apart that were not computed by the model, such as data or first weights."""
    return float(ROUNDING[coarsest((one.type, other.type))] ** 0.5)


class _WeightPairer:
    def __init__(self, trainers: Sequence[Trainer]) -> None:
        self._trainers, self.twins = trainers, Twins()
        self._left = [dict.fromkeys(trainer.weights) for trainer in trainers]
        self._used_at = list(map(self._order_of_use, trainers))

    @staticmethod
    def _order_of_use(trainer: Trainer) -> dict[str, int]:
        """Each goes by the first call of the smallest module that has it."""
        calls = sorted(enumerate(trainer.modules.values()), key=lambda each: (len(each[1].facts.weights), each[0]))
        return {name: number for number, module in reversed(calls) for name in module.facts.weights}

    def _take(self, ours: Sequence[str], theirs: Sequence[str]) -> None:
        for one, other in zip(ours, theirs, strict=True):
            self.twins.append((one, other))
            del self._left[0][one], self._left[1][other]

    def _by_key(self, run: int, names: Sequence[str], key: Callable[[str], str]) -> dict[Hashable, list[str]]:
        weights = self._trainers[run].weights
        return _grouped(filter(self._left[run].__contains__, names), lambda name: (key(name), *weights[name].shape))

    def _by_name(self, ours: Sequence[str], theirs: Sequence[str]) -> None:
        for key in (_unwrapped, _path):
            one, other = self._by_key(0, ours, key), self._by_key(1, theirs, key)
            for each in (each for each in one if len(one[each]) == len(other.get(each, ()))):
                self._take(one[each], other[each])

    def _among_equals(self, ours: list[str], theirs: list[str]) -> None:
        """All the scales of a model's norms start at one, and all its biases at zero."""
        if len(ours) != len(theirs) or set(map(_path, ours)) == set(map(_path, theirs)):
            self._by_name(ours, theirs)
            return
        if all(len(set(used.values())) > 1 for used in self._used_at):  # inside a compiled model, no call is seen
            ours = sorted(ours, key=lambda name: self._used_at[0].get(name, 0))
            theirs = sorted(theirs, key=lambda name: self._used_at[1].get(name, 0))
        self._take(ours, theirs)

    def _equal_to(self, values: Sketch, run: int) -> list[str]:
        firsts = self._trainers[run].first_weights
        return [name for name in self._left[run] if name in firsts and _alike(values, firsts[name])]

    def _by_value(self) -> None:
        for name, values in self._trainers[0].first_weights.items():
            if name in self._left[0]:
                self._among_equals(self._equal_to(values, 0), self._equal_to(values, 1))

    def _drop_rearranged(self) -> None:
        """The same values in another order, as in a matrix that is stored transposed, can't be compared."""
        ours, theirs = (trainer.first_weights for trainer in self._trainers)
        for name in [name for name in self._left[0] if name in ours]:
            others = (each for each in self._left[1] if each in theirs and theirs[each].size == ours[name].size)
            if other := next(
                (each for each in others if isclose(theirs[each].norm, ours[name].norm, rel_tol=1e-6)), None
            ):
                del self._left[0][name], self._left[1][other]

    def pair(self) -> Twins:
        self._by_value()
        self._drop_rearranged()
        self._by_name(*map(list, self._left))
        shapes = [
            [tuple(each.weights[name].shape) for name in left]
            for each, left in zip(self._trainers, self._left, strict=True)
        ]
        if shapes[0] == shapes[1]:
            self._take(*map(list, self._left))
        order = {name: number for number, name in enumerate(self._trainers[0].weights)}
        return sorted(self.twins, key=lambda twins: (self._used_at[0].get(twins[0], 0), order[twins[0]]))


def _alike(one: Sketch, other: Sketch) -> bool:
    if one.size != other.size:
        return False
    most = as_copied(one, other)
    return isclose(one.norm, other.norm, rel_tol=most) and one.error(other) <= most


def twin_weights(first: Trainer, second: Trainer) -> Twins:
    """Return them in the order in which the first uses them."""
    return _WeightPairer((first, second)).pair()


def _with_weights(first: Trainer, second: Trainer, weights: Twins) -> Iterator[tuple[str, str]]:
    """Modules that wrap each other have the same weights. Those of one class pair, and so do the outermost."""
    known = {one: one for one, _ in weights}, {other: one for one, other in weights}

    def by_weights(trainer: Trainer, known: dict[str, str]) -> dict[Hashable, list[str]]:
        modules = trainer.modules
        return _grouped(modules, lambda name: frozenset(filter(None, map(known.get, modules[name].facts.weights))))

    ours, theirs = by_weights(first, known[0]), by_weights(second, known[1])
    for held in (held for held in ours if held and held in theirs):
        found = list(_by_class(first, second, ours[held], theirs[held]))
        paired = [{twins[run] for twins in found} for run in (0, 1)]
        if ours[held][0] not in paired[0] or theirs[held][0] not in paired[1]:
            yield ours[held][0], theirs[held][0]
        yield from found


def _by_class(first: Trainer, second: Trainer, ours: list[str], theirs: list[str]) -> Iterator[tuple[str, str]]:
    one = _grouped(ours, lambda name: first.modules[name].facts.type)
    other = _grouped(theirs, lambda name: second.modules[name].facts.type)
    for kind in (kind for kind in one if len(one[kind]) == len(other.get(kind, ()))):
        yield from zip(one[kind], other[kind], strict=True)


def twin_modules(first: Trainer, second: Trainer, weights: Twins) -> Twins:
    """One with no weights pairs by its place in a module that is laid out alike, or else by its name and class."""
    twins = list(_with_weights(first, second, weights))
    bare = [dict.fromkeys(name for name, each in t.modules.items() if not each.facts.weights) for t in (first, second)]
    twins += ((name, name) for name in bare[0] if name in bare[1] and "." not in name)
    for one, other in twins:  # which grows
        children = first.modules[one].facts.children
        if children == second.modules[other].facts.children:
            names = ((f"{one}.{child}", f"{other}.{child}") for child in children)
            twins += (pair for pair in names if pair[0] in bare[0] and pair[1] in bare[1])
    paired = {one for one, _ in twins}
    alike = (
        name for name in bare[0] if name in bare[1] and name not in paired and not name.rpartition(".")[2].isdigit()
    )
    twins += ((name, name) for name in alike if first.modules[name].facts.type == second.modules[name].facts.type)
    return list(dict.fromkeys(twins))
