"""What the steps of `check-seeds`, `compare` and `check-resume` share."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rngtrace.diagnosis.comparison import Comparison, causes_in_one_run, causes_in_two_runs, merge
from rngtrace.format.pins import SourcePins
from rngtrace.model.trace import Trace
from rngtrace.report.findings import Severity
from rngtrace.results.outcome import outcome_of
from rngtrace.rules._rule import Cause
from rngtrace.rules.result_differs import in_the_draws
from rngtrace.running import pinning
from rngtrace.running.holds import Hold
from rngtrace.running.plan import Condition, Plan, Trial, unless_it_hangs
from rngtrace.running.runner import Runner
from rngtrace.search.experiments import WATCHING_SLOWDOWN, WORTH_STOPPING_S
from rngtrace.search.first_value import read_values
from rngtrace.search.other_values import Values
from rngtrace.steps._noise import may_hold_noise, tell_noise
from rngtrace.steps._step import Program, Progress
from rngtrace.streams.known import Varies

NO_DRAWS = "a run at level `seeds` has no draws to compare; record it at level `draws`"


class Unsteadiness(NamedTuple):
    """How a program differs by itself. It has no causes and no doubts if the program repeats."""

    causes: Sequence[Cause] = ()  # in its draws
    doubts: Sequence[str] = ()
    again: Trace | None = None  # the run that did the same


def stored_runs(progress: Progress) -> list[Trace]:
    return [each.action for each in progress.programs if isinstance(each.action, Trace) and each.action.processes]


def _plan_for(progress: Progress, program: Program, purpose: str) -> Plan:
    # A stored run's entropy can only be pinned, and so can the state that a function finds its streams in.
    recording = next(iter((*stored_runs(progress), *progress.traces)), None)
    streams = pinning.from_outside(recording) if recording else []
    hold = progress.hold | Hold([stream for stream in streams if stream.inherited or not stream.from_seed])
    hold |= Hold(tracer={"is_a_leg": program.is_a_leg})
    return Plan(purpose, hold, recording, program=program.action, leaves_files=program.leaves_files)


def run_alike(runner: Runner, progress: Progress, program: Program, purpose: str) -> Trial:
    """Run a program with what all of them share."""
    return runner.run(_plan_for(progress, program, purpose))


def runnable(progress: Progress) -> list[int]:
    """Return the numbers of the programs that are no stored runs."""
    return [number for number, each in enumerate(progress.programs) if not isinstance(each.action, Trace)]


def run_aside(
    runner: Runner, progress: Progress, number: int, doing: str, hold: Hold, once: Condition | None = None
) -> Trial:
    """Run one of the programs again as an experiment, whose output is not shown."""
    program, trace = progress.programs[number], progress.traces[number]
    plan, slowdown = _plan_for(progress, program, f"{program.name} {doing}"), WATCHING_SLOWDOWN
    seconds = slowdown * trace.ending.seconds if trace.ending else 0
    stop = unless_it_hangs(trace, slowdown=slowdown)._replace(
        once=once, within=seconds - WORTH_STOPPING_S, is_shown=False
    )
    return runner.run(plan._replace(hold=plan.hold | hold, stop=stop))


class WatchedRun(NamedTuple):
    trace: Trace
    values: Values


def watch_variables(
    runner: Runner, progress: Progress, numbers: Sequence[int], once: Condition | None = None
) -> list[WatchedRun]:
    """Run these programs with the values after each line sketched. Return nothing unless all could be run."""
    watched = []
    with runner.until_stopped():
        for number in numbers:
            with tempfile.TemporaryDirectory(prefix="rngtrace-") as folder:
                hold = Hold(tracer={"sketches": True}, sources=SourcePins(values=folder))
                trace = run_aside(runner, progress, number, "with the values after each line watched", hold, once).trace
                if trace.processes and not trace.broke_off:
                    watched.append(WatchedRun(trace, read_values(folder, trace)))
    return watched if len(watched) == len(numbers) else []


def run_again(runner: Runner, progress: Progress, number: int) -> Unsteadiness:
    """Run one of the programs once more as it was, and return what differs."""
    program, trace = progress.programs[number], progress.traces[number]
    if program.is_a_leg or isinstance(program.action, Trace) or not trace.processes or trace.broke_off:
        return Unsteadiness()
    again = run_alike(runner, progress, program, f"{program.name} again, to see that it repeats")
    known = causes_in_one_run(trace)
    causes = in_the_draws(causes_in_two_runs(trace, again.trace, known).new)
    outcome = outcome_of(trace, again.trace, progress.noise)
    if outcome.differs and not causes and may_hold_noise(trace, outcome):
        outcome = tell_noise(runner, trace, again, progress.noise)
    if not (causes or outcome.differs):
        return Unsteadiness(again=again.trace)
    if not (causes or Comparison(known).faults):  # starting again would hide those
        runner.start_again_if_warmed_up(counts_caches=True)
    return Unsteadiness(causes, [f"{program.name} differs from run to run by itself; `rngtrace check` finds the line"])


def unseeded_in(*traces: Trace) -> list[Cause]:
    """Return the unseeded streams. They were held still, so the trace alone must show which were thrown away."""
    causes = merge(*([c for c in causes_in_one_run(trace) if c.varies is Varies.ENTROPY] for trace in traces))
    return [c.revised(severity=Severity.NOTE, on_request=True) if c.looks_thrown_away else c for c in causes]


def were_all_held(causes: Iterable[Cause]) -> bool:
    """Return whether the entropy of these causes was the same in every run."""
    faults = (cause for cause in causes if cause.severity is not Severity.NOTE)
    return all(stream.from_seed or stream.pinned for cause in faults for stream in cause.streams)
