"""`data-overlap`: data-parallel ranks train on the same rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from rngtrace.libraries.known import DIVIDE_DATA, EXAMPLES
from rngtrace.model import blame
from rngtrace.model.trace import Trace
from rngtrace.report.findings import Severity
from rngtrace.rules._ranks import PartedRanks
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.training.data import DataFault, Flaw
from rngtrace.training.pairs import named
from rngtrace.training.ranks import rank_faults

_TAKE_A_SHARE = "have each rank take its own share of the rows, as in rows[rank::world_size]"


class DataOverlap(PartedRanks):
    code = "data-overlap"

    def __init__(self, alike: Sequence[DataFault]) -> None:
        self._alike, self.fault = alike, alike[0]
        pair, are_the_same = self.fault.pair, self.fault.flaw is Flaw.SAME_BATCHES
        super().__init__(
            severity=Severity.WARNING,
            place=blame.nearest_user(self.fault.feed.stack),
            processes=[process for each in alike for process in each.pair.processes],
            suspects=() if are_the_same else rank_faults(pair.trace).draws.that_may_part(pair, by_their_order=True),
        )

    def is_in(self, trace: Trace) -> bool:
        """With one shuffle for all, ranks that never divide the data get the same batches, which is no better."""
        return bool(rank_faults(trace).data)

    def _message(self) -> str:
        fault, ranks = self.fault, named(each.pair for each in self._alike)
        shared = f"{fault.shared:,} of the first {fault.rows:,} rows of rank {fault.pair.ranks[0]}"
        shared += f" go to rank {fault.pair.ranks[1]} too"
        if fault.flaw is Flaw.SAME_BATCHES:
            return f"{ranks} train on the same batches"
        if fault.flaw is Flaw.OTHER_SPLIT:
            return f"{ranks} split the data differently, so one trains on rows that another holds out"
        return f"the shares of {ranks} overlap: {shared}"

    def wording(self) -> Wording:
        facts, label = self.fault.feed.facts, "the batches come from here"
        help = _TAKE_A_SHARE if facts.loader is None else DIVIDE_DATA
        if facts.loader is None:
            label = f"{facts.name} gets them here"
        if self.culprit:
            label, help = f"{self.culprit.slot.method} gives each rank other numbers here", self._one_seed_for_all
        elif self.fault.flaw is Flaw.OTHER_SPLIT:
            help = "split the data in the same way on every rank, and only then share it out"
        if facts.divides and self.fault.flaw is not Flaw.OTHER_SPLIT and (not self.culprit or self._is_the_sampler):
            help = f"give the {facts.name} the same dataset and the same seed on every rank, and each its own rank="
        return Wording(self._message(), help, label, list(self._draws(blame.nearest_user(self.fault.feed.stack).frame)))

    @property
    def _is_the_sampler(self) -> bool:
        return bool(
            self.culprit and self.culprit.place.file_line == blame.nearest_user(self.fault.feed.stack).file_line
        )


def find(trace: Trace) -> list[Cause]:
    groups: dict[Flaw, list[DataFault]] = defaultdict(list)
    for fault in rank_faults(trace).data:
        groups[fault.flaw].append(fault)
    return [DataOverlap(alike) for alike in groups.values()]


RULE = Rule(
    code=DataOverlap.code,
    rank=56,
    in_one_run=find,
    explanation=Explanation(
        "Data-parallel ranks train on the same rows, or split the data in different ways.",
        "More ranks then add cost and no data, and rows that one rank holds out are trained on by another. A sampler's "
        "padding is no fault, and nor is one batch for ranks that each have a part of the model.",
        *EXAMPLES[DataOverlap.code],
    ),
)
