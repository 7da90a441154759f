"""Make the control run, which shows what rounding can do to a program. `numerics/judging.py` explains it."""

from __future__ import annotations

from dataclasses import replace

from rngtrace.format.sketches import coarsest
from rngtrace.model.trace import Trace
from rngtrace.numerics.judging import jitter_for
from rngtrace.running.holds import Hold
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import run_aside, runnable
from rngtrace.steps._step import ControlRun, Progress


def with_a_control(runner: Runner, progress: Progress) -> Progress:
    """Return the progress as it is if it has one, or if neither program can be run."""
    if progress.control or not runnable(progress):
        return progress
    run, jitter = runnable(progress)[0], jitter_for(coarsest(each.comparer.type for each in progress.judgements))
    with runner.until_stopped():
        purpose = "with its weights moved a little, to see what rounding can do"
        trace: Trace = run_aside(runner, progress, run, purpose, Hold(tracer={"jitter": jitter})).trace
        return replace(progress, control=ControlRun(trace, run, jitter))
    return progress
