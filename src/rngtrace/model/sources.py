"""Where a variation comes into the program, as experiments have shown it."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from rngtrace.format.events import SourceKind
from rngtrace.format.frames import Frame, Location
from rngtrace.format.pins import Switch
from rngtrace.model.blame import Place
from rngtrace.model.numerics import UnsteadyOp
from rngtrace.model.trace import Process, SourceSite


class OtherValue(NamedTuple):
    """The first value that differed between two runs in which all else was held still."""

    location: Location
    name: str  # empty if the runs took different branches here
    texts: tuple[str, str]
    process: str
    thread: str | None = None
    is_operation: bool = False  # of a library's, which gave other outputs from the same inputs
    may_be_late: bool = False  # a loop before it was not followed to its end


class Cure(Enum):
    """What a library's switch for deterministic kernels does for an op."""

    NOT_TRIED = auto()
    CURED = auto()
    REFUSED = auto()  # the library raises
    NONE = auto()


class UnsteadyKernel(NamedTuple):
    op: UnsteadyOp
    cure: Cure


class Kernels(NamedTuple):
    """The ops at one line that don't repeat."""

    ops: Sequence[UnsteadyKernel]
    also_refused: Sequence[UnsteadyOp] = ()  # anywhere in the program, though they were not seen to race
    step_times: tuple[float, float] | None = None  # in seconds, without the switch and with it


class OneThread(NamedTuple):
    """How to do what an experiment did."""

    variables: Sequence[str] = ()  # to set to 1
    lines: Sequence[Location] = ()  # of the user's, which set another number
    parameter: str | None = None  # that sets the size of a pool


class Source(NamedTuple):
    """What varies from run to run, and the line at which it comes in."""

    kind: SourceKind
    place: Place = Place()
    call: str = ""
    process: Process | None = None
    also: Sequence[Location] = ()  # other lines that read the same set
    value: OtherValue | None = None
    switch: Switch | None = None  # with which the program repeats
    switch_help: str = ""  # how to set it, in the words of the libraries that it was for
    kernels: Kernels | None = None
    one_thread: OneThread | None = None
    made: Place | None = None  # where the env that has no seed is made

    @property
    def is_in_a_pool(self) -> bool:
        """Whether it is a race between a pool's workers for their tasks."""
        return self.kind is SourceKind.THREADS and self.process is not None and self.process.pooled


def source_at(site: SourceSite, others: Sequence[SourceSite] = ()) -> Source:
    """Return the source that is read at `site`. `others` read the same set."""
    place = Place(site.slot.stack, site.depth)
    also = (Place(other.slot.stack, other.depth).location for other in others)
    lines = [location for location in dict.fromkeys(also) if location and location != place.location]
    return Source(site.kind, place, site.call, site.slot.process, lines)


def source_of_value(kind: SourceKind, value: OtherValue | None) -> Source:
    """Return a source that is known only by the first value that differs, if by that."""
    return Source(kind, Place((Frame(*value.location, user=True),)), value=value) if value else Source(kind)
