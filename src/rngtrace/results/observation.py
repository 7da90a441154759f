"""What a run produced, in one form for every kind of result."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rngtrace.format.events import ProbedValue
from rngtrace.format.frames import Stack
from rngtrace.model.trace import Process


class Observation(NamedTuple):
    """One result at one moment: a printed line, a probed value, the weights after a step, a file."""

    name: str
    digest: Hashable  # equal digests mean equal values
    text: str | None = None  # to show, if it was kept
    step: int | None = None  # counted from 1; None if it has no fixed turn
    process: Process | None = None  # None for what is only seen from outside, such as output
    at: int = 0  # how many draws that process had made
    stack: Stack = ()
    scope: Sequence[str] = ()
    parts: Mapping[str, ProbedValue] = {}  # of a nested value


@dataclass(frozen=True)
class Timeline:
    """The observations of one result over a run. There may be millions, so each is made only when it is asked for."""

    digests: Sequence[Hashable]
    observation: Callable[[int], Observation]  # by its index
    total: str | None = None  # a wide digest of them all, if the single ones are narrow
    is_cumulative: bool = False  # each digest covers all the steps so far

    @classmethod
    def of(cls, *observations: Observation) -> Timeline:
        return cls([observation.digest for observation in observations], observations.__getitem__)

    @classmethod
    def of_lines(cls, lines: Sequence[str], numbers: Sequence[int] | None = None) -> Timeline:
        steps = numbers or range(1, len(lines) + 1)
        return cls(lines, lambda index: Observation("", lines[index], lines[index], steps[index]))

    def __len__(self) -> int:
        return len(self.digests)

    def __iter__(self) -> Iterator[Observation]:
        return map(self.observation, range(len(self)))

    def last(self, count: int) -> Timeline:
        start = max(len(self) - count, 0)
        return Timeline(self.digests[start:], lambda index: self.observation(start + index))
