"""Run plans. The runner alone owns the budget of runs, Ctrl-C, the runs' folders and the guard on the user's files."""

from __future__ import annotations

import os
import shutil
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace

from rngtrace import folders
from rngtrace.errors import Interrupted, RngtraceError
from rngtrace.format.events import Level
from rngtrace.inside.record.context import Context, configure
from rngtrace.model.reader import read_trace
from rngtrace.model.trace import Ending, Trace
from rngtrace.running import holds, pinning
from rngtrace.running.holds import Hold
from rngtrace.running.keeping import GUARDED_VARIABLE, Halted, Keeper, StartAgain
from rngtrace.running.notes import file_for_notes
from rngtrace.running.plan import Plan, Trial, unless_it_hangs
from rngtrace.running.written_files import WrittenFiles

ATTEMPT_VARIABLE = "RNGTRACE_ATTEMPT"
MAX_RUNS = 40
LONGEST_WAIT_S = 1.001  # for the next second; more would mean that the clock has been set back
_KEPT_RUNS = 2  # whose files the user gets


class OutOfRuns(Exception):
    """The budget of runs is used up."""


class Runner:
    """The base of `CommandRunner` and `CallRunner`, which each say how to `execute` one run."""

    starts_processes = False  # so that a run can be given variables, and be stopped

    def __init__(
        self, folder: str, keeper: Keeper | None, tell: Callable[[str], None] = lambda _: None, max_runs: int = MAX_RUNS
    ) -> None:
        """Without a keeper, the runs' changes to files stand."""
        self.folder, self.keeper, self.tell, self.max_runs = folder, keeper, tell, max_runs
        self.runs = 0
        self.run_folders: list[str] = []
        self.interruption: Interrupted | None = None
        self.ran_out = False  # a run was wanted that the budget did not allow
        self._errors: list[str] = []  # what a function raised
        self._files: WrittenFiles | None = None
        self.began, self._not_before = time.time(), 0.0
        self._patch: Plan | None = None  # what all runs have in common while a patch is tried
        self._has_run = self._has_inherited_files = self._has_warmed_up = False

    def guarding(self) -> AbstractContextManager[object]:
        """Return the context in which all runs are to be made."""
        return self.keeper or nullcontext()

    @property
    def doubts(self) -> list[str]:
        """What has gone wrong with the runs."""
        interrupted = ["the check was interrupted"] if self.interruption else []
        return [*interrupted, *(self.keeper.reasons if self.keeper else ()), *self._errors]

    @property
    def is_stopped(self) -> bool:
        """Whether the user has pressed Ctrl-C, or a run has changed what can't be put back."""
        return bool(self.interruption or (self.keeper and self.keeper.reasons))

    @property
    def has_runs_left(self) -> bool:
        return self.runs < self.max_runs and not self.interruption

    @contextmanager
    def until_stopped(self) -> Iterator[None]:
        """End the block once no further run may start, so that what is known can still be reported.

        In a program's own process, Ctrl-C is passed on.
        """
        try:
            yield
        except Halted:  # the keeper has the reason
            pass
        except OutOfRuns:
            self.ran_out = True
        except (Interrupted, KeyboardInterrupt) as error:
            if not self.starts_processes:
                raise
            self.interruption = error if isinstance(error, Interrupted) else Interrupted(signal.SIGINT)

    @contextmanager
    def trying_a_patch(self, copies: Mapping[str, str], unpatched: Trace) -> Iterator[None]:
        """Make the runs in this block with patched copies of some files, and show nothing of their output."""
        self._patch = Plan("patched", holds.patched(copies), stop=unless_it_hangs(unpatched))
        self._has_warmed_up, self.ran_out = True, False
        try:
            yield
        finally:
            self._patch = None

    def require_that_none_was_left_out(self) -> None:
        """Raise if a step has gone without a run that it wanted."""
        if self.is_stopped:
            raise Halted
        if self.ran_out:
            raise OutOfRuns

    def start_again(self) -> None:
        """Forget the runs so far."""
        for number in range(1, self.runs + 1):
            shutil.rmtree(self.folder_of(number), ignore_errors=True)
        self.runs, self.run_folders, self._errors, self._files = 0, [], [], None
        if self.keeper:
            self.keeper.forget_runs()

    def start_again_if_warmed_up(self, counts_caches: bool = False) -> None:
        """Start again if only the first run made files at a kept path, as by a download. The others found them there.

        With `counts_caches`, it will do that the first run made more files in caches than the others.
        """
        filled, cached = (self.keeper.filled, self.keeper.cached) if self.keeper else ([], [])
        has_filled = filled[:1] == [True] and not any(filled[1:])
        has_cached = counts_caches and len(cached) > 1 and cached[0] > max(cached[1:])
        if (has_filled or has_cached) and self.max_runs >= 2 * self.runs and not self._has_warmed_up:
            self.tell(f"starting again, now that run 1 has filled {'the paths to keep' if has_filled else 'a cache'}")
            self.max_runs, self._has_warmed_up = self.max_runs - self.runs, True
            raise StartAgain

    def wait_for_the_next_second(self) -> None:
        """Delay the next run, or `int(time.time())` would give a quick program the same number twice."""
        self._not_before = int(time.time()) + 1.001

    def folder_of(self, number: int) -> str:
        return os.path.join(self.folder, f"run-{number}")

    def run(self, plan: Plan) -> Trial:
        """Run the program once, as the plan says, and put the user's files back."""
        if not self.has_runs_left:
            raise OutOfRuns
        if self.is_stopped:
            raise Halted
        if patch := self._patch:
            stop = plan.stop._replace(limit=plan.stop.limit or patch.stop.limit, is_shown=False)
            plan = plan._replace(purpose=f"{patch.purpose}, {plan.purpose}", hold=plan.hold | patch.hold, stop=stop)
        self.runs += 1
        self.tell(
            f"run {self.runs}{f' of at most {self.max_runs}' if plan.hold.is_an_experiment else ''}: {plan.purpose}"
        )
        trial = self._trace(plan)
        self.run_folders.append(trial.trace.path)
        return trial

    def _context_for(self, hold: Hold, folder: str, notes: str) -> Context:
        return replace(
            configure(Level.SOURCES if hold.is_an_experiment else Level.DRAWS),
            runs=[folder],
            results=True,
            strict=False,  # or it would stop at the first cause, and hide the others
            keeper=[self.keeper.address, self.keeper.storage] if self.keeper else None,
            scratch=os.path.join(folder, "scratch") if self._has_run else None,
            notes=notes,
            **{"sketches": False, **hold.tracer},
        )

    def _trace(self, plan: Plan) -> Trial:
        time.sleep(min(max(self._not_before - time.time(), 0), LONGEST_WAIT_S))
        folder, hold = folders.claim_run(self.folder_of(self.runs)), plan.hold
        with file_for_notes() as notes:
            context = self._context_for(hold, folder, notes)
            if pins := plan.pins():
                pins.sources = pins.sources.but(calls_function=not self.starts_processes)
                context.pins = pinning.write(pins, os.path.join(folder, "pins"))
            variables = {ATTEMPT_VARIABLE: str(self.runs), **holds.trackers(context.scratch).variables}
            if self.starts_processes:
                variables.update(hold.variables)
            self._has_run = True
            try:
                ending = self._execute_and_undo(context, variables, plan)
            finally:
                # Those pins are as large as another run's readings, and hold half the key for made-up entropy.
                for passing in filter(None, (context.scratch, context.pins if hold.sources else None)):
                    shutil.rmtree(passing, ignore_errors=True)
        if self.starts_processes and not os.path.isdir(folder):
            raise RngtraceError(f"the program has deleted {folder}; keep the runs outside its reach with -o DIR")
        trace = read_run(folder, ending if isinstance(ending, Ending) else None)
        if not hold.is_an_experiment:
            self._not_before = int(max((stream.time for stream in trace.streams), default=0)) + 1.001
        return Trial(plan, trace, None if isinstance(ending, Ending) else ending)

    def _execute_and_undo(self, context: Context, variables: dict[str, str], plan: Plan) -> Ending | str:
        if not (keeper := self.keeper):
            return self.execute(context, variables, plan)
        is_kept = self.runs <= _KEPT_RUNS or self._has_inherited_files
        keep_in = os.path.join(context.runs[0], "files")
        draws_on_screen = self.starts_processes and plan.stop.is_shown
        self._has_inherited_files = plan.leaves_files
        files = self._files = self._files or WrittenFiles(keeper.working_folder)
        keeper.begin(self.starts_processes)
        try:
            ending = self.execute(context, {**variables, GUARDED_VARIABLE: keeper.working_folder}, plan)
            if (
                isinstance(ending, Ending)
                and not plan.leaves_files
                and (context.sketches or (ending.lines is None and ending.files is None))
            ):
                ending = ending._replace(written=files.read(keeper.list_written()))
        except BaseException:
            with suppress(Halted, StartAgain):  # neither may take the place of Ctrl-C
                keeper.end(True, keep_in, is_kept, draws_on_screen)
            raise
        else:
            was_killed = isinstance(ending, Ending) and (ending.stopped or ending.status < 0)
            kept = keeper.end(not plan.leaves_files, keep_in, is_kept, draws_on_screen and was_killed)
            files.kept = kept if files.kept is None else files.kept
        finally:
            self.after_undo()
        return ending

    def after_undo(self) -> None:
        """Do what is due once the files have been put back."""

    def execute(self, context: Context, variables: dict[str, str], plan: Plan) -> Ending | str:
        """Run it once. Return how it ended, or for a function that raised, the exception's type."""
        raise NotImplementedError


def read_run(folder: str, ending: Ending | None, keep_draws: bool = True) -> Trace:
    """Read a run that may be unfinished, with the ending that only its runner knows in full."""
    try:
        return replace(read_trace(folder, keep_draws=keep_draws), ending=ending)
    except RngtraceError as error:  # what a full disk leaves, or a run that has hardly begun
        return Trace(folder, ending=ending, damage=[str(error)])
