"""Run `check` and `--prove` on programs that are functions of their pins, in milliseconds."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from builder import Run, user

from rngtrace.diagnosis.ignores import Settings
from rngtrace.diagnosis.reporting import build_report
from rngtrace.errors import Interrupted
from rngtrace.format import encoding
from rngtrace.format.codec import decode_seed
from rngtrace.format.pins import SourcePins
from rngtrace.format.values import LineValue
from rngtrace.running.plan import Trial
from rngtrace.running.runner import Runner
from rngtrace.steps import commands


class _Stopped(Exception):
    def __init__(self, early):
        self.early = early


class StandInKeeper(nullcontext):
    """In place of the process that guards files. A program says here what became of them."""

    def __init__(self):
        super().__init__()
        self.reasons, self.filled, self.cached, self.caveats, self.written = [], [], [], [], []

    def forget_runs(self):
        self.filled.clear()


class Scripted(Runner):
    """`program(main, world)` returns the last of its output. The world is this object.

    A run can be stopped at each `world.print`, as a real one can. It counts as taking `seconds`.
    """

    starts_processes = True

    def __init__(self, program, max_runs=40, interrupt_at=None, seconds=0, **header):
        super().__init__("/nowhere", StandInKeeper(), self._tell, max_runs=max_runs)
        self._program, self._header, self._interrupt_at, self._seconds = program, header, interrupt_at, seconds
        self.stopped_early = []  # the numbers of those runs
        self.told, self.plans = [], []

    def _tell(self, line):
        self.told.append(line)

    def _trace(self, plan):
        if self.runs == self._interrupt_at:
            raise Interrupted(2)
        hold, pins = plan.hold, plan.pins()
        self.hold = hold
        self.plans.append(plan)
        self.hash = 0 if "PYTHONHASHSEED" in hold.variables or "hash_seed" in self._header else self.runs
        self._pins, self.sources = pins.values.get("main", {}) if pins else {}, hold.sources or SourcePins()
        self._run, self._stop, self._output, self.status = Run(**self._header), plan.stop, "", 0
        self.ending = {}  # further fields of it
        self._main = self._run.main
        try:
            last = (plan.program or self._program)(self._main, self)
        except _Stopped as stop:
            return Trial(plan, self._so_far(stopped=True, early=stop.early))
        self._output += str(last)
        return Trial(plan, self._so_far())

    def _so_far(self, **how):
        run = self._run.exits(self.status, **{"output": self._output, **self.ending, **how})
        hung = bool(how) and not how["early"]
        return replace(run.trace(self._output, seconds=self._seconds, hung=hung), path=f"run-{self.runs}")

    def print(self, value):
        self._output += f"{value}\n"
        stop = self._stop
        if stop.once and stop.within > 0 and stop.once(self._so_far(stopped=True, early=True)):
            self.stopped_early.append(self.runs)
            raise _Stopped(early=True)

    def downloads(self):
        """Return whether this is the run that fills a kept path."""
        self.keeper.filled.append(len(self.plans) == 1)
        return self.keeper.filled[-1]

    def hang(self):
        assert self._stop.limit, "nothing would ever stop this run"
        raise _Stopped(early=False)

    def inherited(self, at, **fields):
        """Draw from a stream that each run finds in another state, unless it is pinned."""
        state = self._pins.get("None#1") or f"state {self.runs}"
        self._main.inherit(state, **fields).draw(at)
        return state

    def varying(self, line, source="entropy", drawn=True):
        """A number from a stream whose seed differs in each run, unless it is pinned."""
        pin = self._pins.get(f"{line}#1")
        seed = decode_seed(pin) if pin else 100 * line + self.runs
        rng = self._main.seed(seed, at=line, source=source)
        if drawn:
            rng.draw(line if drawn is True else drawn)
        return seed

    def read(self, kind, at, items=None, steady=False):
        """A number that is 0 while the site is held. A `steady` order is the same in every run by itself."""
        if not self.sources.experiment:
            return 0 if steady else self.runs
        items = (items or str(at)) if "order" in kind else None
        key = self._main.read(kind, at, items=items, basis=steady or self.hash)
        if kind == "clock":
            return self.runs if kind in self.sources.free_kinds else self._shift(key)
        return 50 + self.sources.shuffle if key in self.sources.free else 0

    def _shift(self, key):
        shift = self.sources.shifts.get(key, 0)
        if self.sources.carry:
            shift = self.sources.carried = shift + getattr(self.sources, "carried", 0)
        return shift

    def assign(self, name, value, at):
        if self.sources.values:
            line = LineValue(at, None, tuple(user(at).location), name, value, str(value))
            with Path(self.sources.values, "main").open("ab") as file:
                file.write(encoding.dumps(tuple(line)))
        return value


def ask(command, program=None, settings=None, **options):
    runner = program if isinstance(program, Scripted) else Scripted(program, **options)
    return build_report(commands.gather_evidence(command, runner), settings or Settings())


def check(program, **options):
    return ask(commands.CHECK, program, **options)


def proof(program, **options):
    return ask(commands.CHECK_AND_PROVE, program, **options)
