"""What a check knows of a run beyond its trace. It is the user's data, so it is only ever in memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from rngtrace.contents.entries import Entry
from rngtrace.format.decoding import decode_as
from rngtrace.format.events import SketchesEvent
from rngtrace.format.notes import Moment


class Printer(NamedTuple):
    """Who wrote a part of the output. Both names are empty for native code, and for programs that are not traced."""

    process: str = ""
    thread: str = ""  # empty for the main one


class Printed(NamedTuple):
    """Standard output, or standard error."""

    digest: str
    texts: Mapping[Printer, str] | None  # None if it was too long to keep


class WrittenFile(NamedTuple):
    digest: str
    entries: Callable[[], Sequence[Entry]]  # most files are equal to the byte, and are never looked into
    has_only_grown: bool = True  # it was not written anew as the run went on
    modified: float = 0.0
    is_in_a_tracker: bool = False  # in its folder, which is another one in each run


class SetOrder(NamedTuple):
    hashes: list[int]  # a digest of its members' hashes, for each process that had other ones
    positions: Sequence[int]  # in the sorted order


class NotedSketches(list[Any]):
    """One process's, as JSON. Most are never looked at, so they are decoded only then."""

    @cached_property
    def events(self) -> list[SketchesEvent]:
        return [decode_as(SketchesEvent, each) for each in self]


@dataclass
class Notes:
    """What the processes of one run have noted, as `format/notes.py` describes it."""

    names: set[str] = field(default_factory=set)
    uuids: list[tuple[str, str]] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    addresses: set[int] = field(default_factory=set)
    gauges: dict[str, list[Sequence[float]]] = field(default_factory=dict)
    starts: dict[str, float] = field(default_factory=dict)
    orders: dict[str, SetOrder] = field(default_factory=dict)
    reordered_users_set: bool = False
    moments: dict[tuple[str, str], dict[int, Moment]] = field(default_factory=dict)  # by process and line, and number
    batches: dict[tuple[str, str], dict[int, int]] = field(default_factory=dict)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    counts_at_saves: dict[str, list[dict[str, int]]] = field(default_factory=dict)
    sketches: dict[str, NotedSketches] = field(default_factory=dict)
    metrics: dict[str, dict[Printer, list[str]]] = field(default_factory=dict)  # by name, and by who logged them
    last_pid: int = 0  # that the system had given out when the run ended, where that is known
    since: float = 0.0  # when the check began. A run whose clocks are held has an earlier run's times
    boot: float = 0.0  # the time at which the monotonic clock stood at 0
