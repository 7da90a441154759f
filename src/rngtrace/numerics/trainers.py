"""What a run has sketched of its training, as one process would have had it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from rngtrace.format.events import Sketched, SketchesEvent, WeightEvent
from rngtrace.format.frames import Stack
from rngtrace.format.sketches import Quantity, Sketch, coarsest
from rngtrace.model.jobs import jobs_of
from rngtrace.model.numerics import CalledModule
from rngtrace.model.trace import Process, Trace

_SAME_IN_EACH_RANK = 1e-5
OF_MODULES = (Quantity.INPUT, Quantity.OUTPUT)


class SeenArray(NamedTuple):
    facts: Sketched
    sketch: Sketch
    first_ranks: Sketch  # without the other ranks' rows
    is_replicated: bool = True  # they all have the same, as in an evaluation that each does for itself


@dataclass(eq=False)
class SeenStep:
    event: SketchesEvent  # the first rank's
    arrays: dict[Sketched, SeenArray] = field(default_factory=dict)  # by their facts, less the sketch

    def of(self, quantity: Quantity) -> dict[str, SeenArray]:
        return {each.facts.name: each for each in self.arrays.values() if each.facts.quantity is quantity}


class Trainer:
    """One process, or the ranks of a job taken together: their batches' rows and their weights' shards are added up."""

    def __init__(self, trace: Trace, processes: Sequence[Process]) -> None:
        self.processes, self.modules, self.weights = processes, dict[str, CalledModule](), dict[str, WeightEvent]()
        for process in processes:
            self.modules = {**self.modules, **process.numerics.modules, **self.modules}
            self.weights = {**self.weights, **process.numerics.weights, **self.weights}
        self.steps: dict[int, SeenStep] = {}
        for event in (event for process in processes for event in _of_training(trace, process)):
            step = self.steps.setdefault(event.step, SeenStep(event))
            for array in event.arrays:
                self._add(step, array)

    def _add(self, step: SeenStep, array: Sketched) -> None:
        key, sketch = array._replace(sketch="", stack=0, floor=0), Sketch.parse(array.sketch)
        if not (seen := step.arrays.get(key)):
            step.arrays[key] = SeenArray(array, sketch, sketch)
        elif array.quantity in OF_MODULES:
            is_replicated = seen.is_replicated and seen.first_ranks.error(sketch) < _SAME_IN_EACH_RANK
            step.arrays[key] = seen._replace(sketch=seen.sketch.plus(sketch), is_replicated=is_replicated)
        elif array.name in self.weights and self.weights[array.name].is_a_shard:
            facts = seen.facts._replace(floor=seen.facts.floor + array.floor)
            step.arrays[key] = seen._replace(facts=facts, sketch=seen.sketch.plus(sketch, is_a_shard=True))

    def stack(self, number: int | None) -> Stack:
        return () if number is None else self.processes[0].numerics.stacks.get(number, ())

    @cached_property
    def first_weights(self) -> dict[str, Sketch]:
        found = (step.of(Quantity.FIRST_WEIGHT) for step in self.steps.values())
        return {name: each.sketch for arrays in found for name, each in arrays.items()}

    @cached_property
    def type(self) -> str:
        """The coarsest that it computes in. A mask or a picture may be stored in a coarser one."""
        arrays = (each for step in self.steps.values() for each in step.arrays.values())
        computed = {each.sketch.type for each in arrays if each.facts.quantity is not Quantity.INPUT}
        return coarsest(computed.union(*(step.event.types for step in self.steps.values())))

    @property
    def has_kinks(self) -> bool:
        return any(step.event.has_kinks for step in self.steps.values())

    @property
    def steps_taken(self) -> int | None:
        """None if it was not seen to its end."""
        return next((number - 1 for number, step in self.steps.items() if step.event.is_last), None)


def _of_training(trace: Trace, process: Process) -> list[SketchesEvent]:
    return [event for event in trace.sketches_of(process) if event.result is None]


def _groups(trace: Trace) -> dict[str, list[Process]]:
    """Return each job's ranks, and each other process that trains, under a name that another run's would have too."""
    jobs = [[rank for rank in job.values() if _of_training(trace, rank)] for job in jobs_of(trace)]
    ranks = {rank for job in jobs for rank in job}
    others = [process for process in trace.processes if process not in ranks and _of_training(trace, process)]
    leading = [*filter(None, jobs), *([process] for process in others if process.is_top or len(others) == 1)]
    rest = {process.name: [process] for process in others if [process] not in leading}
    return {**{f"#{number}": group for number, group in enumerate(leading)}, **rest}


def _has_shards(processes: Sequence[Process]) -> bool:
    return any(weight.is_a_shard for process in processes for weight in process.numerics.weights.values())


def trainers_in_pairs(first: Trace, second: Trace) -> Iterator[tuple[Trainer, Trainer]]:
    """Two jobs of one size are paired rank by rank, and any others as wholes. A pool's workers get any work."""
    ours, theirs = _groups(first), _groups(second)
    for one, other in ((ours[name], theirs[name]) for name in ours if name in theirs and not ours[name][0].pooled):
        if len(one) == len(other) and not _has_shards([*one, *other]):
            yield from ((Trainer(first, [a]), Trainer(second, [b])) for a, b in zip(one, other, strict=True))
        else:
            yield Trainer(first, one), Trainer(second, other)


def unpaired_trainers(first: Trace, second: Trace) -> list[str]:
    """Return the processes that run a model and are in no pair."""
    ours, theirs = _groups(first), _groups(second)
    both = {**ours, **theirs}
    return [both[name][0].name for name in both if name not in ours or name not in theirs or both[name][0].pooled]
