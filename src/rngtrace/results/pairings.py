"""Find the first difference between two timelines.

A pairing says which observation of one run is to be compared with which of the other. It yields only the pairs whose
digests differ, with None for a partner that is missing. An equality may then let such a pair pass, as for noise.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import zip_longest

from rngtrace.results.observation import Observation, Timeline
from rngtrace.streams.alignment import first_unequal
from rngtrace.words import natural_order

Partners = tuple[Observation | None, Observation | None]
Pairing = Callable[[Timeline, Timeline], Iterable[Partners]]
Equality = Callable[[Observation, Observation], object]


def in_order(first: Timeline, second: Timeline) -> Iterator[Partners]:
    """Pair the first with the first, and so on."""
    shared = min(len(first), len(second))
    start = first_unequal(first.digests, second.digests)
    for index in range(shared if start is None else start, shared):
        if first.digests[index] != second.digests[index]:
            yield first.observation(index), second.observation(index)
    if len(first) > shared:
        yield first.observation(shared), None
    elif len(second) > shared:
        yield None, second.observation(shared)
    elif first.total and second.total and first.total != second.total:  # the last step's narrow digests collided
        yield first.observation(shared - 1), second.observation(shared - 1)


def without_twins(
    first: Iterable[Observation],
    second: Iterable[Observation],
    key: Callable[[Observation, int], Hashable] = lambda observation, run: observation.digest,
    are_twins: Equality = lambda one, other: True,
) -> tuple[list[Observation], list[Observation]]:
    """Return what each run has that the other has nowhere. Twins have the same key, and pass `are_twins`."""
    theirs: dict[int, Observation] = dict(enumerate(second))
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for index, observation in theirs.items():
        waiting[key(observation, 1)].append(index)
    ours = []
    for observation in first:
        twins = waiting[key(observation, 0)]
        if twins and are_twins(observation, theirs[twins[0]]):
            del theirs[twins.popleft()]
        else:
            ours.append(observation)
    return ours, list(theirs.values())


def in_any_order(first: Timeline, second: Timeline) -> Iterator[Partners]:
    """Pair equal observations wherever they are, and then the rest in order."""
    return zip_longest(*without_twins(first, second))


def by_name(first: Timeline, second: Timeline) -> Iterator[Partners]:
    """Pair observations of one name, and the rest by the order of their names. One that is left over comes first."""
    theirs = {observation.name: observation for observation in second}
    rest = without_twins(first, second, lambda observation, run: observation.name)
    renamed = list(zip_longest(*(sorted(each, key=lambda one: natural_order(one.name)) for each in rest)))
    yield from ((one, other) for one, other in renamed if not (one and other))
    for one, other in (*((one, theirs.get(one.name)) for one in first), *renamed):
        if one and other and one.digest != other.digest:
            yield one, other


def resumed_tails(whole: Timeline, done: int, resumed: Timeline) -> tuple[Timeline, Timeline]:
    """Return as much as both have after the first leg's `done` steps. Before that, a resumed run may only be setting up."""
    count = min(len(resumed), len(whole) - done if done < len(whole) else len(whole))
    return whole.last(count), resumed.last(count)


def first_difference(
    first: Timeline, second: Timeline, pairing: Pairing = in_order, are_equal: Equality = lambda one, other: False
) -> Partners | None:
    """Return the first pair that lacks a partner, or that differs and is not let pass by `are_equal`."""
    pairs = pairing(first, second)
    return next(((one, other) for one, other in pairs if not (one and other and are_equal(one, other))), None)
