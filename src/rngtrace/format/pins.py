"""The file that hands a run the seeds and states of an earlier one. It is plain JSON, and only read as data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from rngtrace.format.codec import EncodedSeed
from rngtrace.format.record import Record


class ExpectedDraws(Record):
    """A process's draws in order, for a replay to follow as it runs."""

    sites: list[str]  # signatures; `order` holds indices into them
    count: int
    order: str
    digests: str


THREADS_SWITCH, KERNELS_SWITCH = "threads", "kernels"


class SourcePins(Record):
    """What to do with the sources besides generators. A site that is not free is held still."""

    readings: Mapping[str, Mapping[str, tuple[int, str]]] = {}  # by process and `reading_key`: a count, and `pack`

    # The rest is for experiments, which may sort a collection and make bytes up. A replay does neither.
    experiment: bool = False
    began: float = 0.0  # when the first experiment did
    free: Sequence[str] = ()  # keys of sites
    free_kinds: Sequence[str] = ()
    shuffle: int = 0  # the seed for the order at a free site; with 0 it is the reverse of the held one
    pace: float = 1.0  # of clocks, if they are free
    shifts: Mapping[str, int] = {}  # nanoseconds to add to the held clock at these sites
    carry: bool = False  # add them to all later readings too
    switches: Sequence[str] = ()
    values: str | None = None  # a scratch folder, for the values after each line


def reading_key(site: str, thread: str | None) -> str:
    return f"{site} {thread or ''}"


class Pins(Record):
    values: dict[str, dict[str, Any]]  # for each process and key, an encoded seed or a snapshot
    seen: dict[str, list[EncodedSeed]]  # for each place, every seed that the recording had there
    draws: dict[str, ExpectedDraws]  # for each process, if the replay is to break where it leaves them
    sources: SourcePins = SourcePins()


def decode_pins(text: bytes) -> Pins:
    stored = orjson.loads(text)
    draws = {process: ExpectedDraws(**fields) for process, fields in stored["draws"].items()}
    sources = SourcePins(**stored.get("sources", {}))
    return Pins(values=stored["values"], seen=stored["seen"], draws=draws, sources=sources)


def make_key(place: str, occurrence: int) -> str:
    return f"{place}#{occurrence}"


def place_of(key: str) -> str:
    return key.partition("#")[0]
