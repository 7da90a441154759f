"""What can be known of a library. A profile is data: it never imports its library, so a trace opens anywhere.

Where a field names code, an entry is a module, which includes its submodules. Fields that map to a reason also take
`module:function`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from types import MappingProxyType
from typing import Any, NamedTuple

from rngtrace.libraries.spelling import Initialiser, Spelling

OWN_SEED = "seed + 1000 * index"  # every library takes it, and the runs with seeds 0 and 1 share no stream
_NOTHING: Mapping[Any, Any] = MappingProxyType({})


class Role(NamedTuple):
    """The traits of one kind of process. A trace stores its name."""

    name: str
    takes_any_task: bool = False  # which work it gets is left to chance
    serves: bool = False  # it waits for work from the start, and is never the program itself
    only_forks: bool = False  # it is started with a worker's launch, and is not that worker
    reads_ahead: bool = False  # it works ahead for as long as it happens to live
    seeded_in: str | None = None  # the function that derives all its seeds from one draw of its parent's
    copied_help: str | None = None  # for a generator that each such process has a copy of
    own_seed: str | None = None  # code that gives a seed which is this process's alone, as in spelling.py
    initialiser: Initialiser | None = None
    untraced_reason: str | None = None  # why none may have joined; their launches have the role's name as `how`


POOL = Role("pool", takes_any_task=True, serves=True)
RANK = Role("rank")


class Worker(NamedTuple):
    """How to name a process that `multiprocessing` starts on a function of this library."""

    targets: tuple[str, ...]
    name: str
    role: Role | None = None
    number: str | None = None  # the target's parameter that numbers it; without one, workers count up as they start
    is_in_step: bool = False  # each gets the same work in every run, and its answers are taken in a fixed order


class Launcher(NamedTuple):
    """How to name an interpreter that this library starts from outside Python."""

    programs: tuple[str, ...]
    argument: str  # a part of one of its arguments
    name: str
    role: Role


class Owner(NamedTuple):
    """A kind of object that has a generator of its own. A `label` event stores its name as the stream's role."""

    name: str
    unseeded_label: str
    unseeded_help: str
    repeated_help: str | None = None
    family: str | None = None  # unseeded owners of one family on one line are one cause, apart from all others
    generator: str = "rng"  # how people reach it
    seed_call: str = ""  # of an owner that has a family
    placeholder_in: tuple[str, ...] = ()  # a library's methods that draw from it only for an example of its values
    # For a patch.
    seeded_by: str = ""  # the method that takes `seed=`
    used_by: tuple[str, ...] = ()  # the methods that draw. With none, `seedings` is what that method's body lacks
    seedings: tuple[str, ...] = ()  # statements that seed it; they get the object and the seed


class Suspect(NamedTuple):
    """A setting that is known to change results."""

    setting: str
    safe_value: object
    text: str  # `{}` stands for its value


class Remedy(NamedTuple):
    """The library's own way to fix a finding whose line lies in, or calls, one of `within`."""

    codes: tuple[str, ...]
    within: tuple[str, ...]
    help: str
    # For a patch, as in spelling.py.
    statement: str | None = None  # to run at the start; it gets the seed
    reseeding: str | None = None  # to run in each worker; it gets the library's object and the seed
    owner: Owner | None = None  # it is seeded as one of these is


class Seeder(NamedTuple):
    """A function that seeds the global streams of several libraries at once."""

    call: str
    libraries: tuple[str, ...]
    when: str = "at the start of the program"


class Writer(NamedTuple):
    """A function that writes a file from native code, where Python's audit events don't show it."""

    module: str
    function: str  # or `Class.method`
    path: tuple[int, str]  # the position and the name of that parameter
    mode: tuple[int, str] | None = None  # the same, for one by which "r" or nothing means that it only reads
    replaces: bool = False  # it may write another file, and rename that


class Tracker(NamedTuple):
    """How to keep an experiment tracker from recording a run. `{scratch}` stands for a folder that is thrown away."""

    off: Mapping[str, str]  # variables for each run after the first
    only_if: tuple[str, str] | None = None  # a variable, and a pattern that it must match
    in_every_run: Mapping[str, str] = _NOTHING  # variables that keep the first run's output like the others'


class StateRole(Enum):
    """How the loss of an object bears on what else differs after a resume."""

    MODEL = auto()
    OPTIMIZER = auto()
    SCHEDULE = auto()  # it sets an optimizer's rates
    SCALE = auto()
    ENV = auto()
    FRAMEWORK = auto()  # only the parts that it lists are worth a finding
    OTHER = auto()


class Stateful(NamedTuple):
    """A kind of object whose state belongs in a checkpoint."""

    name: str
    classes: tuple[str, ...]  # each a package and a class's name, such as `torch.Optimizer`
    help: str  # `{}` stands for the object's name
    role: StateRole = StateRole.OTHER
    is_read_by_its_library: bool = False  # by `state_of` in values.py, and not by its attributes
    parts: tuple[str, ...] = ()  # the attributes that tell the most, in the order in which to show them
    part_help: Mapping[str, str] = _NOTHING  # in place of `help`, by the first word of a part's name
    leads_to: tuple[str, ...] = ()  # properties that are safe to read
    leaves_out: tuple[str, ...] = ()  # attributes that are not worth following
    takes_over: Mapping[StateRole, str] = _NOTHING  # its own help, for such objects inside it
    data_help: str | None = None  # if the place in the data is lost under it


class HiddenState(NamedTuple):
    """A generator's state that can be neither read nor saved."""

    name: str
    help: str


class Advice(NamedTuple):
    """What findings on this library's streams tell people to write."""

    seed_global: str = "its seed function"  # `{type}` stands for the stream's
    never_seeded_help: str | None = None  # in place of the usual; `{}` stands for `seed_global`
    unseeded_help: str = f"pass a seed; if this line runs many times, give each its own, such as {OWN_SEED}"
    reused_help: str = ""  # for a key
    own_generator: str = "one made from {}"  # `{}` stands for the seed
    independent_seeds: str = f"spread them out, as in {OWN_SEED}"
    # How to save a state, and how to restore it as `state`: of the global stream, of some types, and of any other.
    checkpoint_global: tuple[str, str] = ("its state", "the call that sets it")
    checkpoints: Mapping[str, tuple[str, str]] = _NOTHING
    checkpoint: tuple[str, str] = ("its state", "the call that sets it")
    constant_seed_reason: str = "a new generator always starts from the same seed"
    constant_seed_help: str = f"give each a seed of its own, such as {OWN_SEED}"


class Profile(NamedTuple):
    """All that is known of one library. Its name is its folder's, and is what its streams have as `library`."""

    # Tracing.
    hooks: Mapping[str, str] = _NOTHING  # for each module, the function of hooks.py to call once it is imported
    source_hooks: Mapping[str, str] = _NOTHING  # the same for sources.py, at level `sources` and in a check
    objects: Sequence[str] = ()  # packages whose objects the library's values.py reads; see reading.py

    # Frames.
    machinery: Sequence[str] = ()  # packages that nobody edits to fix their program
    generated: Sequence[str] = ()  # prefixes of modules whose code is made at run time, and so is not the user's
    generated_files: Sequence[str] = ()  # parts of the paths of such code
    layered: Sequence[str] = ()  # modules whose draw methods call each other, by ways that vary
    hands_seed_on: Mapping[str, str] = _NOTHING  # a package, and the method by which subclasses pass it their seed
    worker_entry: Sequence[tuple[str, str]] = ()  # a module and function; frames outside it are the parent's

    # Sources. The standard library's own timeouts and sets are left alone, as are those of `bookkeeping` below.
    reads_for_its_caller: Sequence[str] = ()  # standard modules for which the caller's line is the site
    times_for_its_caller: Sequence[str] = ()  # the same, but only for clocks
    gauges: Mapping[str, Sequence[str]] = _NOTHING  # for each module, its functions that measure memory or the like
    pool_size: str | None = None  # the parameter that sets how many threads its pools have
    one_thread: Mapping[str, str] = _NOTHING  # variables that keep its native code to one thread
    has_threads_of_its_own: bool = False  # which OMP_NUM_THREADS does not govern
    thread_settings: Sequence[str] = ()  # those that hold its number of threads
    deterministic_settings: Sequence[str] = ()  # true if it uses only deterministic kernels
    deterministic: Mapping[str, str] = _NOTHING  # variables that its deterministic kernels need
    deterministic_flags: Mapping[str, str] = _NOTHING  # words that ask for them, to be added to these variables
    deterministic_help: str | None = None  # how to ask for such kernels, if it has them

    # Rounding.
    numeric_variables: Sequence[str] = ()  # of the environment; they change how it rounds, and are read as it loads
    switchable: Sequence[str] = ()  # settings that change how it rounds, and that its hooks can force on a run
    kernel_remedies: Mapping[str, str] = _NOTHING  # by a part of an op's name, what to use where no switch cures it
    timed_kernels_help: str | None = None  # how to stop it from choosing algorithms by their speed
    lenient_kernels_help: str | None = None  # how to have it go on where an op has no deterministic kernel
    racing_settings: Sequence[str] = ()  # its ops can race only if one of these is true, or above 1
    hidden_states: Mapping[str, HiddenState] = _NOTHING  # by the draw method that has one

    # Draws that are the library's own business, and so a note at most, each with the reason.
    bookkeeping: Mapping[str, str] = _NOTHING  # made directly by this code
    bookkeeping_within: Mapping[str, str] = _NOTHING  # made anywhere below it, even by the user's code

    # Seeds.
    sequence_type: str | None = None  # the type that holds a seed and a path, and spawns others
    key_types: Sequence[str] = ()  # of streams that are values, each to be used once; the first is for a single draw
    throwaway_sequences: Sequence[str] = ()  # modules that make such an object for each generator, and drop it
    meant_repeats: Mapping[str, str] = _NOTHING  # code that repeats a seed on purpose, even across processes
    initialisers: Sequence[str] = ()  # modules that draw a model's first weights
    breaks_ties: Sequence[str] = ()  # code whose seed decides only between equals, so that two runs often agree
    trial_launchers: Sequence[str] = ()  # code whose child processes are separate jobs

    # Processes and threads.
    workers: Sequence[Worker] = ()
    launchers: Sequence[Launcher] = ()
    rank_launchers: Sequence[str] = ()  # programs that start ranks, and are none themselves
    roles: Sequence[Role] = ()
    reimports_main: Sequence[str] = ()  # launches, by their `how`, whose children may run the main module again
    pool_threads: Sequence[str] = ()  # prefixes of the names of threads that take any task
    concurrency_settings: Sequence[str] = ()  # true once the user's code runs in several threads
    asynchronous: Sequence[str] = ()  # code whose order of work varies by design
    shared_model_settings: Sequence[str] = ()  # true in each process that trains a model which others train too

    # Ranks.
    averages_gradients: Sequence[str] = ()  # code whose collectives make ranks data-parallel
    shares_statistics: Sequence[str] = ()  # code whose collectives say nothing of how the model is laid out
    reorderings: Sequence[str] = ()  # draw methods that put things in another order, as for a split
    masks: Sequence[str] = ()  # those that are dropout
    samplings: Sequence[str] = ()  # those that pick by a model's probabilities
    fetches_rows: Sequence[str] = ()  # code that asks a dataset for a row
    meant_overlaps: Sequence[str] = ()  # the classes of samplers that give one row to several ranks on purpose
    divide_data: str | None = None  # how to give each rank a share of a loader's data
    wrap_model: str | None = None  # how to have a model's gradients averaged
    broadcast_weights: str | None = None

    # Resumes.
    lines_of_one_leg: Sequence[str] = ()  # regular expressions for what it prints of just the steps since it started
    stateful: Sequence[Stateful] = ()  # the first that fits an object's nearest class counts

    # What a check's runs leave behind.
    caches: Sequence[
        str
    ] = ()  # written for real: a folder's name, or a path; that may start with ~ or $NAME, and end in *
    writers: Sequence[Writer] = ()  # needed only where system calls can't be watched
    trackers: Sequence[Tracker] = ()
    # What it prints and writes about itself, which is no result. A tracker does so only in the first run.
    own_lines: Sequence[str] = ()  # regular expressions for whole lines
    logs_for_its_caller: Sequence[str] = ()  # modules whose messages are not their own
    own_files: Sequence[str] = ()  # shell patterns for whole paths
    tracker_folders: Sequence[str] = ()  # by name; the program may save files there, beside the tracker's own

    # Advice.
    owners: Sequence[Owner] = ()
    examples: Mapping[str, tuple[str, tuple[str, str]]] = _NOTHING  # for `explain`: by code, a program and its fix
    suspects: Sequence[Suspect] = ()
    advice: Advice = Advice()
    spelling: Spelling = Spelling()
    plain_imports: Mapping[str, str] = _NOTHING  # words to add to variables, or it would not load a patched copy
    remedies: Sequence[Remedy] = ()  # the first that fits is given
    objects_help: str | None = None  # how to get any object through its checkpoints
    inner_streams_help: str | None = None  # if a resume loses a generator that it keeps out of the user's reach
    seeder: Seeder | None = None  # advised to programs that have loaded the library
