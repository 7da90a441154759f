"""`draw-order`: lines or threads take their turns on one stream in another order."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from rngtrace.format.events import Origin, SourceKind
from rngtrace.model import blame
from rngtrace.model.sources import Source
from rngtrace.model.trace import Process, Slot, Stream, Trace
from rngtrace.report.findings import Detail
from rngtrace.rules import _details
from rngtrace.rules._draws import DrawCause
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording
from rngtrace.streams.divergence import OtherOrder
from rngtrace.streams.known import Varies
from rngtrace.streams.runs import RunPair
from rngtrace.words import listing

CODE = "draw-order"
_THREADS_HELP = (
    "threads take turns differently in every run, and no seed will fix that: give each thread its own generator"
)
_LINES_HELP = "fix the order, for example with sorted() around a set, or give each of these lines its own generator"


def _help_for_threads(place: blame.Place) -> str:
    """Nobody can hand a generator to the threads that a library runs by itself."""
    if not place.frame or blame.user_frame(place.stack):
        return _THREADS_HELP
    called = blame.inside_the_call(blame.thread_frames(place.stack))[-1:]
    how = f"pass {called[0].threads}=1" if called and called[0].threads else "have it use one thread"
    return f"{place.frame.package}'s threads take turns differently in every run, and no seed will fix that: {how}"


class DrawOrder(DrawCause[OtherOrder]):
    code = CODE
    may_not_recur = True

    def __init__(self, divergences: Sequence[OtherOrder], runs: RunPair) -> None:
        if divergences[0].racers:  # the trace itself shows them, and no experiment could hold them still
            source = Source(SourceKind.THREADS, blame.acting(divergences[0].slot.stack))
            super().__init__(divergences, runs, varies=Varies.THREADS, sources=[source])
        else:
            super().__init__(divergences, runs)

    def _drew(self, run: int) -> Detail:
        slot, other = self.first.slots[run], self.first.slots[1 - run]
        # Where both runs reach one line, the callers show the difference.
        shared = {frame.file_line for frame in other.stack}
        frame = next((f for f in slot.stack if f.user and f.file_line not in shared), blame.acting(slot.stack).frame)
        thread = f", in {slot.thread or 'the main thread'}" if self.first.racers else ""
        return Detail(f"run {run + 1} drew", blame.locate(frame), slot.method + thread)

    def wording(self) -> Wording:
        first = self.first
        who, help = ("threads", _help_for_threads(self.place)) if first.racers else ("lines", _LINES_HELP)
        message = f"{who} that share {first.stream.title} took their turns in another order, from draw {first.position + 1:,} on"
        threads = Detail("threads", None, listing(name or "the main thread" for name in first.racers))
        return self.worded(message, help, "gets other numbers in each run", [self._drew(0), self._drew(1), threads])


class ReseedingRace(Cause):
    """One run alone shows it: a thread that had seeded a generator drew from it after another had reseeded it."""

    code = CODE
    may_not_recur = True

    def __init__(self, draws: list[tuple[Stream, Slot]]) -> None:
        self._stream, self._slot = draws[0]
        super().__init__(
            place=blame.acting(self._slot.stack),
            processes=[self._stream.process],
            scope=self._slot.scope,
            varies=Varies.THREADS,
            streams=[stream for stream, _ in draws],
            sources=[Source(SourceKind.THREADS, blame.acting(self._slot.stack))],
        )

    def wording(self) -> Wording:
        details = [
            _details.started_at(self._stream, "reseeded at", f"by {self._stream.thread}"),
            Detail("drawn by", None, f"{self._slot.thread}, which had seeded it earlier"),
        ]
        message = f"threads reseed {self._stream.title} while others are drawing from it"
        return Wording(
            message, self.remedy or _help_for_threads(self.place), "draws from another thread's seed", details
        )


class TasksShareAStream(Cause):
    """Each worker drew as often as before, but the result differs with all else held, so it had other tasks."""

    code = CODE

    def __init__(self, source: Source) -> None:
        super().__init__(place=source.place, processes=list(filter(None, [source.process])), sources=[source])

    def wording(self) -> Wording:
        message = "a pool's tasks take turns on their worker's stream, and the result differs with who runs which"
        return Wording(message, _details.POOL_HELP, "gets other numbers in each run")


def _draws_from_anothers_seed(process: Process) -> Iterator[tuple[Stream, Slot]]:
    seeders: set[tuple[int, str | None]] = set()
    for stream in process.streams.values():
        if stream.thread is not None and stream.source is Origin.SEED:
            seeders.add((stream.generator, stream.thread))
            for slot in stream.drawn_slots:
                if slot.thread != stream.thread and (stream.generator, slot.thread) in seeders:
                    yield stream, slot


def find_races(trace: Trace) -> list[Cause]:
    by_generator: dict[Hashable, list[tuple[Stream, Slot]]] = {}
    for process in trace.processes:
        for stream, slot in _draws_from_anothers_seed(process):
            by_generator.setdefault(stream.name or blame.acting(slot.stack).location, []).append((stream, slot))
    return [ReseedingRace(draws) for draws in by_generator.values()]


RULE = Rule(
    code=CODE,
    rank=40,
    in_one_run=find_races,
    differs_by_run=True,
    names={OtherOrder: DrawOrder},
    explanation=Explanation(
        "The counts are the same, but lines or threads take their turns on one stream in another order.",
        "A stream hands out its numbers first come, first served. If a set's order or a race decides who comes "
        "first, each line gets other numbers. Fix the order, or give each thread its own generator.",
        """
        import random

        random.seed(0)
        for letter in set("abcdefghijklmnopqrstuvwxyz"):
            if letter in "aeiou":
                print(random.uniform(0, 1))
            else:
                print(random.uniform(10, 20))
        """,
        ('set("abcdefghijklmnopqrstuvwxyz")', 'sorted(set("abcdefghijklmnopqrstuvwxyz"))'),
    ),
)
