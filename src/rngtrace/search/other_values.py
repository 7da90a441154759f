"""Find the first line whose value differs between two runs.

Not every difference matters: an empty array differs until it is filled. So one that is gone again before its line next
runs is passed over, and names such as `memory` come last. Threads and a pool's workers take their tasks in any order,
so for them only the collection of each variable's values counts.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rngtrace.format.values import PRINTED, LineValue
from rngtrace.model.sources import OtherValue
from rngtrace.results.text.looks import kind_of_name

Values = Mapping[str, Sequence[LineValue]]  # by process


class _Mismatch(NamedTuple):
    process: str
    first: LineValue
    other_text: str

    @property
    def rank(self) -> tuple[bool, float]:
        name = self.first.name
        measures = self.first.inputs is None and kind_of_name(name) is not None
        return measures or name in (PRINTED, ""), self.first.time


def _variable(value: LineValue) -> Hashable:
    return value.location.file, value.location.function, value.name


def _in_order(process: str, first: Sequence[LineValue], second: Sequence[LineValue]) -> Iterator[_Mismatch]:
    open_since: dict[Hashable, _Mismatch] = {}
    last = None
    for one, other in zip(first, second, strict=False):
        if (one.location, one.name) != (other.location, other.name):
            if last:
                yield _Mismatch(process, last._replace(name="", text="", inputs=None), "")
            break
        last, earlier = one, open_since.get(_variable(one))
        if one.inputs is not None:
            if one.inputs == other.inputs and one.digest != other.digest:
                yield _Mismatch(process, one, other.text)
            continue
        if earlier and earlier.first.location == one.location:  # it lasted
            yield open_since.pop(_variable(one))
        if one.digest == other.digest:
            open_since.pop(_variable(one), None)
        else:
            open_since.setdefault(_variable(one), _Mismatch(process, one, other.text))
    yield from open_since.values()


def _in_any_order(loose: Sequence[list[tuple[str, LineValue]]]) -> Iterator[_Mismatch]:
    by_line: list[dict[Hashable, list[tuple[str, LineValue]]]] = [defaultdict(list), defaultdict(list)]
    final: list[dict[Hashable, int]] = [{}, {}]
    for run, values in enumerate(loose):
        for process, value in sorted(values, key=lambda pair: pair[1].time):
            by_line[run][value.location, value.name, value.inputs].append((process, value))
            final[run][_variable(value)] = value.digest
    for key, ours in by_line[0].items():
        theirs = by_line[1].get(key, [])
        counts = [Counter(value.digest for _, value in values) for values in (ours, theirs)]
        only_ours, only_theirs = counts[0] - counts[1], counts[1] - counts[0]
        if only_ours and only_theirs:
            process, one = next(pair for pair in ours if pair[1].digest in only_ours)
            other = next(value for _, value in theirs if value.digest in only_theirs)
            if one.inputs is not None or final[0][_variable(one)] != final[1][_variable(one)]:
                yield _Mismatch(process, one, other.text)


def first_other_value(first: Values, second: Values, pooled: Collection[str] = ()) -> OtherValue | None:
    def in_turn(values: Values, process: str) -> list[LineValue]:
        return [value for value in values.get(process, ()) if value.thread is None and process not in pooled]

    loose = [
        [(process, value) for process in run for value in run[process] if value.thread or process in pooled]
        for run in (first, second)
    ]
    found = [each for name in first for each in _in_order(name, in_turn(first, name), in_turn(second, name))]
    best = min([*found, *_in_any_order(loose)], key=lambda mismatch: mismatch.rank, default=None)
    if best is None:
        return None
    value = best.first
    late = any(each.last and each.time < value.time for each in first[best.process])
    texts = value.text, best.other_text
    return OtherValue(value.location, value.name, texts, best.process, value.thread, value.inputs is not None, late)
