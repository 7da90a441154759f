"""What a process has recorded of its arithmetic: its modules, its weights, their sketches, and ops that don't repeat."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from rngtrace.format.events import KernelEvent, ModuleEvent, SketchesEvent, WeightEvent
from rngtrace.format.frames import Stack


class CalledModule(NamedTuple):
    facts: ModuleEvent
    stack: Stack  # of its first call


class UnsteadyOp(NamedTuple):
    facts: KernelEvent
    stack: Stack


@dataclass(eq=False)
class Numerics:
    modules: dict[str, CalledModule] = field(default_factory=dict)  # in the order of their first calls
    weights: dict[str, WeightEvent] = field(default_factory=dict)
    sketches: list[SketchesEvent] = field(default_factory=list)  # those that the trace itself holds
    kernels: list[UnsteadyOp] = field(default_factory=list)
    stacks: dict[int, Stack] = field(default_factory=dict)  # by the ids that sketches give them
