"""How two ranks of one job stand to each other. All that is said of ranks is found in such pairs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from rngtrace.format.events import Exchange, Parameter
from rngtrace.libraries.multiprocessing.profile import LAUNCH
from rngtrace.model.jobs import Job, jobs_of
from rngtrace.model.ranks import Optimizer
from rngtrace.model.trace import Process, Trace
from rngtrace.words import listing

_MODEL_PARALLEL = frozenset((Exchange.ACTIVATIONS, Exchange.PARTS, Exchange.SHARDS))


class Sight(NamedTuple):
    """One parameter's digests on two ranks, just before or just after a step."""

    step: int
    is_before: bool
    digests: tuple[int, int]

    @property
    def agrees(self) -> bool:
        return self.digests[0] == self.digests[1]


@dataclass(eq=False)
class Counterparts:
    """The parameter of one name and shape on each of two ranks."""

    parameter: Parameter
    optimizers: tuple[Optimizer, Optimizer]
    positions: tuple[int, int]

    def _digests(self, step: int, of: str) -> tuple[int, int] | None:
        ours, theirs = (getattr(optimizer.steps[step], of) for optimizer in self.optimizers)
        digests = (ours[self.positions[0]], theirs[self.positions[1]]) if ours and theirs else (0, 0)
        return digests if all(digests) else None

    @cached_property
    def _steps(self) -> list[int]:
        return sorted(self.optimizers[0].steps.keys() & self.optimizers[1].steps.keys())

    @cached_property
    def sights(self) -> list[Sight]:
        moments = ((step, of) for step in self._steps for of in ("before", "after"))
        return [Sight(step, of == "before", found) for step, of in moments if (found := self._digests(step, of))]

    def had_other_gradients_in(self, step: int) -> bool:
        return len(set(self._digests(step, "gradients") or ())) > 1

    @cached_property
    def has_equal_gradients(self) -> bool:
        """A gradient that never changes, such as zero, is equal without any exchange."""
        both = [found for step in self._steps if (found := self._digests(step, "gradients"))]
        return all(ours == theirs for ours, theirs in both) and len(set(both)) > 1


def _by_identity(optimizer: Optimizer) -> dict[tuple[str | int, str], int]:
    return {(each.name or position, each.shape): position for position, each in enumerate(optimizer.parameters)}


@dataclass(eq=False)
class RankPair:
    trace: Trace
    ranks: tuple[int, int]
    processes: tuple[Process, Process]

    @cached_property
    def exchanges(self) -> set[Exchange]:
        groups = (group for process in self.processes for group in process.training.groups)
        return {exchange for exchange, ranks in groups if ranks.issuperset(self.ranks)}

    @cached_property
    def counterparts(self) -> list[Counterparts]:
        """An optimizer is declared again if its parameters change, so the same name may come several times."""
        theirs: dict[str, list[Optimizer]] = defaultdict(list)
        for optimizer in self.processes[1].training.optimizers.values():
            theirs[optimizer.name].append(optimizer)
        found = []
        for one in self.processes[0].training.optimizers.values():
            if theirs[one.name]:
                other = theirs[one.name].pop(0)
                positions = _by_identity(other)
                found += [
                    Counterparts(one.parameters[position], (one, other), (position, positions[identity]))
                    for identity, position in _by_identity(one).items()
                    if identity in positions
                ]
        return found

    @property
    def both_train(self) -> bool:
        return all(process.training.optimizers for process in self.processes)

    @property
    def may_exchange(self) -> bool:
        """False if the program has started both itself, and they have joined no group."""
        return any(p.training.joined or not (p.launch and p.launch.how == LAUNCH) for p in self.processes)

    @property
    def is_model_parallel(self) -> bool:
        """Whether each has a part of one model, so that they may need the same batch and the same masks."""
        is_declared_otherwise = Exchange.GRADIENTS in self.exchanges and Exchange.PARTS not in self.exchanges
        return bool(self.exchanges & _MODEL_PARALLEL) and not is_declared_otherwise

    @cached_property
    def inputs_differ(self) -> bool:
        feeds = (process.training.feeds.values() for process in self.processes)
        ours, theirs = ([batch.rows for feed in each for batch in feed.batches[:1]] for each in feeds)
        return ours != theirs

    @cached_property
    def averages_by_hand(self) -> bool:
        """Whether gradients come out equal because they are exchanged. From other inputs they can't by themselves."""
        are_equal = any(each.has_equal_gradients for each in self.counterparts)
        return are_equal and bool(self.inputs_differ or self.exchanges) and not self.trace.is_asynchronous

    @cached_property
    def is_data_parallel(self) -> bool:
        return not self.is_model_parallel and (Exchange.GRADIENTS in self.exchanges or self.averages_by_hand)


def _pairs_in(job: Job) -> list[tuple[int, int]]:
    """Pair each rank with its neighbour, and with the first of each of its groups. All pairs would be too many."""
    groups = {ranks for process in job.values() for _, ranks in process.training.groups}
    members = [sorted(job.keys() & group) for group in (*groups, job)]
    return sorted({*pairwise(job), *((ranks[0], rank) for ranks in members for rank in ranks[1:])})


def pairs_of(trace: Trace) -> Iterator[RankPair]:
    for job in jobs_of(trace):
        for one, other in _pairs_in(job):
            yield RankPair(trace, (one, other), (job[one], job[other]))


def named(pairs: Iterable[RankPair]) -> str:
    """Return such as `rank 0 and rank 1`."""
    return listing(f"rank {rank}" for rank in sorted({rank for pair in pairs for rank in pair.ranks}))
