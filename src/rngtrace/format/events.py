"""The events of a trace, one class for each kind. The reader checks stored lines against these annotations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

from rngtrace.format.codec import EncodedSeed
from rngtrace.format.frames import Frame, Location
from rngtrace.format.record import ALWAYS, Bound, Count, Hex, Id, Record, Time, Word
from rngtrace.format.sketches import Quantity
from rngtrace.format.tail import BLOCK_DRAWS

_Frames = Annotated[Sequence[Frame], Bound(lambda frames: len(frames) <= 1000)]
_BlockSize = Annotated[Count, Bound(lambda count: count <= 64 * BLOCK_DRAWS)]
UNSEEN = "(unseen)"  # the method of a draw that showed only as a state that had moved
EXEC = "exec"  # the `how` of a launch by which a process replaces itself


class Level(Word):
    """How much a trace records. Each level records all that those before it do."""

    SEEDS = "seeds"
    DRAWS = "draws"
    SOURCES = "sources"


LEVELS = tuple(level.value for level in Level)


class Action(Word):
    """What gave a generator its state."""

    NEW = "new"
    RESEED = "reseed"
    SPAWN = "spawn"
    JUMP = "jump"
    COPY = "copy"
    RESTORE = "restore"
    FORK = "fork"
    INHERIT = "inherit"


class Origin(Word):
    """Where a stream's state came from."""

    SEED = "seed"  # a value that the program gave
    ENTROPY = "entropy"  # the operating system
    NEVER_SEEDED = "never-seeded"  # a global stream, as its library left it
    CONSTANT = "constant"  # the library's fixed default seed
    STATE = "state"  # another stream's state
    UNKNOWN = "unknown"  # set up before tracing began


UNSEEDED = (Origin.ENTROPY, Origin.NEVER_SEEDED)


class SourceKind(Word):
    """What, besides a generator, differs from run to run."""

    CLOCK = "clock"
    SET_ORDER = "set-order"
    DIRECTORY_ORDER = "directory-order"
    COMPLETION_ORDER = "completion-order"
    ENTROPY = "entropy"
    PID = "pid"
    HASH = "hash"
    THREADS = "threads"
    KERNELS = "kernels"
    ENV = "env"  # one that keeps its generators in native code
    UNKNOWN = "unknown"


class Exchange(Word):
    """What a group of ranks has to do with each other."""

    GRADIENTS = "gradients"  # a library averages them
    SHARDS = "shards"  # a library spreads tensors over these ranks
    ACTIVATIONS = "activations"  # the program combines them inside its model
    PARTS = "parts"  # the program hands tensors from one rank to another, as a pipeline does
    OTHER = "other"  # the program combines tensors outside its model: gradients, weights or metrics


class KernelFault(Word):
    RACES = "races"  # two calls on the same inputs differed
    IS_TIMED = "is-timed"  # its algorithm is whichever was the fastest in this process
    IS_REFUSED = "is-refused"  # the library has no deterministic version, and raises if asked for one


class Parameter(NamedTuple):
    """One of those that an optimizer steps. It has no name if none of the user's variables leads to it."""

    name: str = ""
    shape: str = ""
    holder: str = ""  # the name of its model, or its own
    file: str = ""  # which has that variable
    scope: Count = 0  # the first line of the function there, or 0
    copies: Sequence[Count] | None = None  # the ranks on which a library keeps it equal, if one looks after it
    is_loose: bool = False  # a plain tensor, and no model's


class Sketched(NamedTuple):
    """One array of a step."""

    quantity: Quantity
    name: str  # of the module, the weight or the part of a result
    sketch: str
    call: int = 0  # which of the step's outermost calls it belongs to; for an update, which of the event's `groups`
    width: Count = 0  # the values in each of its rows
    slot: Count = 0  # among the module's arrays of this width
    trains: bool = True  # gradients were on
    is_outermost: bool = False  # the module was not called by another
    turn: Count = 0  # how often the module has been called before, in this outermost call
    stack: Count = 0  # of that turn, if it is not the first
    floor: float = 0.0  # for an update, the norm of the weight on the same terms


class StreamAddress(NamedTuple):
    process: str
    stream: Id


class Population(NamedTuple):
    """The items that a draw chose among."""

    unordered: str  # a digest that leaves their order out
    ordered: str
    size: str  # such as "9 values" or "9 records"

    @classmethod
    def of(cls, digests: Sequence[int], records: bool) -> Population:
        size = f"{len(digests)} {'records' if records else 'values'}"
        return cls(hex(hash(tuple(sorted(digests)))), hex(hash(tuple(digests))), size)

    @property
    def holds_records(self) -> bool:
        return self.size.endswith("records")

    def reorders(self, other: Population | None) -> bool:
        return other is not None and self.unordered == other.unordered and self.ordered != other.ordered


class ProbedValue(NamedTuple):
    digest: str
    text: str


KINDS: dict[str, type[Event]] = {}


class Event(Record):
    kind: ClassVar[str]
    at: Annotated[Count, ALWAYS] = 0  # how many entries the process's draw log had
    time: Annotated[Time, ALWAYS] = 0.0

    def __init_subclass__(cls, kind: str) -> None:
        cls.kind, KINDS[kind] = kind, cls


class CommandEvent(Event, kind="command"):
    """How a program that rngtrace started has ended."""

    at: Count = 0  # it belongs to no process
    format: Count
    status: int
    stopped: bool = False
    early: bool | None = None
    steps: Count | None = None
    behind: Count | None = None
    output: str | None = None
    lines: Sequence[str] | None = None
    files: dict[str, str] | None = None
    left: Sequence[str] | None = None


class ProcessEvent(Event, kind="process"):
    format: Count
    id: str
    name: str
    level: Level
    rngtrace: str | None = None
    run: str | None = None
    role: str | None = None
    parent: str | None = None
    launch: Count | None = None
    block: bool | None = None
    results: bool | None = None
    tail: bool = False
    pid: Count = 0
    python: str | None = None
    program: str | None = None
    script: str | None = None
    hash_seed: str | None = None
    seed: Hex | None = None
    states: bool | None = None
    sketches: bool | None = None
    opens_objects: bool = False  # its probes look inside models, tables and the like


class BlockEvent(Event, kind="block"):
    stack: Id


class StackEvent(Event, kind="stack"):
    id: Id
    frames: _Frames
    started: Count | None = None


class SourceFileEvent(Event, kind="source"):
    file: str
    digest: str


class StreamFacts(Record):
    """The fields of a stream that the analysis uses as they are stored."""

    action: Action
    source: Origin
    id: Annotated[Id, ALWAYS] = 0
    generator: Annotated[Id, ALWAYS] = 0
    library: Annotated[str, ALWAYS] = ""
    type: Annotated[str, ALWAYS] = ""
    name: str | None = None
    text: str | None = None
    derived: bool = False
    state: str | None = None
    forked: bool = False
    thread: str | None = None
    scope: Sequence[str] | None = None
    blame: Count | None = None
    parameter: str | None = None
    offered: str | None = None
    lazy: str | None = None
    call: Count | None = None
    inherited: bool = False
    found: str | None = None
    snapshot: Any = None
    key: str | None = None
    pinned: bool = False
    from_seed: bool = False
    given: EncodedSeed | None = None
    label: str | None = None
    role: str | None = None
    owner: Count | None = None


class StreamEvent(StreamFacts, Event, kind="stream"):
    seed: EncodedSeed | None = None
    path: Sequence[Count | Hex] = ()
    parent: StreamAddress | None = None
    caller: Location | None = None
    stack: Count | None = None
    pattern: bool = False  # short lines may follow it


class LabelEvent(Event, kind="label"):
    stream: Id
    label: str
    role: str | None = None
    owner: Count | None = None
    holder: Count | None = None
    built: Count | None = None


class SlotEvent(Event, kind="slot"):
    id: Id
    stream: Id
    method: str
    stack: Id
    caller: Location | None = None
    thread: str | None = None
    scope: Sequence[str] | None = None
    evaluation: bool | None = None
    state: str | None = None
    population: Population | None = None
    pattern: bool = False


class WatchEvent(Event, kind="watch"):
    id: Id
    name: str
    stack: Id
    thread: str | None = None
    chained: bool = False


class SiteEvent(Event, kind="site"):
    """A line that reads a source. What it read goes into the draw log under its id, as four entries a number."""

    id: Id
    source: SourceKind
    call: str
    key: str
    stack: Id
    depth: Count
    thread: str | None = None


class SampleEvent(Event, kind="sample"):
    """One of the first collections whose order a site read."""

    site: Id
    items: str  # a digest that leaves their order out
    basis: str  # a digest of what decides their order


class DrawsEvent(Event, kind="draws"):
    first: Count
    count: _BlockSize
    counts: dict[str, Count]
    order: str
    digests: str


class ValuesEvent(Event, kind="values"):
    stream: Id
    values: Sequence[Hex]


class SaveEvent(Event, kind="save"):
    stream: Id
    state: str


class ResumeEvent(Event, kind="resume"):
    stream: Id


class ScopeEvent(Event, kind="scope"):
    path: Sequence[str]
    thread: str | None = None


class ProbeEvent(Event, kind="probe"):
    name: str
    stack: Id
    values: dict[str, ProbedValue]
    may_be_noise: dict[str, ProbedValue] | None = None  # entries that are named like measurements
    unread: Sequence[str] | None = None
    thread: str | None = None
    scope: Sequence[str] | None = None


class LaunchEvent(Event, kind="launch"):
    id: Id
    how: str
    stack: Id
    name: str | None = None
    thread: str | None = None
    foreign: bool | None = None
    void: bool = False


class RankEvent(Event, kind="rank"):
    """The process has joined others in one job."""

    rank: Count
    job: str | None = None  # a digest of where they meet


class SizeEvent(Event, kind="size"):
    """How many numbers a rank's first draw at a slot gave."""

    slot: Id
    size: Count


class GroupEvent(Event, kind="group"):
    exchange: Exchange
    ranks: Sequence[Count]


class OptimizerEvent(Event, kind="optimizer"):
    id: Id
    name: str  # the same in each rank
    stack: Id
    parameters: Sequence[Parameter]


class StepEvent(Event, kind="step"):
    """One step of a rank's optimizer. Each text packs a digest for each parameter."""

    optimizer: Id
    number: Count
    before: str | None = None
    gradients: str | None = None
    after: str | None = None
    rates: Count = 0  # one digest of the learning rates
    lacking: Sequence[Count] | None = None  # the positions of the parameters that had no gradient


class FeedEvent(Event, kind="feed"):
    """One pass over a rank's loader, or all the calls of a model from one place."""

    id: Annotated[Id, ALWAYS] = 0
    stack: Annotated[Id, ALWAYS] = 0
    name: str  # the class of the sampler, or of the model
    evaluates: bool = False
    loader: Count | None = None  # the same for all its passes; a model has none
    dataset: str | None = None  # a digest of what it holds
    holds: Count = 0  # the length of the longest array or list in that
    subset: Count | None = None  # a digest of the rows that it is limited to
    divides: bool = False  # its sampler gives each rank a share
    replaces: bool = False  # its sampler draws with replacement
    takes_an_epoch: bool = False  # its sampler shuffles by the epoch that it is told


class BatchEvent(Event, kind="batch"):
    feed: Id
    steps: Count  # that the process's optimizers had taken
    count: _BlockSize
    size: Count = 0  # the values in its largest tensor
    rows: str | None = None  # a digest of each, packed
    indices: str | None = None  # of each in the dataset, packed


class ModuleEvent(Event, kind="module"):
    """A module, at its first call."""

    name: str
    type: str
    stack: Id
    weights: Sequence[str] = ()  # its own, and those of all the modules in it
    children: Sequence[str] = ()  # by their attributes
    forward: Location | None = None


class WeightEvent(Event, kind="weight"):
    name: str
    shape: Sequence[Count]
    is_a_shard: bool = False  # the sketches of all the ranks add up to its own


class SketchesEvent(Event, kind="sketches"):
    """One step of training, from its first call of a model to its update; or one value of a result."""

    step: Count
    arrays: Sequence[Sketched] = ()
    result: str | None = None
    stack: Count | None = None  # of the update, or of the result
    backward: Count | None = None  # the stack of the backward pass
    groups: Sequence[dict[str, float | str]] = ()  # the optimizers' settings
    types: Sequence[str] = ()  # that were computed in, beside those of the arrays
    has_kinks: bool = False  # the loss has, as with a ReLU, so that rounding can make a gradient jump
    is_last: bool = False  # it holds what came after the last step


class OutputEvent(Event, kind="output"):
    text: str
    is_a_librarys: bool = False


class KernelEvent(Event, kind="kernel"):
    """An op that can't be relied on to give the same outputs from the same inputs."""

    op: str
    stack: Id  # for a backward op, that of its forward
    fault: KernelFault
    device: str
    node: str | None = None  # of the backward pass
    error: float | None = None  # between its two outputs, as a share of their size


class LibraryEvent(Event, kind="library"):
    name: str
    version: str


class SettingEvent(Event, kind="setting"):
    name: str
    value: bool | int | str


class BlindEvent(Event, kind="blind"):
    name: str
    reason: str


class UnseenEvent(Event, kind="unseen"):
    name: str
    library: str | None = None  # if it is some of this library's generators
    is_a_result: bool | None = None


class TickEvent(Event, kind="tick"):
    pass


class FaultEvent(Event, kind="fault"):
    reason: str


class EndEvent(Event, kind="end"):
    failed: bool | None = None
    running: Sequence[str] | None = None
    totals: dict[str, str] | None = None


Fact = LibraryEvent | SettingEvent | BlindEvent | UnseenEvent  # true of the whole process, so every file holds it
