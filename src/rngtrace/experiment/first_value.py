"""When nothing that can be pinned explains a difference: run twice more, and look at the values after each line."""

from __future__ import annotations

import tempfile
from collections.abc import Collection
from pathlib import Path

import orjson

from rngtrace.comparison.values import Values, first_other_value
from rngtrace.experiment.bench import Bench
from rngtrace.experiment.leads import Lead
from rngtrace.experiment.sources import Variables
from rngtrace.experiment.symptoms import Horizon, Symptom
from rngtrace.format.frames import Location
from rngtrace.format.values import LineValue
from rngtrace.model.inlets import OtherValue
from rngtrace.model.trace import Trace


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
) -> tuple[OtherValue | None, Symptom] | None:
    """None if the two runs agree. With `soil_memory`, glibc fills new memory with other bytes in each."""
    runs: list[Trace] = []
    values: list[Values] = []
    for filling in ("85", "77"):
        with tempfile.TemporaryDirectory(prefix="rngtrace-") as folder:
            until = bench.against(runs[0], horizon) if runs else horizon
            also = [Variables({"MALLOC_PERTURB_": filling})] * soil_memory
            runs.append(bench.run("looking at the values after each line", leads, until, also, values=folder))
            values.append(_read(folder, runs[-1]))
    symptom = bench.compare(runs[0], runs[1]) if runs[0].processes else None
    pooled = {process.name for run in runs for process in run.processes if process.pooled}
    return (first_other_value(values[0], values[1], pooled), symptom) if symptom else None
