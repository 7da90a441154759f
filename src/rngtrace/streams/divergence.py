"""The ways in which two runs can part. Whether one is a cause or an echo is decided later, in `folding`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, NamedTuple

from rngtrace.model.trace import Process, Slot, Stream
from rngtrace.streams.known import KnownCause


class Stage(IntEnum):
    """At one position in the draw log, things happen in this order."""

    START = 0
    SEED = 1
    RESULT = 2
    DRAW = 3


@dataclass(eq=False, kw_only=True)
class Divergence:
    stage: ClassVar[Stage] = Stage.DRAW
    joins_by_sign: ClassVar[bool] = False  # with the same sign it is the same cause, not its echo

    process: Process
    at: int  # how many draws that process had made
    key: Hashable  # divergences of one type with the same key are one cause
    sign: Hashable | None = None  # what shows that it is no echo of something earlier
    explained_by: KnownCause | None = None
    undone_by_pin: bool = False  # so nothing follows from it
    last_resort: bool = False  # a cause only if nothing else differs

    def keys(self) -> list[Hashable]:
        """Divergences that share any of these have one cause."""
        kind: type = type(self)
        return [(kind, self.key), *([] if self.sign is None else [("sign", self.sign)])]


@dataclass(eq=False, kw_only=True)
class Explained(Divergence):
    """A stream that differs, or may, for a cause that is already known."""

    stage = Stage.START


@dataclass(eq=False, kw_only=True)
class OtherInheritance(Divergence):
    """A stream from outside the traced code was found in another state."""

    stage = Stage.START
    stream: Stream


@dataclass(eq=False, kw_only=True)
class OtherSeed(Divergence):
    stage = Stage.SEED
    joins_by_sign = True
    pair: tuple[Stream, Stream]

    def keys(self) -> list[Hashable]:
        """The same two values at another line came from the same place."""
        seeds = tuple(stream.seed for stream in self.pair)
        return [*super().keys(), *([] if seeds[0] is None else [("seeds", seeds)])]


@dataclass(eq=False, kw_only=True)
class OtherDraws(Divergence):
    """A stream had the same seed in both runs, and yet other draws."""

    stream: Stream
    slot: Slot  # the one to blame


class WentOn(NamedTuple):
    """The draws were the same until one run's ended."""

    run: int  # the longer one, 0 or 1
    same_draws: int


class ExtraStream(NamedTuple):
    run: int  # the only one that has it


class OtherBranch(NamedTuple):
    """At one draw, the other run drew somewhere else."""

    position: int
    run: int
    slot: Slot


class LibraryShift(NamedTuple):
    """A library's bookkeeping drew unevenly from the program's stream."""

    shifted: Slot


@dataclass(eq=False, kw_only=True)
class OtherCount(OtherDraws):
    how: WentOn | ExtraStream | OtherBranch | LibraryShift
    counts: tuple[int, int] = (0, 0)  # at the slot's site, in each run


@dataclass(eq=False, kw_only=True)
class OtherOrder(OtherDraws):
    position: int
    slots: tuple[Slot, Slot]  # who drew there, in each run
    racers: list[str | None]  # the threads that share the stream, if there are several


@dataclass(eq=False, kw_only=True)
class OtherInput(OtherDraws):
    position: int | None  # None if the draws look alike, and only the state shows that they were not
    reordered: bool = False  # the same items in another order
