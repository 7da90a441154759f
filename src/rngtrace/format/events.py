"""The events of a trace, one class for each kind. The reader checks stored lines against these annotations.

A `stack` is the id of a `StackEvent`. A packed field is a little-endian array, compressed with zlib, in base64.
"""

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
    early: bool | None = None  # it was stopped because it had shown enough
    steps: Count | None = None  # it was stopped by `--steps`
    behind: Count | None = None  # the processes that had taken fewer
    output: str | None = None  # a digest
    lines: Sequence[str] | None = None  # those that matched `--result`
    files: dict[str, str] | None = None  # a digest of each result file
    left: Sequence[str] | None = None  # the processes that outlived it


class ProcessEvent(Event, kind="process"):
    """The first line of each process."""

    format: Count
    id: str
    name: str
    level: Level
    rngtrace: str | None = None
    run: str | None = None
    role: str | None = None
    parent: str | None = None  # with `launch`, this identifies the event that started it
    launch: Count | None = None
    block: bool | None = None
    results: bool | None = None
    tail: bool = False
    pid: Count = 0
    python: str | None = None
    program: str | None = None
    script: str | None = None
    hash_seed: str | None = None
    seed: Hex | None = None  # that of `--seed`
    states: bool | None = None  # the draw log has digests of states, and not of arguments
    sketches: bool | None = None  # only then are sketches and output stored
    opens_objects: bool = False  # its probes look inside models, tables and the like


class BlockEvent(Event, kind="block"):
    """Where a `trace()` block was opened."""

    stack: Id


class StackEvent(Event, kind="stack"):
    """A call chain, innermost first."""

    id: Id
    frames: _Frames
    started: Count | None = None  # the stack that started its thread


class SourceFileEvent(Event, kind="source"):
    """One of the user's files, so that an edit can be noticed."""

    file: str
    digest: str


class StreamFacts(Record):
    """The fields of a stream that the analysis uses as they are stored."""

    action: Action
    source: Origin
    id: Annotated[Id, ALWAYS] = 0
    generator: Annotated[Id, ALWAYS] = 0  # the object that it belongs to
    library: Annotated[str, ALWAYS] = ""
    type: Annotated[str, ALWAYS] = ""
    name: str | None = None  # only a global stream has one
    text: str | None = None  # a string or float seed, as it was given
    derived: bool = False  # the seed and the path are from a `SeedSequence`
    state: str | None = None  # the digest of a state that was set
    forked: bool = False  # a fork has reseeded it
    thread: str | None = None
    scope: Sequence[str] | None = None
    blame: Count | None = None  # the depth in the stack of the caller that left a seed as None
    parameter: str | None = None  # the name of that seed
    offered: str | None = None  # the seed parameter that the user's call into a library left out
    lazy: str | None = None  # the class of an object that made the generator at its first use
    call: Count | None = None  # the same for all seedings within one call into a library
    inherited: bool = False  # it is from before a block
    found: str | None = None  # then, the digest of the state that it was found in
    snapshot: Any = None  # and that whole state
    key: str | None = None  # its identity for a replay
    pinned: bool = False
    from_seed: bool = False  # its entropy was derived from a seed, by `--seed` or to hold it still
    given: EncodedSeed | None = None  # if it is pinned, the seed that the program gave
    label: str | None = None
    role: str | None = None
    owner: Count | None = None


class StreamEvent(StreamFacts, Event, kind="stream"):
    """A generator has got a new state."""

    seed: EncodedSeed | None = None
    path: Sequence[Count | Hex] = ()  # the spawn key, which with the root entropy in `seed` is the seeder path
    parent: StreamAddress | None = None  # the stream that its state came from
    caller: Location | None = None
    stack: Count | None = None
    pattern: bool = False  # short lines may follow it


class LabelEvent(Event, kind="label"):
    """gymnasium's name for a stream."""

    stream: Id
    label: str
    role: str | None = None
    owner: Count | None = None
    holder: Count | None = None  # a space's env
    built: Count | None = None  # the stack that built the space


class SlotEvent(Event, kind="slot"):
    """The first draw from a stream at one place in one thread."""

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
    """A slot for an optimizer's or an env's results."""

    id: Id
    name: str
    stack: Id
    thread: str | None = None
    chained: bool = False  # each digest covers all the values so far


class SiteEvent(Event, kind="site"):
    """A line that reads a source. What it read goes into the draw log under its id.

    There, four entries make one signed 64-bit number, the lowest first. The numbers depend on the source:

    - A clock has steps, as `inside/record/sources/clocks.py` explains.
    - A set, a listing or `wait` has for each call a count, and that many positions in the sorted items or in the tasks
      as they were started. A set of text has nothing if the hash seed is on record.
    - `as_completed` and `imap_unordered` have for each call -1, and the position of each task that was taken.
    - The pid and `hash` have their value. Entropy and the making of a thread pool have nothing.
    - The making of a native vector env has 1, if its first reset has no seed.
    """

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
    """A block of the draw log."""

    first: Count
    count: _BlockSize
    counts: dict[str, Count]  # the draws of each slot
    order: str  # 32-bit slot ids, packed
    digests: str  # 16 bits each, packed


class ValuesEvent(Event, kind="values"):
    """Drawn integers that may become seeds."""

    stream: Id
    values: Sequence[Hex]


class SaveEvent(Event, kind="save"):
    """The program has read a stream's state."""

    stream: Id
    state: str


class ResumeEvent(Event, kind="resume"):
    """A stream goes on from where it had been left."""

    stream: Id


class ScopeEvent(Event, kind="scope"):
    """The scopes that a thread is now in."""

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
    """A child is being started, or is to replace this process."""

    id: Id
    how: str
    stack: Id
    name: str | None = None
    thread: str | None = None
    foreign: bool | None = None  # its Python may lack rngtrace
    void: bool = False  # the earlier event with this id came to nothing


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
    """One step of a rank's optimizer. Each text packs a 32-bit digest for each parameter, with 0 for none."""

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
    rows: str | None = None  # a 32-bit digest of each, packed
    indices: str | None = None  # of each in the dataset, 64 bits wide and packed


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
    """What the main thread wrote to standard output, up to 4 million characters."""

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
    """Something that should have been traced, and could not be."""

    name: str
    reason: str


class UnseenEvent(Event, kind="unseen"):
    """Something that the program uses, and that rngtrace does not trace."""

    name: str
    library: str | None = None  # if it is some of this library's generators
    is_a_result: bool | None = None


class TickEvent(Event, kind="tick"):
    """Dates the draws around it."""


class FaultEvent(Event, kind="fault"):
    """Tracing stopped here."""

    reason: str


class EndEvent(Event, kind="end"):
    """The process or the block has ended."""

    failed: bool | None = None
    running: Sequence[str] | None = None  # the daemon threads
    totals: dict[str, str] | None = None  # the whole 64-bit last digest of each watch


Fact = LibraryEvent | SettingEvent | BlindEvent | UnseenEvent  # true of the whole process, so every file holds it
