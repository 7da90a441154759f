"""What the causes share that lie between ranks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rngtrace.format.frames import Frame
from rngtrace.model import blame
from rngtrace.model.trace import Stream, Trace
from rngtrace.report.findings import Detail, DetailKind
from rngtrace.rules import _details
from rngtrace.rules._rule import Cause
from rngtrace.training.draws import RankDraw


def seeding_of(stream: Stream) -> Stream:
    """Return the stream that the user has seeded: a worker's seeds come from its rank's."""
    seeded = [each for each in (stream, *stream.ancestors()) if blame.user_frame(blame.own_frames(each.stack))]
    return seeded[-1] if seeded else stream


@dataclass(eq=False, frozen=True, kw_only=True)
class PartedRanks(Cause):
    """Ranks differ where they must agree, perhaps through a draw."""

    makes_runs_differ = False

    suspects: Sequence[RankDraw] = ()  # draws that give each rank other numbers
    culprit: RankDraw | None = None  # with the same numbers there, a run did not have this fault

    def is_in(self, trace: Trace) -> bool:
        """Return whether another run has this fault too."""
        raise NotImplementedError

    def blaming(self, culprit: RankDraw | None) -> Cause:
        """Return it with what the experiments have shown."""
        return self.revised(suspects=(), culprit=culprit, place=culprit.place if culprit else self.place)

    def _draws(self, shows_at: Frame | None) -> Iterator[Detail]:
        if self.culprit:
            yield _details.started_at(seeding_of(self.culprit.stream), "seeded at")._replace(kind=DetailKind.QUOTED)
            yield Detail("shows at", blame.locate(shows_at))
        for draw in self.suspects[:3]:
            yield Detail("suspect", draw.place.location, f"{draw.slot.method} gives each rank other numbers")

    @property
    def _one_seed_for_all(self) -> str:
        assert self.culprit
        generator = self.culprit.stream.profile.advice.own_generator.format("seed")
        return f"give this draw a generator of its own, with the same seed on every rank: {generator}"
