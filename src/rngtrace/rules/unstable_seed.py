"""`unstable-seed`: a seed that differs between runs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from rngtrace.format.events import Origin
from rngtrace.model import blame
from rngtrace.model.trace import Stream, Trace
from rngtrace.report.findings import Detail, Severity
from rngtrace.rules import _details, _sources
from rngtrace.rules._rule import Cause, Explanation, Rule, SoFar, Wording
from rngtrace.streams import seeds
from rngtrace.streams.divergence import OtherSeed
from rngtrace.streams.known import Varies
from rngtrace.streams.runs import RunPair
from rngtrace.words import plural

_LOOKS = {
    "clock": ("the clock", "take the seed from your configuration, not from the clock"),
    "pid": ("the process id", "use the worker's or the task's index, not the process id"),
    "hash": ("hash(), which changes for strings in every run", _sources.STABLE_HASH_HELP),
    "address": ("an object's address", "use an index or a name, not id()"),
    "entropy": ("OS entropy", "take the seed from your configuration"),
}


class UnstableSeed(Cause):
    code = "unstable-seed"
    takes_a_source = True

    def __init__(self, streams: list[Stream], other: Stream | None) -> None:
        """`other` is the first of `streams` in another run. Without it this is a guess, and so a warning."""
        self._first, self._other = streams[0], other
        super().__init__(
            severity=Severity.ERROR if other else Severity.WARNING,
            place=blame.seeding(self._first.stack),
            processes=[stream.process for stream in streams],
            scope=self._first.scope or (),
            varies=Varies.SEED,
            streams=streams,
        )

    @property
    def follows_the_worker(self) -> bool:
        """Whether it holds the pid of a pool's worker. That can be held still, but not which worker gets the task."""
        return self._first.in_a_pool and seeds.looks_like(self._first, self._other) == "pid"

    def _context(self) -> Iterator[Detail]:
        reading = seeds.taken_in(self._first)
        if self.sources:
            yield from (detail for source in self.sources for detail in _sources.source_details(source))
        elif reading and seeds.line_that_took_it_in(self._first) != self.place.file_line:
            yield Detail("taken in at", reading[1])
        yield from _details.also_at(blame.seeding(stream.stack) for stream in self.streams if stream.stack)
        if self._first.first_use:
            yield _details.first_draw(self._first.first_use)

    def wording(self) -> Wording:
        first, other, details = self._first, self._other, list(self._context())
        what = first.title if first.label or first.name else "a generator"
        subject = f"{plural(len(self.streams), 'stream')} are" if len(self.streams) > 1 else f"{what} is"
        if first.seed is None and first.source is not Origin.SEED:
            help = "if the state comes from a checkpoint, start both runs from the same one"
            return Wording(f"{subject} given a state that differs between runs", help, "the state is set here", details)
        unknown = "", "derive the seed from one that is fixed, or make it a setting"
        shown = self.sources[0] if self.sources else None
        noun, help = _LOOKS.get((shown.kind if shown else seeds.looks_like(first, other)) or "", unknown)
        if shown and not noun:
            help = _sources.help_for(shown)
        values = [each.shown_seed for each in (first, other) if each and each.seed is not None]
        differs = "a value that differs between runs" if other else "a value that won't be the same next time"
        guess = f"; it looks like {noun}" if noun else ""
        origin = f"; it comes from {_sources.noun_for(shown)}" if shown else guess
        message = f"{subject} seeded with {differs}{origin}"
        return Wording(message, help, "the seed was " + ", then ".join(values) if values else "seeded here", details)


def _differs(divergences: Sequence[OtherSeed], runs: RunPair) -> Cause:
    return UnstableSeed([divergence.pair[0] for divergence in divergences], divergences[0].pair[1])


def _plainly_the_time(trace: Trace) -> list[list[Stream]]:
    """One run can only show a seed that is the time at which it was used."""
    seeded = [stream for stream in trace.streams if stream.source is Origin.SEED and stream.first_use]
    timed = [stream for stream in seeded if not stream.parent and seeds.is_the_time(stream)]
    made, hits = (Counter((stream.process, stream.stack_id) for stream in streams) for streams in (seeded, timed))
    groups: dict[Hashable, list[Stream]] = defaultdict(list)
    for stream in timed:
        place = stream.process, stream.stack_id
        if 2 * hits[place] > made[place]:  # among a million drawn seeds, one is the time
            groups[seeds.line_that_took_it_in(stream) or stream.seed].append(stream)
    return list(groups.values())


def _guess(so_far: SoFar) -> Iterator[Cause]:
    named = {stream for cause in so_far.causes for stream in cause.streams}
    for streams in _plainly_the_time(so_far.traces[0]):
        # A seed from the date or the minute is the same in two quick runs, and no less unstable.
        stands = len(so_far.traces) == 1 or any(frame.reads for frame in streams[0].stack)
        sources = (so_far.traces[0].source_of(frame.file) for frame in streams[0].stack if frame.user)
        if stands and streams[0] not in named and not seeds.is_spelt_out(streams[0], sources):
            yield UnstableSeed(streams, None)


RULE = Rule(
    code=UnstableSeed.code,
    rank=20,
    names={OtherSeed: _differs},
    at_the_end=_guess,
    explanation=Explanation(
        "A stream was seeded with a value that differs between runs.",
        "The clock, the process id and os.urandom change from run to run, and so does hash() of a string.",
        """
        import random
        import zlib

        random.seed(hash("train"))
        print(random.random())
        """,
        ('hash("train")', 'zlib.crc32(b"train")'),
    ),
)
