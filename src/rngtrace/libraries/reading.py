"""What the `read` function in a library's `values.py` is asked, and what it may answer.

It is given each object whose class, or a base of it, is from that library. It answers with a `Leaf` for an array,
with the data that a container stands for, with `Unread`, or with the object itself if it knows nothing of it.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from rngtrace.format.sketches import Sketch

_PIECE = 4096


class HowToRead(NamedTuple):
    may_wait: bool  # for a device. Only the runs of a check may
    shown: int = 0  # how many of an array's first numbers are wanted
    for_probe: bool = False
    at_most: int | None = None  # items of each container, if a rough reading will do
    sampled: bool = False  # of a large array, a few pieces will do
    sketches: bool = False  # each leaf that holds numbers is to have its sketch


class Leaf(NamedTuple):
    """A value with nothing inside it to look into."""

    data: bytes  # stands for all of it
    text: str  # short, and never private
    first: Sequence[Any] | None = None  # numbers, if it is an array of several
    probe_digest: int | None = None  # if stored traces have another than that of `data`
    in_full: str | None = None  # if it is text or plain numbers. This may be private
    length: int = 0  # of an array that was sampled
    sketch: Sketch | None = None


def pieces_to_sample(size: int) -> list[slice]:
    """Return the parts of a flat array that stand for it. A buffer fills from its start, so that has the most."""
    if size <= 3 * _PIECE:
        return [slice(0, size)]
    return [slice(0, 2 * _PIECE), slice(size // 2, size // 2 + _PIECE // 2), slice(size - _PIECE // 2, size)]


class Unread(Enum):
    NO_VALUES = auto()  # an array whose values can't be had
    UNKNOWN = auto()


class Parts(dict[str, Any]):
    """What a library's object holds."""
