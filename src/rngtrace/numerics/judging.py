"""Find the first array that differs by more than rounding explains.

No fixed tolerance can do that. Rounding grows from layer to layer and from step to step, until it is larger than many
a fault. But it grows gradually, and a fault comes as a jump. So each array may be ten times as far from its twin as
the furthest of these: one rounding of the coarsest type, what it was computed from, and itself in earlier steps.

Two things make a jump that is no fault. An array may differ where nothing reads it, as at padded positions; so a jump
counts only if it reaches the gradients, or without those the model's output. And rounding itself jumps, where it tips
a ReLU or an argmax over, or where two large numbers cancel. That is settled by a control: one of the programs is run
again with its weights moved by a few roundings, and whatever that does to an array, rounding may do too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rngtrace.format.sketches import EARLIER, ROUNDING, Quantity
from rngtrace.numerics.gaps import Comparer, Gap, OtherSetting, StepGaps, overall
from rngtrace.numerics.twins import as_copied

JUMP = 10
MARGIN = 4  # over what a control shows
_REACH = 10  # a difference has reached an array that differs by a tenth as much
_LONGER_SUMS = 4  # a gradient is a sum over the whole batch
_IDLE_WEIGHTS = 3  # Adam moves the weights apart most where they matter least
_A_KINK = 0.1  # what one is allowed to do to a gradient, if there can be no control
_SAME_SETTING = 1e-6
_SHOWS_ANY_SETTING = 1e-3  # an update that agrees to this was made with the same settings, in effect


def usual_error(kind: str) -> float:
    """Return what one layer's rounding comes to. The short types are summed in float32, and the long in themselves."""
    return ROUNDING[kind] * (1 if ROUNDING[kind] > ROUNDING["float32"] else 1024 if kind == "float64" else 32)


def jitter_for(kind: str) -> float:
    """Return how far a control's weights are moved. It must tip over far more than rounding does, to be sure to."""
    return usual_error(kind) * (2 if ROUNDING[kind] > ROUNDING["float32"] else 4)


class Expected(NamedTuple):
    gap: Gap
    upstream: float  # the error of what it was computed from
    allowed: float


class Excess(NamedTuple):
    comparer: Comparer
    step: StepGaps
    gap: Gap
    allowed: float
    last_agreed: Gap | None = None
    setting: OtherSetting | None = None  # if the update itself could not be told from rounding


def _is_behind_a_kink(gap: Gap, step: StepGaps, comparer: Comparer) -> bool:
    """None of the model's lies between its last layer's weights and the loss."""
    is_in_an_earlier_layer = any(gap is each for each in (step.gradients or step.updates)[2:])
    return is_in_an_earlier_layer and any(trainer.has_kinks for trainer in comparer.trainers)


def is_worth_another_control(excess: Excess) -> bool:
    return excess.gap.error < 2 * excess.allowed or _is_behind_a_kink(excess.gap, excess.step, excess.comparer)


class _Expectations:
    """What each array may differ by, given all that came before it."""

    def __init__(self, usual: float) -> None:
        self._usual, self._weights, self._produced = usual, 0.0, 0.0
        self._history: dict[Hashable, float] = defaultdict(float)
        self._times_exact: dict[Hashable, int] = defaultdict(int)
        self._in_call: dict[int, float] = defaultdict(float)
        self._in_step = 0.0
        self._gradients: dict[str, float] = {}

    def _is_data(self, gap: Gap) -> bool:
        """An input is taken for data once it has been the same for two steps, or if no model has run before it."""
        is_given = gap.is_outermost and gap.quantity is Quantity.INPUT
        is_exact = self._times_exact[gap.key()] >= 2 and self._history[gap.key()] <= as_copied(*gap.sketches)
        return gap.quantity is Quantity.FIRST_WEIGHT or (is_given and (is_exact or not self._produced))

    def of(self, gap: Gap) -> Expected:
        if self._is_data(gap):
            return Expected(gap, ROUNDING["float32"], as_copied(*gap.sketches))
        upstream = max(self._usual, self._weights / _IDLE_WEIGHTS)
        if gap.quantity in (Quantity.GRADIENT, Quantity.UPDATE):
            least = _LONGER_SUMS * self._usual if self._usual < ROUNDING["float16"] else 0
            upstream = max(upstream, least, self._in_step, self._gradients.get(gap.names[0], 0))
        elif gap.is_outermost and gap.quantity is Quantity.INPUT:
            upstream = max(upstream, self._produced, as_copied(*gap.sketches) / JUMP)
        else:
            upstream = max(upstream, self._in_call[gap.call])
        return Expected(gap, upstream, JUMP * max(upstream, self._history[gap.key()]))

    def accept(self, gap: Gap) -> None:
        key = gap.key()
        self._history[key] = max(self._history[key], gap.error)
        if gap.quantity is Quantity.GRADIENT:
            self._gradients[gap.names[0]] = gap.error
        elif gap.quantity in (Quantity.INPUT, Quantity.OUTPUT):
            self._times_exact[key] += 1
            self._in_call[gap.call] = max(self._in_call[gap.call], gap.error)
            self._in_step = max(self._in_step, gap.error if gap.trains else 0)
            if gap.quantity is Quantity.OUTPUT:
                self._produced = max(self._produced, gap.error, self._usual)

    def meet_weights(self, gaps: Sequence[Gap]) -> None:
        self._weights = max(self._weights, overall(gaps))

    def end_step(self, step: StepGaps) -> None:
        self.meet_weights(step.weights)
        self._in_call.clear()
        self._in_step, self._gradients = 0.0, {}


class Control:
    """How a program differs from itself once its weights have been moved a little."""

    def __init__(self, comparers: Sequence[Comparer], run: int, jitter: float) -> None:
        """`run` says which of the two programs it is."""
        self._run, self._tips_often = run, jitter >= ROUNDING["float16"]
        self._seen: dict[Hashable, list[Expected]] = defaultdict(list)
        self.moved_settings = {each.name for c in comparers for step in c.steps for each in step.settings}
        for comparer in comparers:
            expectations = _Expectations(jitter)
            for step in comparer.steps:
                for gap in (*step.forward, *step.gradients, *step.updates):
                    self._seen[gap.key()].append(expectations.of(gap))
                    expectations.accept(gap)
                expectations.end_step(step)

    def allows(self, expected: Expected, may_have_tipped: bool) -> float:
        """Scale what the control shows to the push that rounding has given, which is most often far smaller.

        A magnified error shrinks with the push. A jump shrinks far less, since fewer values tip, but each as far.
        """
        gap, most = expected.gap, 0.0
        for seen in self._seen.get(gap.key(self._run), ()):
            if seen.gap.step <= 2 * gap.step + 8:
                push = expected.upstream / seen.upstream
                has_jumped = may_have_tipped and (self._tips_often or seen.gap.error > JUMP * seen.upstream)
                most = max(most, seen.gap.error * (max(push, push ** (1 / 3)) if has_jumped else push))
        return MARGIN * most


@dataclass
class Judgement:
    """What has been found of one pair of trainers, up to the first excess."""

    comparer: Comparer
    excess: Excess | None = None
    allowed: dict[int, float] = field(default_factory=dict)  # at each step, for the outputs of the model
    outputs: dict[int, float] = field(default_factory=dict)  # their largest error
    largest: float = 0.0  # of any array that was let pass
    harmless: dict[Hashable, Gap] = field(default_factory=dict)  # jumps that went no further
    harmless_settings: dict[str, OtherSetting] = field(default_factory=dict)
    tipped: Gap | None = None  # the first jump that was put down to rounding


class _Judge:
    def __init__(self, comparer: Comparer, control: Control | None, can_have_a_control: bool) -> None:
        self._comparer, self._control, self._is_lenient = comparer, control, not can_have_a_control
        self._expectations, self.found = _Expectations(usual_error(comparer.type)), Judgement(comparer)
        self._last_agreed: Gap | None = None

    def _allowed(self, gap: Gap, step: StepGaps) -> float:
        expected = self._expectations.of(gap)
        if gap.error <= expected.allowed:
            return expected.allowed
        if self._control:
            return max(expected.allowed, self._control.allows(expected, may_have_tipped=self.found.largest > 0))
        if not self._is_lenient:
            return expected.allowed
        return max(
            MARGIN * expected.allowed,
            _A_KINK if self.found.largest and _is_behind_a_kink(gap, step, self._comparer) else 0,
        )

    def _lasts(self, gap: Gap, step: StepGaps) -> bool:
        backward = step.gradients or step.updates
        if gap.trains and gap.call != EARLIER and backward:
            ends, reached = backward, overall(backward)
        elif gap._replace(trains=True).key() in self.found.harmless:
            return False
        else:
            outputs = (each for each in step.forward if each.is_outermost and each.quantity is Quantity.OUTPUT)
            ends = [each for each in outputs if each.call == gap.call or gap.quantity is Quantity.FIRST_WEIGHT]
            reached = max((each.error for each in ends), default=gap.error)
        return reached > min(gap.error, 1) / _REACH or any(each.error > self._allowed(each, step) for each in ends)

    def _accept(self, gap: Gap) -> None:
        if gap.error > self._expectations.of(gap).allowed:
            self.found.tipped = self.found.tipped or gap
        self._expectations.accept(gap)
        self._last_agreed, self.found.largest = gap, max(self.found.largest, gap.error)

    def _forward(self, step: StepGaps) -> Iterator[Excess]:
        found = self.found
        for gap in step.forward:
            if gap.error <= (allowed := self._allowed(gap, step)):
                self._accept(gap)
                if gap.quantity is Quantity.OUTPUT and gap.is_outermost:
                    found.allowed[step.number] = max(found.allowed.get(step.number, 0), allowed)
                    found.outputs[step.number] = max(found.outputs.get(step.number, 0), gap.error)
            elif self._lasts(gap, step):
                yield Excess(self._comparer, step, gap, allowed, self._last_agreed)
            else:
                found.harmless.setdefault(gap.key(), gap)

    def _settings(self, step: StepGaps) -> Iterator[Excess]:
        """Settings are not rounded, so they show a wrong schedule however far the weights have drifted."""
        updates, moved = {gap.names: gap for gap in step.updates}, self._control.moved_settings if self._control else ()
        for setting in step.settings:
            gap, known = updates.get(setting.weight), self.found.harmless_settings.get(setting.name)
            if gap and setting.error > _SAME_SETTING and setting.name not in moved:
                allowed = self._expectations.of(gap).allowed
                if allowed > _SHOWS_ANY_SETTING and not (known and known.values == setting.values):
                    yield Excess(self._comparer, step, gap, allowed, setting=setting)
                self.found.harmless_settings[setting.name] = setting

    def _unseen_steps(self, step: StepGaps) -> Iterator[Excess]:
        """Of the steps that were not recorded, the weights show what is left."""
        allowed = JUMP * max(self.found.largest, usual_error(self._comparer.type))
        if overall(step.weights) > allowed:
            yield Excess(self._comparer, step, max(step.weights, key=lambda gap: gap.error), allowed)

    def excesses(self) -> Iterator[Excess]:
        last = 0
        for step in self._comparer.steps:
            firsts = [gap for gap in step.forward if gap.quantity is Quantity.FIRST_WEIGHT]
            self._expectations.meet_weights([gap for gap in firsts if gap.error <= as_copied(*gap.sketches)])
            yield from self._forward(step)
            for gap in (*step.gradients, *step.updates):
                if gap.error > (allowed := self._allowed(gap, step)):
                    yield Excess(self._comparer, step, gap, allowed, self._last_agreed)
                self._accept(gap)
            yield from self._settings(step)
            yield from self._unseen_steps(step) if step.number > last + 1 else ()
            self.found.largest, last = max(self.found.largest, overall(step.weights)), step.number
            self._expectations.end_step(step)


def judge(comparer: Comparer, control: Control | None = None, can_have_a_control: bool = True) -> Judgement:
    walker = _Judge(comparer, control, can_have_a_control)
    walker.found.excess = next(walker.excesses(), None)
    return walker.found
