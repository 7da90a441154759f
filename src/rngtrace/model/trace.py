"""A trace in memory. Its objects are equal only to themselves, so they serve as keys."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar

from rngtrace.contents.entries import Entry
from rngtrace.format.codec import Seed, join_words, show_seed, unpack
from rngtrace.format.events import (
    EXEC,
    LEVELS,
    UNSEEDED,
    Action,
    DrawsEvent,
    Level,
    OutputEvent,
    Population,
    ProbedValue,
    ProcessEvent,
    SketchesEvent,
    SourceKind,
    StreamAddress,
    StreamFacts,
)
from rngtrace.format.frames import Frame, Stack
from rngtrace.format.record import Word
from rngtrace.libraries import known
from rngtrace.libraries.profile import Owner, Profile, Role
from rngtrace.model.numerics import Numerics
from rngtrace.model.produced import Notes, Printed, WrittenFile
from rngtrace.model.ranks import Training
from rngtrace.usercode.files import source_as_run

T = TypeVar("T")


class Chain(Stack):
    """A stack as the reader makes it. It is equal to its own frames, whatever started them."""

    process: Process
    thread_start: Stack = ()


def unpack_block(block: DrawsEvent) -> tuple[array[int], array[int]]:
    """The slot id and the digest of each draw."""
    return unpack(block.order, "I", block.count), unpack(block.digests, "H", block.count)


@dataclass(eq=False, slots=True)
class Slot:
    """One stream drawn from at one place; with no stream, a result that is watched or a source that is read."""

    process: Process = field(repr=False)
    id: int
    stream: Stream | None
    method: str
    stack: Stack
    stack_id: int
    at: int
    time: float
    thread: str | None = None
    scope: Sequence[str] = ()
    evaluation: bool = False
    bookkeeping: str | None = None
    state: str | None = None
    population: Population | None = None
    size: int | None = None  # how many numbers its first draw gave, in a rank
    count: int = 0
    series: Series | None = None


@cache
def _one_digest(digest: int) -> array[int]:
    return array("H", [digest])


class Series:
    """The draws of one stream, or the values of one watched result, in order."""

    __slots__ = ("_blocks", "chained", "digests", "order", "process", "total", "unkept")

    def __init__(self, process: Process) -> None:
        self.process = process
        self.order, self.digests = array("I"), array("H")
        self.unkept = 0  # draws after the first that were only counted
        self._blocks: list[tuple[int, DrawsEvent]] | None = None  # each with where it starts in `order`
        self.chained = False  # a result's digests each cover all the values so far
        self.total: str | None = None  # the last of those, whole

    def __len__(self) -> int:
        return len(self.order) + self.unkept

    def share_digests(self) -> None:
        """For a series of one draw so far. A run may have a million of those."""
        self.digests = _one_digest(self.digests[0])

    def own_digests(self) -> None:
        """Before more are added."""
        if len(self.digests) == 1:
            self.digests = self.digests[:]

    def continues_in(self, block: DrawsEvent) -> None:
        self.own_digests()
        self._blocks = self._blocks or []
        self._blocks.append((len(self.order), block))

    def slot(self, index: int) -> Slot:
        return self.process.slots[self.order[index]]

    def position(self, index: int) -> int:
        """How many draws the process had made before this one; past the end, just after the last."""
        if not self.order:
            return 0
        if index >= len(self.order):
            return self.position(len(self.order) - 1) + 1
        if index == 0 or not self._blocks:
            return self.slot(index).at
        start, block = self._blocks[bisect_right(self._blocks, index, key=lambda each: each[0]) - 1]
        skip, slots = index - start, self.process.slots
        for offset, slot in enumerate(unpack(block.order, "I", block.count)):
            if slot in slots and slots[slot].series is self:
                if not skip:
                    return block.first + offset
                skip -= 1
        return block.first + block.count


class Derivation(Word):
    """Ways to descend from a parent that no action names."""

    VALUE = "value"  # one of the parent's draws became the seed
    SEQUENCE = "sequence"  # built from an object that holds a seed and a path


class Stream(StreamFacts):
    """A generator from one seeding to the next. `format/events.py` explains the fields."""

    process: Process
    at: int
    time: float
    slots: list[Slot]
    stack: Stack = ()
    stack_id: int | None = None
    seed: Seed | None = None
    path: tuple[int, ...] = ()
    parent_address: StreamAddress | None = None
    series: Series | None = None
    holder: int | None = None  # the object that its owner belongs to, as a space does to an env
    owner_stack: Stack = ()  # where its owner was built, if that may have taken a seeded one's place

    # Set by `lineage`.
    parent: Stream | None = None
    link: Action | Derivation | None = None  # how it descends from its parent
    handed_out: Slot | None = None  # for a sequence whose words went to no traced generator
    farthest_ancestor: Stream | None = None
    first_use: Slot | None = None  # the first draw from it, or else from a descendant

    def __init__(self, **fields: Any) -> None:
        # One by one, since instances then share their table of names, which is most of a dict's memory.
        for name, value in fields.items():
            setattr(self, name, value)

    def __repr__(self) -> str:
        return f"Stream({self.process.name}#{self.id})"

    @property
    def root(self) -> Stream:
        return self.farthest_ancestor or self

    @property
    def address(self) -> StreamAddress:
        return StreamAddress(self.process.header.id, self.id)

    @property
    def profile(self) -> Profile:
        return known.profile_of(self.library)

    @property
    def seed_call(self) -> str:
        """How to seed it, if it is a global stream."""
        return self.profile.advice.seed_global.format(type=self.type)

    @property
    def owner_kind(self) -> Owner | None:
        return known.OWNERS.get(self.role or "")

    @property
    def is_sequence(self) -> bool:
        """It only holds a seed and a path, from which generators are built."""
        return self.type == self.profile.sequence_type

    @property
    def is_key(self) -> bool:
        return self.type in self.profile.key_types

    @property
    def drawn_slots(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.count and not slot.bookkeeping]

    @property
    def uses(self) -> list[Slot]:
        return [*self.drawn_slots, *filter(None, [self.handed_out])]

    @property
    def draws(self) -> int:
        return len(self.series) if self.series else 0

    @property
    def first_draw(self) -> Slot:
        """`first_use`, of a stream that is known to have one."""
        assert self.first_use is not None
        return self.first_use

    @property
    def seed_words(self) -> tuple[int, ...]:
        return self.seed if isinstance(self.seed, tuple) else () if self.seed is None else (self.seed,)

    @property
    def shown_seed(self) -> str:
        """As the program gave it, if that was a text or a float."""
        return self.text or show_seed(self.seed or 0)

    @property
    def start_state(self) -> str | None:
        return self.slots[0].state if self.slots else None

    @property
    def unseeded(self) -> bool:
        return self.root.source in UNSEEDED

    @property
    def set_up_outside(self) -> bool:
        """It is drawn from in the traced code, but got its state before that, in a way that may be sound."""
        outside = self.inherited or (self.action is Action.FORK and self.parent is None)
        return outside and not self.unseeded and self.first_use is not None

    @property
    def can_be_pinned(self) -> bool:
        return self.key is not None and (self.snapshot if self.inherited else self.seed) is not None

    @property
    def in_a_pool(self) -> bool:
        """Whether chance decides what work it gets."""
        return self.process.pooled or (self.thread or "").startswith(known.POOL_THREADS)

    @property
    def device(self) -> str:
        """A type names its device in brackets, unless its library has only the CPU."""
        return self.type.partition("(")[2].removesuffix(")") or "cpu"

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
    how: str
    name: str | None
    stack: Stack
    stack_id: int
    time: float
    foreign: bool = False
    void: bool = False  # the child never got to run anything
    joined: bool = False


@dataclass(eq=False)
class Probe:
    process: Process
    name: str
    values: Mapping[str, ProbedValue]
    unread: Sequence[str]
    stack: Stack
    at: int
    time: float
    thread: str | None
    scope: Sequence[str]
    may_be_noise: Mapping[str, ProbedValue]


@dataclass(eq=False)
class SourceSite:
    """A line that reads a source, in one thread of one process."""

    kind: SourceKind
    call: str  # such as "time.time"
    key: str  # the same in every run and process
    slot: Slot
    depth: int  # of the line in the slot's stack
    samples: dict[str, str] = field(default_factory=dict)  # for a digest of the items, one of what orders them

    @property
    def readings(self) -> array[int]:
        words = self.slot.series.digests if self.slot.series else array("H")
        return join_words(words)

    @property
    def steps(self) -> Iterator[int]:
        """How far a clock had moved at each reading, in nanoseconds. `clocks.py` has the form of its record."""
        return (number >> 1 for number in self.readings if not number & 1)

    @property
    def first_time(self) -> int:
        return next(self.steps, 0)

    @property
    def frame(self) -> Frame:
        return self.slot.stack[self.depth]

    @property
    def is_users(self) -> bool:
        return self.frame.user


class SavedState(NamedTuple):
    state: str
    time: float
    stream: Stream
    at: int


class DrawnValue(NamedTuple):
    """An integer that may become a seed."""

    value: int
    at: int
    time: float
    stream: Stream


class ScopeChange(NamedTuple):
    at: int
    thread: str | None
    path: Sequence[str]


class Watch(NamedTuple):
    """What is watched, such as an optimizer's parameters, and in which thread."""

    name: str
    thread: str | None


@dataclass(eq=False, repr=False)
class Process:
    header: ProcessEvent
    name: str
    path: str
    parent: Process | None = None
    launch: Launch | None = None
    ended: bool = False
    failed: bool = False
    idle: bool = False
    has_tail: bool = False
    fault: str | None = None
    running: Sequence[str] = ()  # daemon threads that had not finished when it ended
    entry: Stack = ()  # where the traced block was opened
    streams: dict[int, Stream] = field(default_factory=dict)
    slots: dict[int, Slot] = field(default_factory=dict)
    blocks: list[DrawsEvent] = field(default_factory=list)
    launches: dict[int, Launch] = field(default_factory=dict)
    probes: list[Probe] = field(default_factory=list)
    watches: dict[Watch, Series] = field(default_factory=dict)
    sites: dict[int, SourceSite] = field(default_factory=dict)
    saves: list[SavedState] = field(default_factory=list)
    values: list[DrawnValue] = field(default_factory=list)
    scopes: list[ScopeChange] = field(default_factory=list)
    positions: array[int] = field(default_factory=lambda: array("Q"))
    times: array[float] = field(default_factory=lambda: array("d"))
    versions: dict[str, str] = field(default_factory=dict)
    settings: dict[str, bool | int | str] = field(default_factory=dict)
    blind: dict[str, str] = field(default_factory=dict)  # what could not be traced, and why
    unseen: dict[str, str | None] = field(default_factory=dict)  # what is never traced, and whose generators that is
    unread_results: list[str] = field(default_factory=list)
    training: Training = field(default_factory=Training)
    numerics: Numerics = field(default_factory=Numerics)
    output: list[OutputEvent] = field(default_factory=list)  # if it was recorded with sketches

    @cached_property
    def role(self) -> Role:
        return known.role_named(self.header.role)

    @property
    def pooled(self) -> bool:
        return self.role.takes_any_task

    @property
    def is_top(self) -> bool:
        """The program itself, or what it replaced itself with."""
        first = next((link for link in self.lineage() if not (link.launch and link.launch.how == EXEC)), self)
        return first.parent is None and not first.role.serves and first.header.launch is None

    @property
    def is_one_of_several(self) -> bool:
        """Whether its name is worth showing."""
        return bool(self.parent or self.header.role)

    @property
    def cut_off(self) -> bool:
        """Stopped in the middle of its work, or its last draws are missing."""
        return not self.ended and not (self.idle and self.has_tail)

    def time_at(self, position: int) -> float:
        return self.times[max(bisect_right(self.positions, position) - 1, 0)]

    def scope_at(self, position: int, thread: str | None) -> Sequence[str]:
        for index in reversed(range(bisect_right(self.scopes, position, key=lambda change: change.at))):
            if self.scopes[index].thread == thread:
                return self.scopes[index].path
        return ()

    def lineage(self) -> Iterator[Process]:
        process: Process | None = self
        for _ in range(100):
            if process is None:
                return
            yield process
            process = process.parent


class Ending(NamedTuple):
    """How a program or a function that rngtrace ran has ended."""

    status: int
    stopped: bool = False  # by rngtrace, before its own end
    output: str | None = None  # a digest
    lines: Sequence[str] | None = None  # those that matched --result
    files: Mapping[str, str] | None = None  # digests of those that matched --result-file
    left: Sequence[str] | None = None  # the processes that outlived it, if rngtrace looked
    time: float = 0.0
    early: bool = False  # it was stopped because it had shown all that was asked
    steps: int | None = None  # it was stopped after so many
    behind: int | None = None  # processes that had taken fewer by then

    # Known only to the check that ran it: a user's data stays out of stored traces.
    seconds: float = 0.0
    hung: bool = False  # it was stopped for taking far longer than an earlier run
    returned: Sequence[Entry] | None = None  # the parts of a function's value, which `output` is then the digest of
    stdout: Printed | None = None
    stderr: Printed | None = None
    written: Mapping[str, WrittenFile | None] | None = None  # None for a file that could not be read
    notes: Notes | None = None
    file_texts: Mapping[str, str] | None = None


@dataclass(eq=False, frozen=True)
class Trace:
    """One run. Nothing changes it once the reader is done."""

    path: str
    processes: list[Process] = field(default_factory=list)
    ending: Ending | None = None
    file_digests: dict[str, str] = field(default_factory=dict)  # of the user's source files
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
    def header(self) -> ProcessEvent:
        """Of the first process, in a trace that has one."""
        return self.processes[0].header

    @property
    def launches(self) -> list[Launch]:
        return [launch for process in self.processes for launch in process.launches.values()]

    @property
    def probes(self) -> list[Probe]:
        return [probe for process in self.processes for probe in process.probes]

    @property
    def draws(self) -> int:
        return sum(stream.draws for stream in self.streams)

    @cached_property
    def level(self) -> Level:
        return min((process.header.level for process in self.processes), key=LEVELS.index, default=Level.DRAWS)

    @property
    def counts_draws(self) -> bool:
        return self.level is not Level.SEEDS

    @property
    def sites(self) -> list[SourceSite]:
        """In order of their first reading."""
        return sorted((site for p in self.processes for site in p.sites.values()), key=lambda site: site.slot.time)

    @property
    def stopped(self) -> bool:
        return bool(self.ending and self.ending.stopped)

    @property
    def notes(self) -> Notes:
        """They are empty unless a check has just made this run."""
        return (self.ending and self.ending.notes) or Notes()

    def sketches_of(self, process: Process) -> Sequence[SketchesEvent]:
        noted = self.notes.sketches.get(process.name)
        return noted.events if noted else process.numerics.sketches

    @property
    def hung(self) -> bool:
        return bool(self.ending and self.ending.hung)

    @cached_property
    def interrupted(self) -> bool:
        """The program did not get to its end, so neither did its workers."""
        if self.stopped or (self.ending and self.ending.status):
            return True
        return any(process.is_top and (process.failed or process.cut_off) for process in self.processes)

    @property
    def broke_off(self) -> bool:
        """By itself, and not because rngtrace stopped it."""
        return self.interrupted and not self.stopped

    def _merged(self, facts: Callable[[Process], Mapping[str, T]]) -> dict[str, T]:
        return {name: fact for process in self.processes for name, fact in facts(process).items()}

    @property
    def versions(self) -> dict[str, str]:
        return self._merged(lambda process: process.versions)

    @property
    def settings(self) -> dict[str, bool | int | str]:
        return self._merged(lambda process: process.settings)

    @property
    def blind(self) -> dict[str, str]:
        return self._merged(lambda process: process.blind)

    @property
    def unseen(self) -> dict[str, str | None]:
        return self._merged(lambda process: process.unseen)

    @property
    def unread_results(self) -> list[str]:
        return [name for process in self.processes for name in process.unread_results]

    @cached_property
    def _sources(self) -> dict[str, str]:
        return {}

    def source_of(self, file: str) -> str:
        """One of the user's files as it was run, or nothing."""
        if file not in self._sources:
            self._sources[file] = source_as_run(file, self.file_digests)
        return self._sources[file]

    @property
    def _children(self) -> list[Process]:
        return [process for process in self.processes if process.parent and not process.is_top]

    @property
    def _has_worker_threads(self) -> bool:
        return any(map(self.settings.get, known.CONCURRENCY_SETTINGS))

    @property
    def has_workers(self) -> bool:
        """Whether several threads or processes may have run the user's code at once."""
        return bool(self._children) or self._has_worker_threads

    @property
    def may_race(self) -> bool:
        """Whether chance may decide what its workers do. It does not for those that a library keeps in step."""
        in_step = (process.name.rpartition("/")[2].startswith(known.WORKERS_IN_STEP) for process in self._children)
        return not all(in_step) or self._has_worker_threads

    @property
    def is_asynchronous(self) -> bool:
        """Whether its order of work varies by design."""
        if any(frame.module.startswith(known.ASYNCHRONOUS) for launch in self.launches for frame in launch.stack):
            return True
        return sum(any(map(p.settings.get, known.SHARED_MODEL_SETTINGS)) for p in self.processes) > 1
