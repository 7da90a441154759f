"""`duplicate-stream`: several generators give the same numbers for the same job in one run."""

from __future__ import annotations

from rngtrace.format.events import Action, Origin
from rngtrace.model.trace import Trace
from rngtrace.rules import _details
from rngtrace.rules._repeats import RepeatCause
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.streams.repeats import find_repeats
from rngtrace.words import plural


class DuplicateStream(RepeatCause):
    code = "duplicate-stream"

    def _copies(self, alike: str) -> Wording:
        first = self.twins.first
        in_workers = any(stream.process is not first.root.process for stream in self.twins.streams)
        how = "by fork" if first.action is Action.FORK else "by pickling" if in_workers else "by copying"
        label, details = "each copy is made here", [_details.first_draw(first.first_draw)]
        if self.place.stack is not first.stack:
            label, details = "every copy gives the same numbers here", []
        if first.parent:
            details.insert(0, _details.started_at(first.parent, "copied from"))
        help = first.profile.advice.separate_copies
        if first.name:
            help = "seed it at the start of each worker, with a seed of its own"
        message = f"{alike}: each is a copy of {(first.parent or first).title}, made {how}"
        return self.worded(message, first.process.role.copied_help or help, label, details)

    def wording(self) -> Wording:
        first, advice = self.twins.first, self.twins.first.profile.advice
        alike = f"{plural(len(self.twins.streams), 'stream')} give the same numbers"
        details = [_details.first_draw(first.first_draw)]
        if first.is_key:
            return self.about_a_key()
        if first.source is Origin.STATE:
            return self._copies(alike)
        if first.source is Origin.CONSTANT:
            message = f"{alike}: {advice.constant_seed_reason}"
            return self.worded(message, advice.constant_seed_help, "never seeded", details)
        message = f"{alike}: each was given {self.seed}"
        return self.worded(message, advice.separate_seeds, f"each gets {self.seed} here", details)


def find(trace: Trace) -> list[Cause]:
    repeats = enumerate(find_repeats(trace))
    return [DuplicateStream(repeat, rank) for rank, repeat in repeats if not repeat.resets_one_generator]


RULE = Rule(
    code=DuplicateStream.code,
    rank=60,
    in_one_run=find,
    explanation=Explanation(
        "Two streams give the same numbers for the same job in one run.",
        "A fork, a pickle or a shared seed gives each worker the same state. The run is reproducible, but its "
        "samples are not independent.",
        """
        import random

        workers = [random.Random(0) for index in range(4)]
        print([rng.random() for rng in workers])
        """,
        ("Random(0)", 'Random(f"0/{index}")'),
    ),
)
