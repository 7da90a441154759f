"""Make the control run, which shows what rounding can do to a program. `numerics/judging.py` explains it."""

from __future__ import annotations

from dataclasses import replace

from rngtrace.format.sketches import ROUNDING, coarsest
from rngtrace.numerics.judging import jitter_for
from rngtrace.running.holds import Hold
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import run_aside, runnable
from rngtrace.steps._step import ControlRun, Progress


def with_a_control(runner: Runner, progress: Progress) -> Progress:
    """Add one, unless neither program can be run. A second moves each weight the other way."""
    if not runnable(progress):
        return progress
    # The side with the shorter type, since it has roundings that the other lacks.
    run = max(runnable(progress), key=lambda run: ROUNDING[progress.judgements[0].comparer.trainers[run].type])
    jitter = jitter_for(coarsest(each.comparer.type for each in progress.judgements))
    with runner.until_stopped():
        how, sign = ("the other way", -1) if progress.controls else ("a little", 1)
        purpose = f"with its weights moved {how}, to see what rounding can do"
        trace = run_aside(runner, progress, run, purpose, Hold(tracer={"jitter": sign * jitter})).trace
        return replace(progress, controls=[*progress.controls, ControlRun(trace, run, jitter)])
    return progress
