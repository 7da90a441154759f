"""`seed-ignored`: a stream that is drawn from is the same whatever the seed."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator

from rngtrace.format.events import Origin
from rngtrace.model import blame
from rngtrace.model.blame import Place
from rngtrace.model.trace import Slot, Stream, Trace
from rngtrace.report.findings import Severity
from rngtrace.rules import _details
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.streams.seed_reach import SeedReach


def _place(stream: Stream, trace: Trace) -> Place:
    """The line that spells the constant out, if one of the callers does; or else the seeding."""
    seeding, literal = blame.seeding(stream.stack), re.compile(rf"(?<![\w.]){stream.seed}(?![\w.])")
    for depth, frame in enumerate(stream.stack):
        line = trace.source_of(frame.file).split("\n")[frame.line - 1 : frame.line] if frame.user else []
        if depth >= seeding.depth and line and literal.search(line[0].partition("#")[0]):
            return Place(stream.stack, depth)
    return seeding if stream.stack else blame.nearest_user(stream.slots[0].stack if stream.slots else ())


class SeedIgnored(Cause):
    code = "seed-ignored"
    makes_runs_differ = False

    def __init__(self, streams: list[Stream], slots: list[Slot], overridden: Stream | None, trace: Trace) -> None:
        self._stream, self._overridden = streams[0], overridden
        self._work = next((slot for slot in slots if not (slot.bookkeeping or slot.evaluation)), None)
        self._slot = self._work or slots[0]
        super().__init__(
            severity=Severity.ERROR if self._work else Severity.NOTE,
            on_request=all(slot.bookkeeping for slot in slots),
            place=_place(streams[0], trace),
            processes=[stream.process for stream in streams],
            made_at=blame.seeding(streams[0].stack).location,
        )

    def wording(self) -> Wording:
        stream, details = self._stream, [_details.first_draw(self._slot)]
        message, help = f"{stream.title} is the same whatever the seed", "derive this seed from the run's seed"
        label = "" if stream.seed is None else f"the seed is {stream.shown_seed} in every run"
        if self.made_at != self.place.location:
            details.insert(0, _details.started_at(stream))
        if self._overridden:
            message = f"this seeding overrides the run's seed, so {message}"
            help = "pass the run's seed on to this call, or leave the call out"
            details.insert(0, _details.started_at(self._overridden, "overrides", "which follows the seed"))
        elif stream.source is Origin.CONSTANT:
            help = stream.profile.advice.constant_seed_help
        if not self._work:
            user = self._slot.bookkeeping or "evaluation"
            return Wording(f"{message}, but is used only for {user}", "nothing to do, if that is meant", label, details)
        return Wording(message, f"{help}; if it is meant, as for a fixed dataset, ignore the finding", label, details)


def find(reach: SeedReach) -> Iterator[Cause]:
    trace = reach.traces[0]
    slots: dict[Stream, list[Slot]] = defaultdict(list)
    for stream in trace.streams:
        if stream in reach.constant:
            top = [stream, *(each for each in stream.ancestors() if each in reach.constant)][-1]
            slots[top] += [slot for slot in stream.slots if slot.count]
    by_line: dict[Hashable, list[Stream]] = defaultdict(list)
    for stream in slots:
        if slots[stream]:
            site = _place(stream, trace).site
            by_line[site and site.file_line].append(stream)
    for streams in by_line.values():
        first = streams[0]
        earlier = [s for s in first.process.streams.values() if s.generator == first.generator and s.id < first.id]
        overridden = next((stream for stream in reversed(earlier) if reach.follows(stream)), None)
        yield SeedIgnored(streams, [slot for stream in streams for slot in slots[stream]], overridden, trace)


RULE = Rule(
    code=SeedIgnored.code,
    rank=130,
    across_seeds=find,
    explanation=Explanation(
        "A stream that is drawn from is the same whatever the seed.",
        "Runs with several seeds are meant to show how much the result varies. A constant keeps part of that hidden, "
        "so the error bars come out too small.",
        """
        import random
        import sys

        seed = int(sys.argv[1])
        env = random.Random(seed)
        replay = random.Random(42)
        print(env.random(), replay.random())
        """,
        ("Random(42)", 'Random(f"replay {seed}")'),
        "check-seeds -- python example.py {seed}",
    ),
)
