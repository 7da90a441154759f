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
from rngtrace.running.holds import Variables
from rngtrace.search.candidates import Lead
from rngtrace.search.experiments import Bench
from rngtrace.search.other_values import Values, first_other_value
from rngtrace.search.pid_values import pid_effects
from rngtrace.search.symptoms import Horizon, Symptom


class Sighting(NamedTuple):
    """How two runs whose values were watched differ."""

    value: OtherValue | None
    symptom: Symptom
    pid: SourceSite | None  # in place of a value, if all that differs follows from the pid that was read here


def _read(folder: str, trace: Trace) -> Values:
    names = {Path(process.path).stem: process.name for process in trace.processes}
    values = {}
    for path in Path(folder).iterdir():
        lines = map(orjson.loads, path.read_bytes().split(b"\n")[:-1])
        values[names.get(path.name, path.name)] = [
            LineValue(time, thread, Location(*place), *rest) for time, thread, place, *rest in lines
        ]
    return values


def look_at_values(
    bench: Bench, horizon: Horizon | None, leads: Collection[Lead] = (), soil_memory: bool = False
) -> Sighting | None:
    """Return the first value that differs, or None if the two runs agree or watching them breaks the program.

    With `soil_memory`, glibc fills new memory with other bytes in each.
    """
    doing = "with its values watched and its new memory filled" if soil_memory else "with its values watched"
    runs: list[Trace] = []
    values: list[Values] = []
    for filling in ("85", "77"):
        with tempfile.TemporaryDirectory(prefix="rngtrace-") as folder:
            until = bench.against(runs[0], horizon) if runs else horizon
            also = [Variables({"MALLOC_PERTURB_": filling})] if soil_memory else []
            runs.append(bench.run("looking at the values after each line", leads, until, also, values=folder))
            if bench.broke(doing, "the first value that differs was not found"):
                return None
            values.append(_read(folder, runs[-1]))
    if not (symptom := bench.compare(runs[0], runs[1])):
        return None
    pooled = {process.name for run in runs for process in run.processes if process.pooled}
    effects = pid_effects(runs, values)
    value = first_other_value(values[0], effects.rest, pooled)
    # What is printed and which way a branch goes differ for any cause, so they tell less than the pid does.
    if effects.site and (value is None or value.name in (PRINTED, "")):
        return Sighting(None, symptom, effects.site)
    return Sighting(value, symptom, None)
