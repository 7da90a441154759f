"""Decide whether a value that differs between two runs is noise, which measures or names the run itself.

A run's own dates, names and addresses are known from that run (`own_marks.py`). For all else there is a third run. It
is handed the second run's entropy, hashes and orders, and the first run's steps of the clocks and readings of gauges,
though at the second's time of day. So a value can come out in three ways:

- As in the first run. Then it follows only durations or gauges, and is noise. This takes no label or unit. Where it
  can, the third run makes each duration three times as long, and a timing must then have grown or shrunk by just that.
  A loss under a schedule that goes by the clock does neither, nor does that of the setting which ran fastest.
- As in the second. Then it follows entropy or an order, and is a result, whatever it is called.
- As in neither. Then it follows what can't be held: a race, the time of day, or a clock that native code or a pool's
  worker reads. Only here does it matter what it looks like (`looks.py`), and it is noise if that is a measurement.

Among hundreds of such measurements, a few equal the second run's all the same. `chance.py` says how many may.

The search and the pinned runs go by what the third run has shown for each place in a line, which is called a spot.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from enum import Enum, IntEnum, auto
from types import MappingProxyType
from typing import NamedTuple

from rngtrace.format.events import SourceKind
from rngtrace.model.trace import Trace
from rngtrace.results.text.kinds_of_noise import NoiseKind
from rngtrace.results.text.own_marks import marks_of
from rngtrace.results.text.tokens import Form, Token

WORDS = "words"  # the spot for any difference that is not in a value
GAUGE_FACTOR = 7 / 8  # for the readings of gauges, where durations are stretched. More could exhaust the memory
_ROUNDING = 1e-5  # two durations are hardly ever this close, and two sums in another order always are


class Standing(IntEnum):
    """What has been shown of a spot. If its lines disagree, the highest stands."""

    NOISE = auto()
    STEERED = auto()  # it follows the clock, but so does what the program goes on to do
    RESULT = auto()


class Trust(Enum):
    """Which values pass that no experiment has been made on."""

    NONE = auto()
    LOOKS = auto()  # those that look like noise, for now. They never make a verdict clean
    COARSE = auto()  # those that look so, and have too few digits for a further run to tell
    ALL = auto()  # all but those at a spot that is known to hold a result


class Steering(Enum):
    """What the clock decides, besides what is measured."""

    NONE = auto()
    BRANCHES = auto()  # when a timer is started again, as in doing something every so many seconds
    LOOPS = auto()  # how often a loop turns, what is drawn or what is learnt


class NoiseEvidence(NamedTuple):
    third: Trace | None = None  # made for these very two runs
    stretch: int = 1  # of its durations
    steering: Steering = Steering.NONE
    spots: Mapping[Hashable, Standing] = MappingProxyType({})
    trust: Trust = Trust.LOOKS
    restarts: frozenset[tuple[int, int]] = (
        frozenset()
    )  # how often each timer was started again, in each of the two runs

    def with_spots(self, spots: Mapping[Hashable, Standing]) -> NoiseEvidence:
        return NoiseEvidence(spots=merged_spots(self.spots, spots))


def merged_spots(*each: Mapping[Hashable, Standing]) -> dict[Hashable, Standing]:
    return dict(sorted((pair for spots in each for pair in spots.items()), key=lambda pair: pair[1]))


class Ruling(NamedTuple):
    noise: NoiseKind | None = None  # None for a result
    is_proven: bool = True
    learnt: Standing | None = None
    is_new: bool = False  # it came out as in neither run, and is noise only for how it looks
    is_unknown: bool = False  # it is bytes of an unknown format, which differ in every run


def reads_a_clock(trace: Trace, on_users_line: bool = False) -> bool:
    sites = (site for site in trace.sites if site.kind is SourceKind.CLOCK)
    return bool(trace.notes.gauges) or any(site.is_users or not on_users_line for site in sites)


def _distance(one: Token, other: Token) -> float:
    return abs((one.number or 0) - (other.number or 0))


def _is_scaled(one: Token, third: Token, factors: Iterable[float]) -> bool:
    """Return whether it has changed by one of these factors, to within its digits. A small count may by chance."""
    before, after = one.number, third.number
    if before is None or after is None or ("." not in one.text and max(abs(before), abs(after)) < 10):
        return False
    return any(abs(after - by * before) <= by * one.rounding + third.rounding + 1e-4 * abs(after) for by in factors)


class Clues(NamedTuple):
    """What is known of a value besides its digits."""

    spot: Hashable
    looks: NoiseKind | None
    may_be_a_ratio: bool = False  # so that stretching all durations leaves it as it is
    is_unheld: bool = False  # native code may have written it, whose clocks can't be held
    may_be_own: bool = True  # if not, it is never taken for one of the run's own times or ids
    repeats_by_chance: bool = False  # as the other lines with these words have shown


class Judge:
    """Rules on the values of two runs."""

    def __init__(self, first: Trace, second: Trace, evidence: NoiseEvidence) -> None:
        self.evidence = evidence
        self.marks = [marks_of(trace) for trace in (first, second, evidence.third) if trace]
        self.has_workers = first.has_workers or second.has_workers
        self._may_race = first.may_race
        clocks = (site for site in first.sites if site.kind is SourceKind.CLOCK and site.is_users)
        self._times_tasks = any(site.slot.process.pooled or site.slot.thread for site in clocks)
        self._reads_gauges = bool(first.notes.gauges)
        self._made_uuids = bool(first.notes.uuids)
        self._reads_a_clock, self._user_reads_one = reads_a_clock(first), reads_a_clock(first, on_users_line=True)

    @property
    def may_trust_the_clock(self) -> bool:
        """Whether something that the third run has repeated follows only the clock, and can't be a race's luck."""
        return self._reads_a_clock and self.evidence.steering is not Steering.LOOPS and not self._may_race

    def _may_be_luck(self, one: Token, other: Token) -> bool:
        """Return whether something that was not held may have given the first run's value again by chance."""
        if one.number is None:
            return self._may_race or not self._reads_a_clock
        if not self._reads_a_clock or _distance(one, other) < _ROUNDING * abs(one.number):
            return True
        is_a_count = (one.text + other.text).isdigit() and one.is_coarse
        return (self._may_race and not self._user_reads_one) or (is_a_count and (self._may_race or self._made_uuids))

    def _is_another_tasks(self, tokens: list[Token]) -> bool:
        """Return whether it is roughly stretched. A pool's worker gets its own clock back, but not its own tasks."""
        one, other, third = (token.number or 0 for token in tokens)
        low, high = sorted((one * self.evidence.stretch, other * self.evidence.stretch))
        is_roughly_so = 0.6 * low <= third <= 1.6 * high and third > 1.5 * max(one, other)
        return self._times_tasks and "." in tokens[0].text and is_roughly_so

    def _what_scales_so(self, tokens: list[Token], clues: Clues) -> NoiseKind | None:
        """Return the kind of measurement that changes as this value has, now that the readings were scaled."""
        (one, other, third), stretch = tokens, self.evidence.stretch
        is_the_seconds_count = third == other and "." not in one.text and not clues.looks
        if not self._reads_a_clock or is_the_seconds_count:
            return None
        if _is_scaled(one, third, (stretch, 1 / stretch, stretch**2)) or self._is_another_tasks(tokens):
            return NoiseKind.TIMINGS
        is_new = self._reads_gauges and third not in (one, other)
        return (
            NoiseKind.MEMORY_USE
            if is_new and (clues.may_be_a_ratio or _is_scaled(one, third, [GAUGE_FACTOR]))
            else None
        )

    def _what_it_follows(self, tokens: list[Token], clues: Clues) -> NoiseKind | None:
        """Return the kind of measurement that would have given the third run's value."""
        (one, other, third), stretch = tokens, self.evidence.stretch
        is_as_before = third == one or (one.form is third.form and _distance(one, third) < 1e-4 * _distance(one, other))
        if is_as_before and (
            clues.looks or ((stretch == 1 or clues.may_be_a_ratio) and not self._may_be_luck(one, other))
        ):
            return NoiseKind.TIMINGS
        if stretch > 1 and (kind := self._what_scales_so(tokens, clues)):
            return kind
        return NoiseKind.DATES if clues.looks and self._is_a_forecast(one, third) else None

    def _is_a_forecast(self, one: Token, third: Token) -> bool:
        """Return whether it is a time of day that lies as far ahead in the third run, which has the second's time."""
        before, after, stretch = (
            self.marks[0].seconds_ahead(one),
            self.marks[1].seconds_ahead(third),
            self.evidence.stretch,
        )
        return (
            before is not None
            and after is not None
            and any(abs(after - by * before) <= 2 * by + 1 for by in (1, stretch))
        )

    def _by_experiment(self, tokens: list[Token], clues: Clues) -> Ruling:
        (one, other, third), looks, steering = tokens, clues.looks, self.evidence.steering
        if all(marks.may_be_an_id(token) for marks, token in zip(self.marks, tokens, strict=True)) and third != other:
            return Ruling(NoiseKind.IDENTIFIERS, learnt=Standing.NOISE)
        if (kind := self._what_it_follows(tokens, clues)) and (looks or steering is Steering.NONE):
            return Ruling(looks or kind, learnt=Standing.NOISE)
        may_be_chance = clues.repeats_by_chance or (other.is_coarse and (clues.is_unheld or self._may_race))
        if looks and (third != other or may_be_chance):
            return Ruling(looks, learnt=Standing.NOISE, is_new=third != other)
        if kind or (third != other and steering is Steering.LOOPS):
            return Ruling(learnt=Standing.STEERED)
        return Ruling(learnt=Standing.RESULT, is_unknown=one.form is Form.UNKNOWN_BYTES and third not in (one, other))

    def _by_trust(self, tokens: list[Token], looks: NoiseKind | None, spot: Hashable) -> Ruling:
        standing, trust = self.evidence.spots.get(spot), self.evidence.trust
        if standing is not None:
            return Ruling(looks or NoiseKind.TIMINGS) if standing is Standing.NOISE else Ruling()
        if all(marks.may_be_an_id(token) for marks, token in zip(self.marks, tokens, strict=False)):
            looks = looks or NoiseKind.IDENTIFIERS
        if trust is Trust.ALL or (looks and trust is Trust.COARSE and tokens[0].is_coarse):
            return Ruling(looks or NoiseKind.TIMINGS)
        return Ruling(looks, is_proven=False) if looks and trust is Trust.LOOKS else Ruling()

    def rule(self, tokens: list[Token], clues: Clues) -> Ruling:
        """Rule on one value from each run, and the third run's if it has one there."""
        if clues.may_be_own:
            ours, theirs = (marks.kind_of(token) for marks, token in zip(self.marks[:2], tokens, strict=False))
            if ours and ours is theirs:
                return Ruling(ours)
            if all(marks.may_be_an_uptime(token) for marks, token in zip(self.marks, tokens, strict=False)):
                clues = clues._replace(looks=clues.looks or NoiseKind.DATES)
        return self._by_experiment(tokens, clues) if tokens[2:] else self._by_trust(tokens, clues.looks, clues.spot)
