"""What a process must know to join a run, and the name that it takes there."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

from rngtrace.errors import RngtraceError
from rngtrace.format import RESULTS_VARIABLE, RUN_VARIABLE, SEED_VARIABLE, SKETCHES_VARIABLE
from rngtrace.format.events import LEVELS, Level
from rngtrace.isolation.stdlib import json, os, re
from rngtrace.libraries.known import LAUNCHERS, RANK_LAUNCHERS
from rngtrace.libraries.multiprocessing.profile import FORKSERVER
from rngtrace.libraries.profile import RANK

_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
LOG_TARGETS = ("logging", "structlog")
ABOUT_TO_EXEC = "exec"  # the role of a fork that only passes the trace on


@dataclass
class Context:
    """Travels to child processes as JSON, in a variable or with multiprocessing's own start-up data."""

    runs: list[str] = field(default_factory=list)  # outermost first
    level: Level = Level.DRAWS
    pins: str | None = None  # a file of seeds to hand out
    results: bool = False  # digest what optimizers and envs produce
    sketches: bool = False  # of every module's arrays, and not only of a few steps' weights
    jitter: float = 0.0  # move each first weight by this share of itself, to see what rounding can do
    forced: dict[str, bool | int | str] = field(default_factory=dict)  # settings, whatever the program sets
    doubles_ops: bool = False  # run each op twice for a while, to see which don't repeat
    steps: int | None = None  # each process waits to be stopped after so many
    short_blocks: bool = False  # write the draw log after other draws than usual
    strict: bool = False
    debug: bool = False  # break into the debugger where a replay leaves its recording
    log: str | None = None
    seed: int | None = None  # stands in for OS entropy
    seed_label: str = ""  # goes into the seeds too, such as the name of a test
    seed_is_a_pin: bool = False  # an experiment chose it, so the streams that it holds are still faults
    secret: str = field(default="", repr=False)  # for an experiment's made-up entropy; never write it to a file
    stores: bool = True  # if not, the run's folder is a temporary one that only gives processes their names
    whole_chains: bool = False  # tell all draws apart by their whole call chain
    states: bool = False  # log the state before each draw in place of its arguments, and each result by itself
    is_a_leg: bool = False  # of a resume, so it takes snapshots at its first moments
    moments: dict[str, list[int]] = field(default_factory=dict)  # at which else, by process and line
    redrawn: dict[str, bool] = field(default_factory=dict)  # draws to give other numbers; whether each rank its own
    owners: list[str] = field(default_factory=list)  # classes whose constructors are watched
    patched: dict[str, str] = field(default_factory=dict)  # copies to run in place of the user's files
    keeper: list[str] | None = None  # the address and the storage of the keeper that guards the user's files
    scratch: str | None = None  # in a check's runs after the first, a folder for what trackers would have sent away
    notes: str | None = None  # in a check's runs, the file for `format/notes.py`
    pipes: list[list[int]] = field(default_factory=list)  # the inodes of those from which the check reads the output
    hidden_hash_seed: str | None = None  # the check has set PYTHONHASHSEED to this, and the program must not see it
    parent: str | None = None  # the id of the nearest traced ancestor
    launch: int | None = None  # which of its launches led here
    prefix: str = ""
    name: str | None = None
    role: str | None = None
    rank: str | None = None  # the ancestor's variables, which a rank's own workers inherit
    uninvited: bool = False  # the program chose this process's environment, so `os.environ` must not show the context

    def covering(self, outer: Context) -> Context:
        """These settings, raised so that they record all that `outer` asks for too."""
        return replace(
            self,
            level=max(self.level, outer.level, key=LEVELS.index),
            results=self.results or outer.results,
            sketches=self.sketches or outer.sketches,
            strict=self.strict or outer.strict,
            log=self.log or outer.log,
            keeper=self.keeper or outer.keeper,
            scratch=self.scratch or outer.scratch,
            secret=self.secret or outer.secret,
            seed=outer.seed if self.seed is None else self.seed,
        )

    @property
    def hooks_all_sources(self) -> bool:
        """If not, a check's run still hooks those that it needs to tell noise, and to vary the order of sets."""
        return self.level is Level.SOURCES

    @property
    def makes_sketches(self) -> bool:
        """Every run of a check makes a few, so that its report can say how large a difference is."""
        return self.sketches or self.notes is not None

    def dumps(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def loads(cls, text: str) -> Context:
        values = json.loads(text)
        values["level"] = Level(values.get("level", Level.DRAWS))
        return cls(**{item.name: values[item.name] for item in fields(cls) if item.name in values})


def _choice(value: str | None, variable: str, choices: Sequence[str]) -> str | None:
    source = "" if value else f" in {variable}"
    value = value or os.environ.get(variable) or None
    if value is not None and value not in choices:
        raise RngtraceError(f"unknown value {value!r}{source}; choose {' or '.join(choices)}")
    return value


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


def parse_seed(value: object, where: str = "") -> int:
    text = str(value).strip()
    if not (text.isascii() and text.isdigit() and len(text) <= 39):
        raise RngtraceError(f"the seed{where} must be a whole number from 0 up, not {text[:50]!r}")
    return int(text)


def configure(
    level: str | None = None,
    strict: bool = False,
    log: str | None = None,
    seed: int | None = None,
    results: bool = False,
    sketches: bool = False,
) -> Context:
    """The settings for a new run: the arguments, or else the environment's."""
    if "t" in getattr(sys, "abiflags", ""):
        raise RngtraceError("free-threaded Python is not supported; use a build that has the GIL")
    if seed is None and (given := os.environ.get(SEED_VARIABLE)):
        seed = parse_seed(given, f" in {SEED_VARIABLE}")
    sketches = sketches or _is_on(SKETCHES_VARIABLE)
    return Context(
        level=Level(_choice(level, "RNGTRACE_LEVEL", LEVELS) or Level.DRAWS),
        strict=strict or _is_on("RNGTRACE_STRICT"),
        results=results or sketches or _is_on(RESULTS_VARIABLE),
        sketches=sketches,
        log=_choice(log, "RNGTRACE_LOG", LOG_TARGETS),
        seed=None if seed is None else parse_seed(seed),
    )


def _is_one_of_slurms_tasks() -> bool:
    """Slurm also numbers a batch script, and a step of one task, as 0."""
    if os.environ["SLURM_PROCID"] != "0" or os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1":
        return True
    return RUN_VARIABLE in os.environ and "SLURM_JOB_ID" not in os.environ  # others join the run, by another launcher


def _rank_variables() -> dict[str, str]:
    given = {name: value for name in _RANK_VARIABLES if (value := os.environ.get(name, "")).isdigit()}
    return {name: value for name, value in given.items() if name != "SLURM_PROCID" or _is_one_of_slurms_tasks()}


def rank_to_hand_on() -> str | None:
    """Return what tells this process's own workers from new ranks. All that a launcher starts are new ranks."""
    if program_name(sys.orig_argv) in RANK_LAUNCHERS:
        return None
    return " ".join(f"{name}={value}" for name, value in _rank_variables().items()) or None


def _new_rank(inherited: str | None) -> str | None:
    """Return this process's rank, unless it only has its parent's variables."""
    new = {
        name: value for name, value in _rank_variables().items() if f"{name}={value}" not in (inherited or "").split()
    }
    if new.get("RANK") == "0" and "LOCAL_RANK" not in os.environ:  # it may have been set for the whole job
        return next((value for value in new.values() if value != "0"), "0")
    return next(iter(new.values()), None)


def program_name(command: Sequence[str]) -> str:
    """The script or module that a Python command line runs. Its arguments may be secret, and are left out."""
    words = iter(command[1:])
    for word in words:
        if word in ("-W", "-X"):
            next(words, None)
        elif not word.startswith("-"):
            return re.sub(r"(?i)\.exe$", "", os.path.basename(word))  # a console script on Windows
        elif word.startswith("-m") and len(word) > 2:
            return word[2:]
        elif not word.startswith("--") and word.endswith("m"):
            return next(words, "python")
        elif not word.startswith("--") and "c" in word[:3] and word[1] not in "WX":
            break
    return "python"


def is_rngtrace(command: Sequence[str]) -> bool:
    return program_name(command) in ("rngtrace", "rngtrace.running.notebook", "rngtrace.keeper")


def name_process(context: Context) -> None:
    """Fill in the name of a freshly started interpreter, unless its parent chose one."""
    rank, program = _new_rank(context.rank), program_name(sys.orig_argv)
    command = " ".join(sys.orig_argv)
    if launcher := next((each for each in LAUNCHERS if program in each.programs and each.argument in command), None):
        context.name, context.role = launcher.name, launcher.role.name
    elif "multiprocessing.forkserver import main" in command:
        context.name, context.role = f"{context.prefix}forkserver", FORKSERVER.name
    elif rank is not None:
        context.name, context.role = (
            (f"launcher-{rank}", None) if program in RANK_LAUNCHERS else (f"rank-{rank}", RANK.name)
        )
    elif context.name is None:
        context.name = f"{context.prefix}{program}" if context.parent else "main"
