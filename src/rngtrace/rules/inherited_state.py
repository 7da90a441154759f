"""`inherited-state`: a traced block draws from a stream that was set up outside it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from rngtrace.format.events import Origin
from rngtrace.model import blame
from rngtrace.model.trace import Stream, Trace
from rngtrace.report.findings import Detail, Severity
from rngtrace.rules import _details
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.streams.divergence import OtherInheritance
from rngtrace.streams.runs import RunPair


class InheritedState(Cause):
    code = "inherited-state"

    def __init__(self, streams: list[Stream], differs: bool) -> None:
        self._differs, draw = differs, streams[0].first_draw
        super().__init__(
            severity=Severity.WARNING if differs else Severity.NOTE,
            place=blame.nearest_user(draw.stack),
            processes=[stream.process for stream in streams],
            scope=draw.scope,
            streams=streams,
        )

    def is_superseded(self, causes: Sequence[Cause]) -> bool:
        warnings = (cause for cause in causes if isinstance(cause, InheritedState) and cause._differs)
        return not self._differs and any(cause.place.location == self.place.location for cause in warnings)

    def wording(self) -> Wording:
        stream = self.streams[0]
        set_up = Detail("set up at", None, "unknown: before tracing began")
        if stream.source is not Origin.UNKNOWN and stream.stack:
            set_up = _details.started_at(stream, "set up at")
        outside = f"{stream.title} was set up outside the traced code"
        if self._differs:
            message = f"{outside}, and the two runs found it in different states"
            help = "seed it inside the traced code, or draw from a generator made from the code's own seed"
        else:
            message = f"{outside}, so its seeding was not seen"
            help = "nothing to do if it was seeded first; to have that checked, start tracing earlier"
        return Wording(message, help, "first drawn here", [set_up])


def find(trace: Trace) -> list[Cause]:
    groups: dict[Hashable, list[Stream]] = defaultdict(list)
    for stream in trace.streams:
        # A worker that changed its name has seen its own streams being set up.
        if stream.set_up_outside and (stream.process.header.block or stream.source is Origin.UNKNOWN):
            groups[stream.name or blame.locate(blame.user_frame(stream.first_draw.stack))].append(stream)
    return [InheritedState(streams, differs=False) for streams in groups.values()]


def _differs(divergences: Sequence[OtherInheritance], runs: RunPair) -> Cause:
    return InheritedState([divergence.stream for divergence in divergences], differs=True)


RULE = Rule(
    code=InheritedState.code,
    rank=70,
    in_one_run=find,
    names={OtherInheritance: _differs},
    explanation=Explanation(
        "A traced block draws from a stream that was set up outside it.",
        "A function that takes a seed but also draws from a global stream depends on whatever ran before it. This "
        "is a note for one run, and a warning when two calls really start from different states.",
        """
        import random
        import rngtrace

        def train(seed):
            rng = random.Random(seed)
            return rng.random() + random.random()

        print(rngtrace.check(train, seed=0))
        """,
        ("+ random.random()", "+ rng.random()"),
    ),
)
