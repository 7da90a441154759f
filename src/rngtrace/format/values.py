"""The values after each line of an experiment. They hold the user's data, so they go to a scratch file, never a trace."""

from __future__ import annotations

from typing import NamedTuple

from rngtrace.format.frames import Location

RETURNED, PRINTED = "the returned value", "what is printed"
MAX_VISITS = 3000  # to one statement; later ones are passed over


class LineValue(NamedTuple):
    """One line of the file, as a JSON array."""

    time: float
    thread: str | None
    location: Location
    name: str  # of a variable, or of a library's operation
    digest: int
    text: str
    inputs: int | None = None  # a digest, for an operation
    last: bool = False  # this statement is followed no further
    sketch: str | None = None  # if the run makes sketches, and it is an array or a number
