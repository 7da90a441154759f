"""Something that a check can run again and again."""

from __future__ import annotations

import os
import re
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from rngtrace import folders
from rngtrace.errors import Interrupted, RngtraceError
from rngtrace.inside.record.context import Context, configure
from rngtrace.libraries.known import TRACKERS
from rngtrace.model.reader import read_trace
from rngtrace.model.trace import Ending, Trace
from rngtrace.running import pinning
from rngtrace.running.holds import Variant
from rngtrace.running.keeping import GUARDED_VARIABLE, Halted, Keeper, StartAgain

ATTEMPT_VARIABLE = "RNGTRACE_ATTEMPT"
MAX_RUNS = 40
_KEPT_RUNS = 2  # whose files the user gets


def _tracker_variables(scratch: str | None) -> dict[str, str]:
    """The switches of experiment trackers. `scratch` is the folder for what they record; the first run has none."""
    variables: dict[str, str] = {}
    for tracker in TRACKERS:
        variables.update(tracker.in_every_run)
        if scratch and (
            tracker.only_if is None or re.match(tracker.only_if[1], os.environ.get(tracker.only_if[0], ""))
        ):
            variables.update({name: value.format(scratch=scratch) for name, value in tracker.off.items()})
    return variables


class Runner:
    starts_processes = False  # so that a run can be given variables, and be stopped

    def __init__(self, folder: str, tell: Callable[[str], None] = lambda _: None, max_runs: int = MAX_RUNS) -> None:
        self.folder, self.tell, self.max_runs = folder, tell, max_runs
        self.runs = 0
        self.interruption: Interrupted | None = None
        self.errors: list[str] = []  # what a function raised
        self.keeper: Keeper | None = None  # without one, the runs' changes to files stand
        self.raised: str | None = None  # the type of the exception that ended the latest run of a function
        self._not_before = 0.0
        self._has_run = self._has_inherited_files = self._has_warmed_up = False

    @contextmanager
    def guarded_by(self, keeper: Keeper | None) -> Iterator[None]:
        """All runs are made inside this."""
        self.keeper = keeper
        yield

    def start_again(self) -> None:
        """Forget the runs so far."""
        for number in range(1, self.runs + 1):
            shutil.rmtree(os.path.join(self.folder, f"run-{number}"), ignore_errors=True)
        self.runs, self.errors = 0, []
        if self.keeper:
            self.keeper.forget_runs()

    def start_again_if_warmed_up(self) -> None:
        """For runs that differ. If only the first made files at a kept path, as by a download, the others found those."""
        filled = self.keeper.filled if self.keeper else []
        if filled[:1] == [True] and not any(filled[1:]) and self.max_runs >= 2 * self.runs and not self._has_warmed_up:
            self.tell("starting again, now that run 1 has filled the paths to keep")
            self.max_runs, self._has_warmed_up = self.max_runs - self.runs, True
            raise StartAgain

    @property
    def has_runs_left(self) -> bool:
        return self.runs < self.max_runs and not self.interruption

    @contextmanager
    def until_interrupted(self) -> Iterator[None]:
        """End the block at Ctrl-C, or when no further run may start, so that what is known can still be reported.

        In a program's own process, Ctrl-C is passed on.
        """
        try:
            yield
        except Halted:  # the keeper has the reason
            pass
        except (Interrupted, KeyboardInterrupt) as error:
            if not self.starts_processes:
                raise
            self.interruption = error if isinstance(error, Interrupted) else Interrupted(signal.SIGINT)

    def wait_for_the_next_second(self) -> None:
        """Or `int(time.time())` would give a quick program the same number twice."""
        self._not_before = int(time.time()) + 1.001

    def run(self, variant: Variant) -> Trace:
        if self.keeper and self.keeper.reasons:
            raise Halted
        self.runs += 1
        holds = variant.holds()
        self.tell(f"run {self.runs}{f' of at most {self.max_runs}' if holds.sources else ''}: {variant.purpose}")
        time.sleep(min(max(self._not_before - time.time(), 0), 1.001))
        folder = folders.claim_run(os.path.join(self.folder, f"run-{self.runs}"))
        # A strict run would stop at the first cause, and hide the others.
        context = replace(
            configure("sources" if holds.sources else "draws"),
            runs=[folder],
            results=True,
            strict=False,
            keeper=[self.keeper.address, self.keeper.storage] if self.keeper else None,
            scratch=os.path.join(folder, "scratch") if self._has_run else None,
            **holds.tracer,
        )
        if pins := variant.pins(holds):
            context.pins = pinning.write(pins, os.path.join(folder, "pins"))
        variables = {ATTEMPT_VARIABLE: str(self.runs), **_tracker_variables(context.scratch)}
        if self.starts_processes:
            variables.update(holds.variables)
        self._has_run = True
        try:
            ending = self._execute_and_undo(context, variables, variant)
        finally:
            if context.scratch:
                shutil.rmtree(context.scratch, ignore_errors=True)
        if self.starts_processes and not os.path.isdir(folder):
            raise RngtraceError(f"the program has deleted {folder}; keep the runs outside its reach with -o DIR")
        trace = read_run(folder, ending)
        if not holds.sources:
            self._not_before = int(max((stream.time for stream in trace.streams), default=0)) + 1.001
        elif context.pins:  # they are as large as the reference's readings
            shutil.rmtree(context.pins, ignore_errors=True)
        return trace

    def _execute_and_undo(self, context: Context, variables: dict[str, str], variant: Variant) -> Ending | None:
        if not (keeper := self.keeper):
            return self.execute(context, variables, variant)
        is_kept = self.runs <= _KEPT_RUNS or self._has_inherited_files
        keep_in = os.path.join(context.runs[0], "files")
        draws_on_screen = self.starts_processes and not (variant.lookout and variant.lookout.limit)
        self._has_inherited_files = variant.leaves_files
        keeper.begin(self.starts_processes)
        try:
            ending = self.execute(context, {**variables, GUARDED_VARIABLE: keeper.working_folder}, variant)
        except BaseException:
            with suppress(Halted, StartAgain):  # neither may take the place of Ctrl-C
                keeper.end(True, keep_in, is_kept, draws_on_screen)
            raise
        else:
            was_killed = ending is not None and (ending.stopped or ending.status < 0)
            keeper.end(not variant.leaves_files, keep_in, is_kept, draws_on_screen and was_killed)
        finally:
            self.after_undo()
        return ending

    def after_undo(self) -> None:
        """Called when the files have been put back."""

    def execute(self, context: Context, variables: dict[str, str], variant: Variant) -> Ending | None:
        """Run it once. A function that raised has no ending."""
        raise NotImplementedError


def read_run(folder: str, ending: Ending | None) -> Trace:
    try:
        trace = read_trace(folder)
    except RngtraceError as error:  # what a full disk leaves, or a run that has hardly begun
        trace = Trace(folder, damage=[str(error)])
    trace.ending = ending
    return trace
