"""Something that a check can run again and again."""

from __future__ import annotations

import os
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from rngtrace import folders
from rngtrace.errors import Interrupted, RngtraceError
from rngtrace.experiment import pinning
from rngtrace.experiment.sources import Variant
from rngtrace.model.reader import read_trace
from rngtrace.model.trace import Ending, Trace
from rngtrace.record.context import Context, configure

ATTEMPT_VARIABLE = "RNGTRACE_ATTEMPT"
MAX_RUNS = 40


class Runner:
    starts_processes = False  # so that a run can be given variables, and be stopped

    def __init__(self, folder: str, tell: Callable[[str], None] = lambda _: None, max_runs: int = MAX_RUNS) -> None:
        self.folder, self.tell, self.max_runs = folder, tell, max_runs
        self.runs = 0
        self.interruption: Interrupted | None = None
        self._not_before = 0.0

    @property
    def has_runs_left(self) -> bool:
        return self.runs < self.max_runs and not self.interruption

    @contextmanager
    def until_interrupted(self) -> Iterator[None]:
        """Ctrl-C ends the block, so that what is known can still be reported. In a program's own process it is passed on."""
        try:
            yield
        except (Interrupted, KeyboardInterrupt) as error:
            if not self.starts_processes:
                raise
            self.interruption = error if isinstance(error, Interrupted) else Interrupted(signal.SIGINT)

    def wait_for_the_next_second(self) -> None:
        """Or `int(time.time())` would give a quick program the same number twice."""
        self._not_before = int(time.time()) + 1.001

    def run(self, variant: Variant) -> Trace:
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
            **holds.tracer,
        )
        if pins := variant.pins(holds):
            context.pins = pinning.write(pins, os.path.join(folder, "pins"))
        ending = self.execute(context, {ATTEMPT_VARIABLE: str(self.runs), **holds.variables}, variant)
        if self.starts_processes and not os.path.isdir(folder):
            raise RngtraceError(f"the program has deleted {folder}; keep the runs outside its reach with -o DIR")
        trace = read_run(folder, ending)
        if not holds.sources:
            self._not_before = int(max((stream.time for stream in trace.streams), default=0)) + 1.001
        elif context.pins:  # they are as large as the reference's readings
            shutil.rmtree(context.pins, ignore_errors=True)
        return trace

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
