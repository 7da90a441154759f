"""What `duplicate-stream` and `repeated-seed` share."""

from __future__ import annotations

from collections.abc import Sequence

from rngtrace.model.trace import Stream
from rngtrace.report.findings import Detail, Severity
from rngtrace.rules._details import also_at, first_draw, started_at
from rngtrace.rules._rule import Cause, Wording
from rngtrace.streams.repeats import Repeat
from rngtrace.words import times


class RepeatCause(Cause):
    makes_runs_differ = False

    def __init__(self, repeat: Repeat, rank: int) -> None:
        self._repeat, self.twins = repeat, repeat.twins[0]
        super().__init__(
            severity=Severity.NOTE if repeat.excuse else Severity.WARNING,
            on_request=bool(repeat.excuse),
            place=self.twins.place,
            processes=[stream.process for twins in repeat.twins for stream in twins.streams],
            scope=self.twins.streams[1].scope or (),
            rank=rank,
        )

    @property
    def repeated(self) -> list[Stream]:
        return [stream for twins in self._repeat.twins for stream in twins.streams]

    @property
    def seed(self) -> str:
        return "the same state" if self.twins.first.seed is None else f"seed {self.twins.first.shown_seed}"

    def about_a_key(self) -> Wording:
        first, count = self.twins.first, len(self.twins.streams)
        message = f"one {first.library} key was used {times(count)}, so its numbers repeat"
        earlier = first_draw(first.first_draw, "first used")
        details = [started_at(first.parent, "made at")] if first.parent else []
        if earlier.location != self.place.location:
            details.append(earlier)
        return self.worded(message, first.profile.advice.reused_help, "used again here", details)

    def worded(self, message: str, help: str, label: str, details: Sequence[Detail]) -> Wording:
        details = [*details, *also_at(twins.place for twins in self._repeat.twins)]
        if excuse := self._repeat.excuse:
            return Wording(f"{message}; {excuse.reason}", "nothing to do, if that is meant", label, details)
        details.append(Detail("if meant", None, f"add `# rngtrace: ignore[{self.code}]` to the line"))
        return Wording(message, self.remedy or help, label, details)


def faulty_repeats(causes: Sequence[Cause]) -> list[RepeatCause]:
    return [each for each in causes if isinstance(each, RepeatCause) and each.severity is not Severity.NOTE]
