"""Run each of several programs that differ on purpose, with the same entropy and the same hash seed."""

from __future__ import annotations

from dataclasses import replace

from rngtrace.model.trace import Trace
from rngtrace.running import holds
from rngtrace.running.holds import Hold
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import run_alike, stored_runs
from rngtrace.steps._step import Progress, Step


def run_each(runner: Runner, progress: Progress) -> Progress:
    progress = replace(progress, hold=_shared_hold(progress))
    for program in progress.programs:
        if isinstance(program.action, Trace):
            progress = replace(progress, traces=[*progress.traces, program.action])
        else:
            progress = progress.with_trial(run_alike(runner, progress, program, program.name))
    return progress


def _shared_hold(progress: Progress) -> Hold:
    if not (stored := stored_runs(progress)):
        return holds.hash_seed() | progress.hold | holds.entropy_from_a_seed()
    # All runs must be recorded alike, so the command's own way of recording is left out.
    sketches = Hold(tracer={"sketches": bool(stored[0].header.sketches)})
    return (holds.recorded_hash_seed(stored[0]) or holds.hash_seed()) | holds.entropy_from_a_seed() | sketches


STEP = Step(run_each, is_required=True)
