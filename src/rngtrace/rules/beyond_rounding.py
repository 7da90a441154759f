"""`beyond-rounding`: two commands differ by more than the rounding of their types explains."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rngtrace.format.frames import Frame
from rngtrace.format.sketches import EARLIER, Quantity
from rngtrace.model import blame
from rngtrace.model.blame import Place
from rngtrace.numerics.gaps import Gap, OtherSetting
from rngtrace.numerics.judging import Excess
from rngtrace.numerics.numbers import NumberGap
from rngtrace.numerics.sizes import share, subject_of
from rngtrace.numerics.trainers import OF_MODULES, Trainer
from rngtrace.numerics.variables import VariableGap
from rngtrace.report.findings import Detail, DetailKind
from rngtrace.rules._rule import Cause, Explanation, Rule, Wording

CODE = "beyond-rounding"
_HELP = {
    Quantity.FIRST_WEIGHT: "start both from the same weights: give them the same seed and initialiser, or one checkpoint",
    Quantity.INPUT: "compare the code that computes this input in the two programs",
    Quantity.OUTPUT: "compare this module's class, settings and buffers in the two programs, and the end of its forward",
    Quantity.GRADIENT: "the forward pass agrees, so look at what lies between this layer and the loss on the way back: "
    "a detach, a frozen weight, a backward of your own, or an edit to its .grad",
    Quantity.UPDATE: "the gradients agree, so compare the optimizers, and any code that changes the weights by hand",
    Quantity.WEIGHT: "the steps that were looked at agree, so look for something that is done only now and then",
}
_OF_THE_DATA = "the model is given other data: compare how the two programs load, order and prepare it"
_OF_THE_LOSS = (
    "the forward pass agrees, so compare the loss, its labels, what it is divided by, and what is done to the "
    "gradients before the step, such as clipping or zero_grad"
)


def place_of(gap: Gap, trainer: Trainer, run: int) -> Place:
    """Return the line that calls the module, or the smallest module that has the weight."""
    name = gap.names[run]
    if gap.stacks[run]:
        return blame.acting(trainer.stack(gap.stacks[run]))
    if gap.quantity in OF_MODULES:
        return blame.acting(trainer.modules[name].stack if name in trainer.modules else ())
    holders = (module for module in trainer.modules.values() if name in module.facts.weights)
    holder = min(reversed(list(holders)), key=lambda module: len(module.facts.weights), default=None)
    return blame.acting(holder.stack if holder else ())


def _when(gap: Gap, is_last: bool) -> str:
    if gap.quantity is Quantity.FIRST_WEIGHT or (is_last and gap.step == 1):
        return ""
    if gap.call == EARLIER and gap.quantity in OF_MODULES:
        return f" in the steps just before step {gap.step:,}"
    if gap.trains and not is_last:
        return f" at step {gap.step:,}"
    return f" after step {gap.step - 1:,}" if gap.step > 1 else " before the first step"


def where_it_shows(excess: Excess) -> str:
    return subject_of(excess.gap) + _when(excess.gap, excess.step.steps[0].event.is_last)


def _against(error: float, allowed: float, kind: str) -> str:
    return f"by {share(error)}, where rounding in {kind} explains at most {share(allowed)}"


class ArrayDiffers(Cause):
    code = CODE

    def __init__(self, excess: Excess, names: Sequence[str]) -> None:
        self._excess, self._names, gap = excess, names, excess.gap
        trainer, event = excess.comparer.trainers[1], excess.step.steps[1].event
        # The last layer's gradient follows from the loss alone.
        self._is_of_the_loss = gap.quantity is Quantity.GRADIENT and any(gap is g for g in excess.step.gradients[:2])
        place = place_of(gap, trainer, 1)
        if self._is_of_the_loss and event.backward is not None:
            place = blame.acting(trainer.stack(event.backward))
        elif gap.quantity in (Quantity.UPDATE, Quantity.WEIGHT) or not place.stack:
            place = blame.acting(trainer.stack(event.stack))
        super().__init__(place=place, processes=trainer.processes[:1])

    def _in_each(self, one: object, other: object) -> str:
        return f"{one} in {self._names[0]} and {other} in {self._names[1]}"

    def _setting(self, setting: OtherSetting) -> str:
        texts = (value if isinstance(value, str) else f"{value:.6g}" for value in setting.values)
        return f"{setting.name} is {self._in_each(*texts)}"

    def _of_the_module(self) -> Iterator[Detail]:
        gap, trainers = self._excess.gap, self._excess.comparer.trainers
        one, other = (trainer.modules[name].facts for trainer, name in zip(trainers, gap.names, strict=True))
        if gap.quantity is Quantity.OUTPUT:
            yield Detail("class", None, one.type if one.type == other.type else self._in_each(one.type, other.type))
            is_the_users = other.forward and any(
                frame.user and frame.file == other.forward.file for frame in self.place.stack
            )
            yield Detail("its forward", other.forward if is_the_users else None)

    def _of_the_gradients(self) -> Iterator[Detail]:
        excess = self._excess
        gradients, (one, other) = excess.step.gradients, (sketch.norm for sketch in excess.gap.sketches)
        if not (one and other):
            yield Detail("gradient", None, f"there is none in {self._names[bool(one)]}")
        elif abs(other / one - 1) > max(excess.gap.error / 2, 0.01):
            yield Detail("its norm", None, f"{other / one:.3g} times as large in {self._names[1]}")
        count = sum(gap.error > excess.allowed for gap in gradients)
        yield Detail("gradients", None, f"{count:,} of {len(gradients):,} differ by more than that")

    def _details(self) -> Iterator[Detail]:
        gap, last, trainers = self._excess.gap, self._excess.last_agreed, self._excess.comparer.trainers
        theirs = place_of(gap, trainers[0], 0).location
        if gap.names[0] != gap.names[1]:
            yield Detail(f"in {self._names[1]}", None, f"it is called `{gap.names[1]}`")
        if gap.quantity in OF_MODULES:
            yield Detail(
                f"in {self._names[0]}", theirs if theirs != self.place.location else None, "", DetailKind.QUOTED
            )
            yield from self._of_the_module()
        elif gap.quantity is Quantity.GRADIENT:
            yield from self._of_the_gradients()
        elif gap.quantity is Quantity.UPDATE:
            others = (each for each in self._excess.step.settings if each is not self._excess.setting)
            yield from (Detail("setting", None, text) for text in dict.fromkeys(map(self._setting, others)))
        if last and last.step == gap.step and last.quantity is not Quantity.FIRST_WEIGHT:
            text = f"{subject_of(last)}, {f'to {share(last.error)}' if last.error else 'exactly'}"
            yield Detail("last agreed", place_of(last, trainers[1], 1).location, text)

    def wording(self) -> Wording:
        excess, gap = self._excess, self._excess.gap
        if excess.setting:
            message = f"{where_it_shows(excess)} has another setting: {self._setting(excess.setting)}"
            help = "give both optimizers the same settings and the same schedule; a setting is not rounded"
            return Wording(message, help, details=list(self._details()))
        is_data = gap.quantity is Quantity.INPUT and gap.is_outermost
        help = _OF_THE_LOSS if self._is_of_the_loss else _OF_THE_DATA if is_data else _HELP[gap.quantity]
        message = f"{where_it_shows(excess)} differs {_against(gap.error, excess.allowed, excess.comparer.type)}"
        return Wording(message, help, details=list(self._details()))


def variable_details(variable: VariableGap, names: Sequence[str]) -> Iterator[Detail]:
    one, other = variable.values
    if one.location != other.location:
        yield Detail(f"in {names[0]}", one.location, kind=DetailKind.QUOTED)
    if one.text != other.text:
        yield from (
            Detail(f"{name}'s value", None, v.text, DetailKind.PRIVATE)
            for name, v in zip(names, variable.values, strict=True)
        )


def line_of(variable: VariableGap) -> Place:
    return Place((Frame(*variable.values[1].location, user=True),))


def name_of(variable: VariableGap) -> str:
    name = variable.values[1].name
    return name if " " in name else f"`{name}`"


class NumberDiffers(Cause):
    code = CODE

    def __init__(
        self, gap: NumberGap, allowed: float, kind: str, variable: VariableGap | None, names: Sequence[str]
    ) -> None:
        variable = None if gap.stack else variable  # a result that has its own line may lie before any variable
        self._gap, self._allowed, self._type, self._variable, self._names = gap, allowed, kind, variable, names
        super().__init__(place=line_of(variable) if variable else blame.nearest_user(gap.stack))

    def wording(self) -> Wording:
        message = f"{self._gap.where} differs {_against(self._gap.error, self._allowed, self._type)}"
        if not (variable := self._variable):
            help = "compare how the two programs compute it; if it is meant to differ, name the results with --result"
            return Wording(message, help)
        label = f"{name_of(variable)} is the first value to differ by more than rounding: by {share(variable.error)}"
        details = list(variable_details(variable, self._names))
        return Wording(f"{message}; {label}", "compare what this line computes in the two programs", details=details)


class OtherLength(Cause):
    code = CODE

    def __init__(self, trainers: Sequence[Trainer], names: Sequence[str]) -> None:
        self._counts, self._names = [trainer.steps_taken for trainer in trainers], names
        stacks = (trainers[1].stack(step.event.stack) for step in trainers[1].steps.values())
        super().__init__(place=blame.acting(next(filter(None, stacks), ())))

    def wording(self) -> Wording:
        one, other = (f"{count:,} in {name}" for count, name in zip(self._counts, self._names, strict=True))
        return Wording(f"the number of updates is {one} and {other}", "train both for the same number of steps")


RULE = Rule(
    code=CODE,
    rank=115,
    explanation=Explanation(
        "Two commands differ by more than the rounding of their types explains.",
        "Another kernel, precision or division of the batch changes only the last digits, and that error grows "
        "gradually. `compare --close` names the first module, gradient, update or number at which it jumps.",
        """
        import sys

        values = [step / 7 for step in range(1000)]
        mean = sum(values) / len(values)
        if "--port" in sys.argv:
            mean = sum(reversed(values)) / (len(values) - 1)
        print(mean)
        """,
        ("(len(values) - 1)", "len(values)"),
        "compare --close 'python example.py' 'python example.py --port'",
    ),
)
