"""Something that a check can run again and again."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import replace

from rngtrace import folders
from rngtrace.errors import RngtraceError
from rngtrace.experiment import pinning
from rngtrace.experiment.sources import Variant
from rngtrace.model.reader import read_trace
from rngtrace.model.trace import Ending, Trace
from rngtrace.record.context import Context, configure

ATTEMPT_VARIABLE = "RNGTRACE_ATTEMPT"
MAX_RUNS = 40


class Runner:
    def __init__(self, folder: str, tell: Callable[[str], None] = lambda _: None, max_runs: int = MAX_RUNS) -> None:
        self.folder, self.tell, self.max_runs = folder, tell, max_runs
        self.runs = 0
        self._last_seeding = 0.0

    @property
    def has_runs_left(self) -> bool:
        return self.runs < self.max_runs

    def run(self, variant: Variant) -> Trace:
        self.runs += 1
        self.tell(f"run {self.runs}: {variant.purpose}")
        # Or `int(time.time())` would give a quick program the same seed twice.
        if int(time.time()) == int(self._last_seeding):
            time.sleep(1.001 - time.time() % 1)
        folder = folders.claim_run(os.path.join(self.folder, f"run-{self.runs}"))
        # A strict run would stop at the first cause, and hide the others.
        context = replace(configure("draws"), runs=[folder], results=True, strict=False)
        if pins := variant.pins:
            context.pins = pinning.write(pins, os.path.join(folder, "pins.json"))
        ending = self.execute(context, {ATTEMPT_VARIABLE: str(self.runs), **variant.variables})
        try:
            trace = read_trace(folder)
        except RngtraceError as error:  # what a full disk leaves
            trace = Trace(folder, damage=[str(error)])
        trace.ending = ending
        self._last_seeding = max((stream.time for stream in trace.streams), default=0.0)
        return trace

    def execute(self, context: Context, variables: dict[str, str]) -> Ending | None:
        """Run it once. A function that raised has no ending."""
        raise NotImplementedError
