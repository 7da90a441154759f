"""A trace in memory."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from rngtrace import events
from rngtrace.events import Event


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    module: str = ""
    user: bool = False
    reads: tuple[str, int] | None = None  # what unstable thing this line depends on, and the line that took it in
    timer: int | None = None  # the line of a time check that guards this one
    feeds: bool = False  # its function puts things in a queue

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


Stack = tuple[Frame, ...]


@dataclass(eq=False, slots=True)
class Slot:
    """One stream drawn from at one place; with no stream, a result that is watched."""

    id: int
    stream: Stream | None
    method: str
    stack: Stack
    at: int
    time: float
    thread: str | None = None
    scope: tuple[str, ...] = ()
    evaluation: bool = False
    bookkeeping: str | None = None
    state: str | None = None
    population: list[str] | None = None
    count: int = 0
    series: Series | None = None


@dataclass(eq=False, slots=True)
class Block:
    first: int
    count: int
    order: str
    digests: str

    def unpack(self) -> tuple[array[int], array[int]]:
        return events.unpack(self.order, "I", self.count), events.unpack(self.digests, "H", self.count)


class Series:
    """The draws of one stream, or the values of one watched result, in order."""

    __slots__ = ("blocks", "digests", "offsets", "order", "process")

    def __init__(self, process: Process) -> None:
        self.process = process
        self.order, self.digests = array("I"), array("H")
        self.offsets: list[int] = []  # where each of `blocks` starts in `order`
        self.blocks: list[Block] = []

    def __len__(self) -> int:
        return len(self.order)

    def slot(self, index: int) -> Slot:
        return self.process.slots[self.order[index]]

    def position(self, index: int) -> int:
        """How many draws the process had made before this one; past the end, just after the last."""
        if not self.order:
            return 0
        if index >= len(self.order):
            return self.position(len(self.order) - 1) + 1
        if index == 0 or not self.blocks:
            return self.slot(index).at
        number = bisect_right(self.offsets, index) - 1
        block, skip, slots = self.blocks[number], index - self.offsets[number], self.process.slots
        for offset, slot in enumerate(events.unpack(block.order, "I", block.count)):
            if slot in slots and slots[slot].series is self:
                if not skip:
                    return block.first + offset
                skip -= 1
        return block.first + block.count


@dataclass(eq=False)
class Stream:
    """A generator from one seeding to the next. docs/format.md explains the fields."""

    process: Process
    id: int
    at: int
    time: float
    action: str
    source: str
    library: str
    type: str
    generator: int
    stack: Stack = ()
    name: str | None = None
    seed: int | tuple[int, ...] | None = None
    path: tuple[int, ...] = ()
    text: str | None = None
    derived: bool = False
    forked: bool = False
    inherited: bool = False
    key: str | None = None
    pinned: bool = False
    given: Any = None
    call: int | None = None
    blame: int | None = None
    parameter: str | None = None
    thread: str | None = None
    scope: tuple[str, ...] = ()
    state: str | None = None
    found: str | None = None
    snapshot: Any = None
    label: str | None = None
    role: str | None = None
    owner: int | None = None
    parent_id: tuple[str, int] | None = None

    parent: Stream | None = None
    link: str | None = None  # how it descends from its parent
    root: Stream = field(init=False, repr=False)
    first_use: Slot | None = None  # the first draw from it, or else from a descendant
    slots: list[Slot] = field(default_factory=list, repr=False)
    series: Series | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.root = self

    @property
    def drawn_slots(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.count and not slot.bookkeeping]

    @property
    def draws(self) -> int:
        return len(self.series) if self.series else 0

    @property
    def seed_words(self) -> tuple[int, ...]:
        return self.seed if isinstance(self.seed, tuple) else () if self.seed is None else (self.seed,)

    @property
    def start_state(self) -> str | None:
        return self.slots[0].state if self.slots else None

    @property
    def unseeded(self) -> bool:
        return self.root.source in events.UNSEEDED_SOURCES

    @property
    def title(self) -> str:
        if self.label or self.name:
            return str(self.label or self.name)
        return f"{self.library} {self.type.removesuffix('(cpu)')}"

    def ancestors(self) -> Iterator[Stream]:
        stream = self.parent
        while stream is not None:
            yield stream
            stream = stream.parent


@dataclass(eq=False)
class Launch:
    process: Process
    how: str
    name: str | None
    stack: Stack
    time: float
    foreign: bool = False
    joined: bool = False


@dataclass(eq=False)
class Probe:
    process: Process
    name: str
    values: dict[str, list[str]]
    unread: list[str]
    stack: Stack
    at: int
    time: float
    thread: str | None
    scope: tuple[str, ...]


@dataclass(eq=False)
class Process:
    header: Event
    name: str
    path: str
    parent: Process | None = None
    launch: Launch | None = None
    ended: bool = False
    failed: bool = False
    idle: bool = False
    has_tail: bool = False
    fault: str | None = None
    running: tuple[str, ...] = ()  # threads that had not finished when it ended
    entry: Stack = ()  # where the traced block was opened
    streams: dict[int, Stream] = field(default_factory=dict, repr=False)
    slots: dict[int, Slot] = field(default_factory=dict, repr=False)
    blocks: list[Block] = field(default_factory=list, repr=False)
    launches: dict[int, Launch] = field(default_factory=dict, repr=False)
    probes: list[Probe] = field(default_factory=list, repr=False)
    watches: dict[tuple[str, str | None], Series] = field(default_factory=dict, repr=False)
    saves: list[tuple[str, int, float, Stream]] = field(default_factory=list, repr=False)
    values: list[tuple[int, int, float, Stream]] = field(default_factory=list, repr=False)
    scopes: list[tuple[int, str | None, tuple[str, ...]]] = field(default_factory=list, repr=False)
    positions: array[int] = field(default_factory=lambda: array("Q"), repr=False)
    times: array[float] = field(default_factory=lambda: array("d"), repr=False)
    facts: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)

    @property
    def role(self) -> str | None:
        return self.header.get("role")

    @property
    def pooled(self) -> bool:
        """Which work it gets is left to chance."""
        return self.role == "pool"

    @property
    def is_top(self) -> bool:
        return self.parent is None and self.role not in ("pool", "actor") and self.header.get("launch") is None

    @property
    def cut_off(self) -> bool:
        """Stopped in the middle of its work, or its last draws are missing."""
        return not self.ended and not (self.idle and self.has_tail)

    def time_at(self, position: int) -> float:
        return self.times[max(bisect_right(self.positions, position) - 1, 0)]

    def scope_at(self, position: int, thread: str | None) -> tuple[str, ...]:
        for index in reversed(range(bisect_right(self.scopes, position, key=lambda change: change[0]))):
            if self.scopes[index][1] == thread:
                return self.scopes[index][2]
        return ()

    def lineage(self) -> Iterator[Process]:
        process: Process | None = self
        for _ in range(100):
            if process is None:
                return
            yield process
            process = process.parent


@dataclass(eq=False)
class Trace:
    """One run."""

    path: str
    processes: list[Process] = field(default_factory=list)
    command: Event | None = None  # how the program ended, if rngtrace ran it
    sources: dict[str, str] = field(default_factory=dict)  # the digest of each of the user's files
    damage: list[str] = field(default_factory=list)
    cut_lines: list[str] = field(default_factory=list)

    @cached_property
    def streams(self) -> list[Stream]:
        """In order of time, and within a process in order of events."""
        return sorted((s for p in self.processes for s in p.streams.values()), key=lambda stream: stream.time)

    @cached_property
    def by_name(self) -> dict[str, Process]:
        return {process.name: process for process in self.processes}

    @property
    def draws(self) -> int:
        return sum(stream.draws for stream in self.streams)

    @cached_property
    def level(self) -> str:
        return "seeds" if any(process.header["level"] == "seeds" for process in self.processes) else "draws"

    @property
    def stopped(self) -> bool:
        return bool(self.command and self.command.get("stopped"))

    @cached_property
    def interrupted(self) -> bool:
        """The program did not get to its end, so neither did its workers."""
        if self.stopped or (self.command and self.command["status"]):
            return True
        return any(process.is_top and (process.failed or process.cut_off) for process in self.processes)

    def facts(self, kind: str) -> dict[str, Any]:
        return {name: fact for p in self.processes for name, fact in p.facts.get(kind, {}).items()}
