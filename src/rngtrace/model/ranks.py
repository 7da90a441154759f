"""What a rank has recorded of its training: its groups, its optimizers' steps and its batches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rngtrace.format.codec import unpack
from rngtrace.format.events import BatchEvent, Exchange, FeedEvent, Parameter, RankEvent, StepEvent
from rngtrace.format.frames import Stack


class RecordedStep(NamedTuple):
    """A digest for each parameter, or 0. The sequences are empty if the run did not record them."""

    at: int
    before: Sequence[int]
    gradients: Sequence[int]
    after: Sequence[int]
    lacking: Sequence[int]
    rates: int


@dataclass(eq=False)
class Optimizer:
    name: str
    stack: Stack
    time: float
    parameters: Sequence[Parameter]
    steps: dict[int, RecordedStep] = field(default_factory=dict)  # by number

    def add(self, step: StepEvent) -> None:
        before, gradients, after = (
            unpack(packed, "I", len(self.parameters)) if packed and self.parameters else ()
            for packed in (step.before, step.gradients, step.after)
        )
        self.steps[step.number] = RecordedStep(step.at, before, gradients, after, step.lacking or (), step.rates)


class Batch(NamedTuple):
    steps: int
    size: int
    rows: Sequence[int]
    indices: Sequence[int]


@dataclass(eq=False)
class Feed:
    """One pass over a loader, or all the calls of a model from one place."""

    facts: FeedEvent
    stack: Stack
    batches: list[Batch] = field(default_factory=list)

    def add(self, batch: BatchEvent) -> None:
        rows = unpack(batch.rows, "I", batch.count) if batch.rows else ()
        indices = unpack(batch.indices, "Q", batch.count) if batch.indices else ()
        self.batches.append(Batch(batch.steps, batch.size, tuple(rows), tuple(indices)))


@dataclass(eq=False)
class Training:
    joined: RankEvent | None = None
    groups: set[tuple[Exchange, frozenset[int]]] = field(default_factory=set)
    optimizers: dict[int, Optimizer] = field(default_factory=dict)
    feeds: dict[int, Feed] = field(default_factory=dict)
    first_step_at: int | None = None
    later_draws: Counter[int] = field(default_factory=Counter)  # for each slot, those after the first step

    @property
    def steps(self) -> int:
        """Of the optimizer that has taken the most."""
        return max((number for optimizer in self.optimizers.values() for number in optimizer.steps), default=0)

    @property
    def last_step_at(self) -> int:
        return max((step.at for each in self.optimizers.values() for step in each.steps.values()), default=0)
