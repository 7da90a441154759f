"""When nothing that can be pinned explains a difference: run twice more, and look at the values after each line."""

from __future__ import annotations

import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import orjson

from rngtrace.format.frames import Location
from rngtrace.format.values import PRINTED, LineValue
from rngtrace.model.sources import OtherValue
from rngtrace.model.trace import SourceSite, Trace
from rngtrace.running.holds import Hold
from rngtrace.running.plan import Condition
from rngtrace.running.runner import Runner
from rngtrace.search.candidates import Candidate
from rngtrace.search.experiments import Setup
from rngtrace.search.other_values import Values, first_other_value
from rngtrace.search.pid_values import pid_effects
from rngtrace.search.symptoms import Symptom


class Watched(NamedTuple):
    """How two runs differ whose values were watched. It is empty if they agree."""

    symptom: Symptom | None = None
    value: OtherValue | None = None
    pid: SourceSite | None = None  # in place of a value, if all that differs follows from the pid that was read here
    breakage: str | None = None  # for the report, if watching broke the program


def read_values(folder: str, trace: Trace) -> Values:
    names = {Path(process.path).stem: process.name for process in trace.processes}
    values = {}
    for path in Path(folder).iterdir():
        lines = map(orjson.loads, path.read_bytes().split(b"\n")[:-1])
        values[names.get(path.name, path.name)] = [
            LineValue(time, thread, Location(*place), *rest) for time, thread, place, *rest in lines
        ]
    return values


def watch_values(
    runner: Runner, setup: Setup, far_enough: Condition | None, free: Collection[Candidate], fills_memory: bool
) -> Watched:
    """Find the first value that differs. With `fills_memory`, glibc fills new memory with other bytes in each run."""
    doing = "with its values watched and its new memory filled" if fills_memory else "with its values watched"
    runs: list[Trace] = []
    values: list[Values] = []
    for filling in ("85", "77"):
        with tempfile.TemporaryDirectory(prefix="rngtrace-") as folder:
            once = setup.has_answered(runs[0], far_enough) if runs else far_enough
            plan = setup.plan("looking at the values after each line", free, once, values=folder)
            if fills_memory:
                plan = plan._replace(hold=plan.hold | Hold(variables={"MALLOC_PERTURB_": filling}))
            trial = runner.run(plan)
            if breakage := setup.breakage(trial, doing, "the first value that differs was not found"):
                return Watched(breakage=breakage)
            runs.append(setup.by_its_clocks(trial))
            values.append(read_values(folder, runs[-1]))
    if not (symptom := setup.symptom(runs[0], runs[1])):
        return Watched()
    pooled = {process.name for run in runs for process in run.processes if process.pooled}
    effects = pid_effects(runs, values)
    value = first_other_value(values[0], effects.rest, pooled)
    # What is printed and which way a branch goes differ for any cause, so they tell less than the pid does.
    if effects.site and (value is None or value.name in (PRINTED, "")):
        return Watched(symptom, pid=effects.site)
    return Watched(symptom, value)
