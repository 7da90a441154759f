"""`seed-overlap`: runs with different seeds share a stream."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from rngtrace.model import blame
from rngtrace.report.findings import Severity
from rngtrace.rules import _details
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.streams.seed_reach import Overlap, SeedReach
from rngtrace.words import listing, plural


class SeedOverlap(Cause):
    code = "seed-overlap"
    makes_runs_differ = False

    def __init__(self, overlaps: Sequence[Overlap], names: Sequence[str]) -> None:
        self._names = [names[run] for run in overlaps[0].runs]
        self._shared = [overlap.streams[0] for overlap in overlaps if overlap.runs == overlaps[0].runs]
        self._twin = overlaps[0].streams[1]
        uses = (slot for overlap in overlaps for stream in overlap.streams for slot in stream.drawn_slots)
        super().__init__(
            severity=Severity.NOTE if all(slot.evaluation for slot in uses) else Severity.WARNING,
            place=blame.seeding(self._shared[0].stack),
            processes=[stream.process for stream in self._shared],
        )

    def wording(self) -> Wording:
        first = self._shared[0]
        message = f"the runs with {listing(self._names)} share {plural(len(self._shared), 'stream')}, so they are not independent"
        seeds = listing(stream.shown_seed for stream in self._shared)
        details = [_details.first_draw(first.first_draw)]
        if blame.seeding(self._twin.stack).file_line != self.place.file_line:
            details.insert(0, _details.started_at(self._twin, "and also", f"with {self._names[1]}"))
        help = "adding a rank or an index to the seed does this: choose seeds that lie far apart, such as 1000 and 2000, or "
        return Wording(message, help + first.profile.advice.independent_seeds, f"both runs seed with {seeds}", details)


def find(reach: SeedReach) -> Iterator[Cause]:
    by_line: dict[Hashable, list[Overlap]] = defaultdict(list)
    for overlap in reach.overlaps:
        site = blame.seeding(overlap.streams[0].stack).site
        by_line[site and site.file_line].append(overlap)
    return (SeedOverlap(overlaps, reach.names) for overlaps in by_line.values())


RULE = Rule(
    code=SeedOverlap.code,
    rank=140,
    across_seeds=find,
    explanation=Explanation(
        "Runs with different seeds share a stream.",
        "With `seed + rank`, rank 1 of seed 0 is rank 0 of seed 1. The runs are then more alike than their seeds "
        "suggest. Mix the two numbers instead of adding them.",
        """
        import random
        import sys

        seed = int(sys.argv[1])
        envs = [random.Random(seed + rank) for rank in range(4)]
        print([env.random() for env in envs])
        """,
        ("seed + rank", 'f"{seed} {rank}"'),
        "check-seeds -- python example.py {seed}",
    ),
)
