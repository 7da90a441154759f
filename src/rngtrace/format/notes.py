"""What the runs of a check tell it beside their trace. None of this is stored."""

from __future__ import annotations

from typing import NamedTuple

from rngtrace.format.frames import Location
from rngtrace.format.record import Word

# A write to standard output or error goes down the pipe as this mark, then a line `SIZE\tPROCESS\tTHREAD`, then the bytes.
WRITER_MARK = b"\0\x1erngtrace\x1e"
A_LIBRARY = "(a library)"  # stands for the main thread while it logs a message that is not the user's
FIRST_MOMENTS = (1, 2)  # those at each line at which every leg of a resume takes a snapshot
MODE = "its mode"  # the part of a model that says whether it trains
ID_DIGITS = 6  # how much of each end of a random identifier is noted


class Note(Word):
    """The first item of each line in a run's file of notes, which is a JSON list."""

    NAME = "name"  # the random part of a temporary name, or a name that a tracker has made up
    UUID = "uuid"  # its first and its last digits
    TOKEN = "token"  # the first digits of a few bytes of OS entropy, which may or may not name something
    ADDRESS = "address"  # some places in the process's memory
    GAUGE = "gauge"  # the process, the function, and the numbers that it gave
    START = "start"  # a stopwatch that was started before the clocks were hooked, and the time of that
    ORDER = "order"  # digests of a set's members and of their hashes, and their order as positions in the sorted one
    REORDERED = "reordered"  # a set was given another order than it had in the first run; whether on the user's line
    MOMENT = "moment"  # the process, the line, its number there, and the `Moment`
    BATCH = "batch"  # the process, the line, its number, and a digest of what a model was given there
    SKETCHES = "sketches"  # the process, and the fields of a `SketchesEvent`
    METRICS = "metrics"  # the process, the thread, and the names and numbers that it has logged to a tracker
    STEP = "step"  # under `--steps`, a pid that has taken a step, and whether that was its last
    COUNTS = "counts"  # the process, and how many moments each line has had in all
    COUNTS_AT_A_SAVE = "counts-at-a-save"  # the same, when something was saved


class Occasion(Word):
    """What comes round in a training loop."""

    MODEL = "model"
    ENV = "env"
    OPTIMIZER = "optimizer"
    DRAW = "draw"
    PRINT = "print"


class Part(NamedTuple):
    """One value in a snapshot."""

    digest: int
    text: str  # a few characters
    is_a_measure: bool = False  # a fraction or an array, and no count, switch or name
    is_an_alias: bool = False  # an object that another name has led to; `text` is that name


class Held(NamedTuple):
    """A variable of the user's, or an object that one leads to."""

    name: str
    type: str  # empty for a plain value or a container
    kind: str  # the name of a profile's `Stateful`, if one fits
    is_users: bool  # its class is
    framework: str  # the `Stateful` that it lies in, if that has help of its own for it
    is_at_work: bool  # the moment is about it
    file: str  # which has the variable
    scope: int  # the first line of the function there, or 0
    parts: dict[str, Part]


class Moment(NamedTuple):
    occasion: Occasion
    things: list[Held]
    generators: dict[str, int]  # by name, the number that each has in the trace
    at: Location | None  # the user's line
    given: int | None  # a digest of a model's batch, or the number of an optimizer's parameters that have a gradient
    position: int | None  # of a loader's last batch in its pass
    loader: Location | None  # the user's line that fetched that
