"""Say how large the difference between two runs is, where it starts and where it ends."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rngtrace.format.sketches import ROUNDING, WHOLE, Quantity
from rngtrace.model.trace import Trace
from rngtrace.numerics.gaps import Comparer, Gap, StepGaps, overall
from rngtrace.numerics.judging import JUMP, usual_error
from rngtrace.numerics.numbers import gap_between, series_gaps
from rngtrace.numerics.trainers import trainers_in_pairs
from rngtrace.report.findings import ModuleSize, Size, StepSize
from rngtrace.results.kind import Difference
from rngtrace.results.text.tokens import Token, split

_MOST_MODULES = 2000
_ONLY_DIGESTS = "not known, since what differs holds no numbers that were kept"


def share(error: float) -> str:
    """Return an error as people say it."""
    if error >= 1:
        return "100% or more"
    return (
        f"{error:.0%}" if error >= 0.095 else f"{error:.1%}" if error >= 0.001 else f"{error:.0e}".replace("e-0", "e-")
    )


def _float_type(kind: str) -> str:
    return "float32" if kind == WHOLE else kind


def against_rounding(error: float, kind: str, is_known: bool = True) -> tuple[str, bool | None]:
    """Return how an error stands to rounding, and whether it is of that size. A type may hide shorter ones inside."""
    kinds = sorted(
        {_float_type(kind), *(() if is_known and kind == "float64" else ["float32"])}, key=ROUNDING.__getitem__
    )
    if fitting := next((each for each in kinds if error <= JUMP * usual_error(each)), None):
        return f"the size of rounding in {fitting}", True
    if not is_known and error <= JUMP * ROUNDING["bfloat16"]:
        return f"more than one rounding in {kinds[-1]}; half precision, or rounding that has grown, can do that", None
    return f"more than rounding in {kinds[-1]}" if is_known else "far more than rounding", False


def subject_of(gap: Gap, run: int = 0) -> str:
    name = f"`{gap.names[run]}`"
    nouns = {Quantity.FIRST_WEIGHT: "the first value of", Quantity.WEIGHT: "the weight"}
    return f"{nouns.get(gap.quantity, f'the {gap.quantity} of')} {name}"


def _in_order(step: StepGaps) -> list[Gap]:
    return [*step.forward, *step.gradients, *step.weights]


def first_gap(comparers: Sequence[Comparer]) -> tuple[Comparer, StepGaps, Gap] | None:
    """Return the first array that differs at all."""
    firsts = (next(((c, s, gap) for s in c.steps for gap in _in_order(s) if gap.error), None) for c in comparers)
    return min(filter(None, firsts), key=lambda found: found[1].number, default=None)


def _by_step(comparer: Comparer) -> Iterator[StepSize]:
    for step in comparer.steps:
        outputs = [gap for gap in step.forward if gap.is_outermost and gap.quantity is Quantity.OUTPUT]
        if outputs or step.weights:
            yield StepSize(step.number, *(overall(g) if g else None for g in (outputs, step.gradients, step.weights)))


def by_module(step: StepGaps) -> list[ModuleSize]:
    """Return the errors of one step in the order in which they came, with one for each module and quantity."""
    shown = [gap for gap in step.forward if gap.quantity is Quantity.OUTPUT] + (step.gradients or step.weights)
    errors: dict[tuple[str, str, tuple[int, ...]], float] = {}
    for gap in shown:
        key = gap.names[0], gap.quantity.value, gap.slot
        errors[key] = max(errors.get(key, 0), gap.error)
    return [ModuleSize(name, quantity, error) for (name, quantity, _), error in errors.items()][:_MOST_MODULES]


def size_of_training(comparers: Sequence[Comparer], shown: StepGaps | None = None) -> Size | None:
    """`shown` is the step to plot by module, if it is not the first that differs."""
    if not (found := first_gap(comparers)):
        return None
    comparer, step, gap = found
    saw_modules, numbers = any(each.forward for each in comparer.steps), [each.number for each in comparer.steps]
    error = gap.error if saw_modules else overall(step.gradients) or overall(step.weights)
    what = subject_of(gap) if saw_modules else "the gradients" if overall(step.gradients) else "the weights"
    when = f"{'at' if step.number == 1 or step.number - 1 in numbers else 'by'} step {step.number:,}"
    when = "at the end" if step.steps[0].event.is_last else when
    stands, is_rounding = against_rounding(error, comparer.type, saw_modules)
    rows = [f"it starts as {share(error)} in {what} {when}: {stands}"]
    last = next((each for each in reversed(comparer.steps) if each.weights), step)
    if last.number > step.number:
        grown = share(at_last) if (at_last := overall(last.weights)) else "still too small to measure"
        rows.append(f"and is {grown} in the weights by step {last.number:,}")
    shown = shown or step
    usual = usual_error(comparer.type)
    return Size(rows, error, is_rounding, list(_by_step(comparer)), by_module(shown), shown.number, usual)


def _values_that_differ(difference: Difference) -> tuple[Token, Token] | None:
    lines = [each.digest if each and isinstance(each.digest, str) else None for each in difference.pair]
    if (values := difference.describe().values) and None not in values and difference.token is None:
        lines = list(map(str, values))
    if difference.is_in_length or difference.kind.always_counts or not (lines[0] and lines[1]):
        return None
    ours, theirs = split(lines[0]), split(lines[1])
    pairs = [pair for pair in zip(ours.tokens, theirs.tokens, strict=False) if pair[0] != pair[1]]
    first = min(pairs, key=lambda pair: pair[0] != difference.token, default=None)
    return first if ours.shape == theirs.shape else None


def _size_in_a_text(difference: Difference) -> Size | None:
    pair, described = _values_that_differ(difference), difference.describe()
    if not (pair and (measured := gap_between(*pair))):
        return None
    error, size, kind = measured
    if not error and size and pair[0].number is not None:
        error = abs(pair[0].number - (pair[1].number or 0)) / size
        return Size([f"{share(error)} in {described.where}: only its last digit, as rounding can do"], error, True)
    stands, is_rounding = ("it is a whole number", False) if kind == WHOLE else against_rounding(error, kind, False)
    return Size([f"{share(error)} in {described.where}: {stands}"], error, is_rounding)


def _size_in_a_series(first: Trace, second: Trace) -> Size | None:
    if not (gap := next((gap for gap in series_gaps(first, second) if gap.error and not gap.looks_measured), None)):
        return None
    stands, is_rounding = against_rounding(gap.error, gap.type, False)
    return Size([f"{share(gap.error)} in {gap.where}: {stands}"], gap.error, is_rounding)


def size_of(traces: Sequence[Trace], differences: Sequence[Difference]) -> Size:
    """Return it for two runs whose results differ. Without `traces`, their steps don't line up, as in a resume."""
    of_training = size_of_training([Comparer(*pair) for pair in trainers_in_pairs(*traces)]) if traces else None
    of_a_series = _size_in_a_series(*traces) if traces and not of_training else None
    return of_training or of_a_series or next(filter(None, map(_size_in_a_text, differences)), Size([_ONLY_DIGESTS]))
