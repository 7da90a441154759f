"""A text to compare, and what comes of comparing it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from rngtrace.contents.entries import Entry
from rngtrace.results.text.chance import Repeats
from rngtrace.results.text.kinds_of_noise import NoiseKind
from rngtrace.results.text.noise import Standing
from rngtrace.results.text.tokens import Token


class Order(Enum):
    """Whether the lines of a text may change places."""

    FIXED = auto()
    ANY = auto()  # workers have written it
    IF_TIMED = auto()  # one thread has, perhaps as workers' results came in
    A_LIBRARYS = auto()  # its messages list things from sets, so lines and the words in them may change places
    UNLESS_A_SETS = auto()  # it is not known who has


class Text(NamedTuple):
    title: str  # such as "the output", or a file's name
    entries: Sequence[Entry]
    order: Order = Order.FIXED
    is_unheld: bool = False  # native code may have written it
    may_name_the_run: bool = True  # if not, a bare date or pid in it is the program's answer
    label: NoiseKind | None = None  # what all its values may be
    is_exact: bool = False  # its numbers have all their digits, so 0.5 is not 0.54 cut short


class Mismatch(NamedTuple):
    pair: tuple[Entry | None, Entry | None]
    cell: int = 0  # of a row
    is_steered: bool = False
    token: Token | None = None  # the first run's, if the words are the same


class Passed(NamedTuple):
    """Two lines that differ only in noise."""

    kinds: tuple[NoiseKind, ...]
    pair: tuple[Entry, Entry]
    is_proven: bool = True
    has_a_digest: bool = False


@dataclass
class Compared:
    """What came of comparing two texts."""

    mismatch: Mismatch | None = None
    passed: list[Passed] = field(default_factory=list)
    spots: dict[Hashable, Standing] = field(default_factory=dict)
    has_unheld_clock: bool = False  # a value in it has shown that
    is_unknown: bool = False  # some of it is in an unknown format, and differs in every run
    repeats: Repeats = field(default_factory=Repeats)

    def learn(self, spot: Hashable, standing: Standing | None) -> None:
        if standing:
            self.spots[spot] = max(standing, self.spots.get(spot, standing))

    def differs_at(self, mismatch: Mismatch) -> None:
        """Keep the first, but rather one that is more than a timing in a program that the clock steers."""
        if self.mismatch is None or (self.mismatch.is_steered and not mismatch.is_steered):
            self.mismatch = mismatch


class Circumstances(NamedTuple):
    was_stopped: bool = False  # so one text may be shorter
    in_any_order: bool = False
    awaited_tasks: bool = False  # the program took tasks as they completed
    reordered_a_set: bool = False  # one of the user's
