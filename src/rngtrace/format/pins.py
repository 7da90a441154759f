"""The folder that hands a run the seeds and states of an earlier one. It is only read as data.

Each process has a file of its own, so that a run with many costs no more for each.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from rngtrace.format.codec import EncodedSeed
from rngtrace.format.record import Record, Word

SOURCES_FILE = "sources.json"  # `SourcePins`, less the readings
SEEN_FILE = "seen"  # `seen_digest` of each seed in `Pins.seen`, sorted, as 64-bit numbers


class ExpectedDraws(Record):
    """A process's draws in order, for a replay to follow as it runs."""

    sites: list[str]  # signatures; `order` holds indices into them
    count: int
    order: str
    digests: str


class Switch(Word):
    """A setting that makes repeat what can't be held still."""

    KERNELS = "kernels"  # deterministic ones where there are any, unless they are much slower
    STRICT_KERNELS = "strict-kernels"  # only deterministic ones; an op that has none raises
    THREADS = "threads"  # only one
    POOLS = "pools"  # each pool of Python threads has only one
    ENV_SEEDS = "env-seeds"  # the first reset of a native env is given a seed, if it has none


class SourcePins(Record):
    """What to do with the sources besides generators. A site that is not free is held still."""

    readings: Mapping[str, Mapping[str, tuple[int, str]]] = {}  # by process and `reading_key`: a count, and `pack`
    starter: int | None = None  # the pid of the rngtrace that runs the program

    # For the runs of a check.
    calls_function: bool = False  # so all of them are in one process
    first_orders: Mapping[str, tuple[Sequence[int], Sequence[int]]] | None = None  # see other_orders.py
    gauges: Mapping[str, Sequence[Sequence[float]]] = {}  # readings to hand out, by process and site
    starts: Mapping[str, float] = {}  # likewise for `Note.START`
    stretch: int = 1  # each time that is handed out is multiplied by this, and so is each duration
    later_by: Mapping[str, int] = {}  # nanoseconds to add to it then, by the name of its clock
    salt: str = ""  # half the key for made-up entropy. The other is `Context.secret`, which no file holds

    # The rest is for experiments, which may sort a collection. A replay never does.
    experiment: bool = False
    free: Sequence[str] = ()  # keys of sites
    free_kinds: Sequence[str] = ()
    shuffle: int = 0  # the seed for the order at a free site; with 0 it is the reverse of the held one
    pace: float = 1.0  # of clocks, if they are free
    shifts: Mapping[str, int] = {}  # nanoseconds to add to the held clock at these sites
    carry: bool = False  # add them to all later readings too
    switches: Sequence[Switch] = ()
    values: str | None = None  # a scratch folder, for the values after each line


def reading_key(site: str, thread: str | None) -> str:
    return f"{site} {thread or ''}"


class Pins(Record):
    values: dict[str, dict[str, Any]]  # for each process and key, an encoded seed or a snapshot
    seen: dict[str, list[EncodedSeed]]  # for each place, every seed that the recording had there
    draws: dict[str, ExpectedDraws]  # for each process, if the replay is to break where it leaves them
    sources: SourcePins = SourcePins()


class ProcessPins(Record):
    """One process's share of `Pins`."""

    values: Mapping[str, Any] = {}
    draws: dict[str, Any] | None = None  # the fields of `ExpectedDraws`
    readings: Mapping[str, tuple[int, str]] = {}


def file_for(process: str) -> str:
    return f"{xxh3_64_hexdigest(process.encode(errors='backslashreplace'))}.json"


def seen_digest(place: str, seed: object) -> int:
    return xxh3_64_intdigest(f"{place} {seed}".encode())


def make_key(place: str, occurrence: int) -> str:
    return f"{place}#{occurrence}"


def place_of(key: str) -> str:
    return key.partition("#")[0]
