"""`repeated-seed`: one generator is reset to the same state again and again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from rngtrace.model import blame
from rngtrace.model.ranks import Feed
from rngtrace.model.trace import Process, Trace
from rngtrace.report.findings import Severity
from rngtrace.rules import _details
from rngtrace.rules._repeats import RepeatCause, faulty_repeats
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.streams.repeats import find_repeats
from rngtrace.training.data import in_one_order
from rngtrace.words import times

_HELP = "seed it once, outside the loop; work that needs fixed numbers should have a generator of its own"


class RepeatedSeed(RepeatCause):
    code = "repeated-seed"

    def wording(self) -> Wording:
        first = self.twins.first
        if first.is_key:
            return self.about_a_key()
        message = f"{first.title} was reset to {self.seed} {times(len(self.twins.streams))}, so its draws repeat"
        help = first.owner_kind.repeated_help if first.owner_kind else None
        details = [_details.first_draw(first.first_draw)]
        return self.worded(message, help or _HELP, f"reset to {self.seed} here", details)


class SameOrderInEachEpoch(Cause):
    code = RepeatedSeed.code
    makes_runs_differ = False

    def __init__(self, passes: Sequence[Feed], processes: Sequence[Process]) -> None:
        self._passes = passes
        super().__init__(severity=Severity.WARNING, place=blame.nearest_user(passes[0].stack), processes=processes)

    def is_superseded(self, causes: Sequence[Cause]) -> bool:
        """A sampler of the user's own has a finding at the line that seeds it."""
        return any(
            frame.file_line == self.place.file_line for each in faulty_repeats(causes) for frame in each.place.stack
        )

    def wording(self) -> Wording:
        sampler = self._passes[0].facts.name
        message = f"every epoch has the same order on each rank: the {sampler} is never told the epoch"
        label = f"the first {len(self._passes)} passes over this loader gave the same batches"
        return Wording(message, "call the sampler's set_epoch(epoch) before each pass over the loader", label)


def _in_one_order(trace: Trace) -> list[Cause]:
    groups: dict[Hashable, list[tuple[list[Feed], Process]]] = defaultdict(list)
    for process in trace.processes:
        for passes in in_one_order(process):
            groups[blame.nearest_user(passes[0].stack).file_line].append((passes, process))
    return [SameOrderInEachEpoch(group[0][0], [process for _, process in group]) for group in groups.values()]


def find(trace: Trace) -> list[Cause]:
    repeats = enumerate(find_repeats(trace))
    reset = [RepeatedSeed(repeat, rank) for rank, repeat in repeats if repeat.resets_one_generator]
    return [*reset, *_in_one_order(trace)]


RULE = Rule(
    code=RepeatedSeed.code,
    rank=60,
    in_one_run=find,
    explanation=Explanation(
        "One stream is reset to the same state again and again, so its draws repeat.",
        "Seeding inside a loop gives every round the same numbers. Where that is meant, as for a fixed evaluation, "
        "put the draws in a function or scope with eval or valid in its name.",
        """
        import random

        for episode in range(3):
            random.seed(0)
            print(random.random())
        """,
        ("for episode in range(3):\n    random.seed(0)", "random.seed(0)\nfor episode in range(3):"),
    ),
)
