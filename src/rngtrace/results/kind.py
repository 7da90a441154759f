"""What a kind of result must say: how to observe it in a run, how to compare it, and how to word a difference."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple

from rngtrace.model.trace import Trace
from rngtrace.results.observation import Observation, Timeline
from rngtrace.results.pairings import Partners, first_difference, resumed_tails
from rngtrace.results.text.kinds_of_noise import NoiseKind
from rngtrace.results.text.noise import NoiseEvidence, Standing
from rngtrace.results.text.tokens import Form, Token
from rngtrace.streams.runs import RunPair

NOTHING = Timeline.of()


class Sides(NamedTuple):
    """The two runs whose results are compared."""

    runs: RunPair
    earlier_legs: Sequence[Trace] = ()  # if the second run resumed these, and the first is the whole run
    in_any_order: bool = False  # printed lines may change places
    noise: NoiseEvidence = NoiseEvidence()
    on_purpose: bool = False  # they are of two commands, which may each have their own folder

    @property
    def with_third(self) -> list[Trace]:
        return [*self.runs.traces, *filter(None, [self.noise.third])]


class Difference(NamedTuple):
    """Where one result first differs."""

    kind: ResultKind
    pair: Partners
    key: Hashable = None  # of the timeline
    lengths: tuple[int, int] = (0, 0)  # of that timeline, in each run
    is_steered: bool = False  # it follows the clock, and may be a mere timing beside a fault
    token: Token | None = None  # in a text, the first run's value, if the words are the same

    @property
    def observation(self) -> Observation:
        return next(filter(None, self.pair))

    @property
    def texts(self) -> tuple[str | None, str | None]:
        one, other = self.pair
        return one.text if one else None, other.text if other else None

    @property
    def is_in_length(self) -> bool:
        """Whether one run merely has more steps."""
        return None in self.pair and self.observation.step is not None

    @property
    def is_in_unknown_bytes(self) -> bool:
        return self.token is not None and self.token.form is Form.UNKNOWN_BYTES

    @property
    def is_last_resort(self) -> bool:
        """Whether it can't be dated among the draws, so that any other difference may be its cause."""
        return self.is_in_length or self.observation.process is None

    def describe(self) -> Description:
        return self.kind.describe(self)


class NoisyLine(NamedTuple):
    """A difference that was let pass."""

    kinds: tuple[NoiseKind, ...]
    pair: tuple[Observation, Observation]
    within: str  # such as "the output"
    is_proven: bool  # if not, it only looks like noise
    has_a_digest: bool  # among the values that differ


class Uncompared(NamedTuple):
    """A result of which nothing can be said."""

    name: str
    reason: str
    is_a_doubt: bool = True  # if not, the user has chosen to see only a part of the run


class Learnt(NamedTuple):
    """What a third run has shown."""

    spots: Mapping[Hashable, Standing]


Remark = Difference | NoisyLine | Uncompared | Learnt


class Description(NamedTuple):
    """A difference in words."""

    where: str  # such as "line 3 of the output"
    values: tuple[object, object] | None = None
    sentence: str = ""  # for a finding, if "WHERE differs" won't do
    may_be: str = ""  # what else than a fault it may be, such as "noise"
    next_step: str = ""  # what to tell the user if no cause is found, in place of the usual


class ResultKind:
    """The base of each file in `kinds/`. A new kind needs `title`, `observe` and `describe`."""

    title: ClassVar[str]  # as the report lists it under "compared"
    rank: ClassVar[int] = 100  # kinds are compared and listed in this order
    is_named: ClassVar[bool] = False  # the user asks for it, and so leaves out those that are not named
    always_counts: ClassVar[bool] = False  # even then
    is_strict: ClassVar[bool] = False  # a difference is an error even if no cause is found
    has_noise: ClassVar[bool] = False  # it is text, in which that is let pass
    must_be_in_both: ClassVar[bool] = False  # a run that lacks it differs; otherwise it is just not compared

    def observe(self, trace: Trace) -> Mapping[Hashable, Timeline]:
        """Return the run's results of this kind, under keys that are the same in another run."""
        raise NotImplementedError

    def describe(self, difference: Difference) -> Description:
        raise NotImplementedError

    def is_in(self, trace: Trace) -> bool:
        return bool(self.observe(trace))

    def is_worth_listing(self, trace: Trace) -> bool:
        """Return False if it is empty, so that the report need not mention it."""
        return True

    def unread(self, trace: Trace) -> Iterable[str]:
        """Name the results of this kind that could not be read."""
        return ()

    def can_compare(self, sides: Sides) -> bool:
        return True

    def compare(self, sides: Sides) -> Iterator[Remark]:
        """Yield the first difference in each of its timelines."""
        ours, theirs = map(self.observe, sides.runs.traces)
        legs = list(map(self.observe, sides.earlier_legs))
        for key in {**ours, **theirs}:
            if self.must_be_in_both or (key in ours and key in theirs):
                first, second = ours.get(key, NOTHING), theirs.get(key, NOTHING)
                if legs:
                    done = [len(leg.get(key, NOTHING)) for leg in legs]
                    # Several legs may have set up, or run on past their checkpoints, by more than was left.
                    first, second = self.after_resume(first, max(min(sum(done), len(first) - 1), done[0]), second)
                if pair := self.first_difference(first, second, sides):
                    difference = Difference(self, pair, key, (len(first), len(second)))
                    if not self.is_excused(difference, sides.runs):
                        yield difference

    def after_resume(self, whole: Timeline, done: int, resumed: Timeline) -> tuple[Timeline, Timeline]:
        """Return the parts of the whole run and of the resumed one that must agree. The earlier legs have `done` so many."""
        return resumed_tails(whole, done, resumed)

    def first_difference(self, first: Timeline, second: Timeline, sides: Sides) -> Partners | None:
        return first_difference(first, second)

    def is_excused(self, difference: Difference, runs: RunPair) -> bool:
        """Return whether a run has fewer steps only because it, or the process, was cut short."""
        if not difference.is_in_length:
            return False
        if process := difference.observation.process:
            short = difference.pair.index(None)
            return runs.excuses_shortfall(short, runs.twin(process, short), process.name)
        cut_short = (run for run, trace in enumerate(runs.traces) if trace.interrupted)
        return any(runs.excuses_shortfall(run, None, runs.traces[0].processes[0].name) for run in cut_short)
