"""`repeated-seed`: one generator is reset to the same state again and again."""

from __future__ import annotations

from rngtrace.model.trace import Trace
from rngtrace.rules import _details
from rngtrace.rules._repeats import RepeatCause
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.streams.repeats import find_repeats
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


def find(trace: Trace) -> list[Cause]:
    repeats = enumerate(find_repeats(trace))
    return [RepeatedSeed(repeat, rank) for rank, repeat in repeats if repeat.resets_one_generator]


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
