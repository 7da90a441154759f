"""`compare --close`: judge the numbers that two programs print, write, return or probe.

Where their models have agreed, a number may differ by as much as the models' outputs do, or as a control shows. With
no model, it must agree in half the digits of the coarsest type that the programs compute in.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rngtrace.diagnosis.comparison import Comparison
from rngtrace.diagnosis.evidence import Closeness
from rngtrace.format.sketches import ROUNDING, WHOLE, coarsest
from rngtrace.numerics import coverage
from rngtrace.numerics.judging import JUMP, MARGIN, usual_error
from rngtrace.numerics.numbers import NumberGap, Numbers, numbers_of
from rngtrace.numerics.sizes import share
from rngtrace.numerics.variables import VariableGap, Variables, first_jump
from rngtrace.report.findings import Size
from rngtrace.results.outcome import Outcome
from rngtrace.results.text.noise import reads_a_clock
from rngtrace.results.text.tokens import Form
from rngtrace.rules import stream_shifted
from rngtrace.rules._rule import Cause, TwoCommands
from rngtrace.rules.beyond_rounding import NumberDiffers
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import run_aside, runnable, watch_variables
from rngtrace.steps._control import with_a_control
from rngtrace.steps._noise import STRETCH, with_slower_clocks
from rngtrace.steps._step import Progress, Step
from rngtrace.words import listing

_A_FEW_MORE = 0.05  # rounding can change a count of iterations, or of right answers, by so much


class _Tolerance(NamedTuple):
    type: str  # the coarsest that is known to be in use
    of_outputs: float = 0.0  # the largest error of the models' outputs, if there are any
    of_arrays: float = 0.0  # the same for their weights and gradients
    shown: dict[Hashable, float] | None = None  # by a control, for each spot

    def type_of(self, gap: NumberGap) -> str:
        return coarsest((self.type, gap.type, "float64"))

    def allows(self, gap: NumberGap) -> float:
        rounding = ROUNDING[self.type_of(gap)]
        if gap.type != WHOLE and gap.size < min(rounding, ROUNDING["float32"]) ** (2 / 3):  # a zero, as of a residual
            return gap.error
        if not self.of_outputs:
            return float(rounding**0.5)
        usual = max(usual_error(self.type_of(gap)), self.of_arrays if gap.is_an_array else self.of_outputs)
        return max(JUMP * usual, MARGIN * (self.shown or {}).get(gap.spot, 0))

    def exceeded_by(self, gaps: Sequence[NumberGap]) -> list[NumberGap]:
        return [gap for gap in gaps if gap.error > self.allows(gap)]


def _tolerance(progress: Progress) -> _Tolerance:
    if not progress.judgements:
        return _Tolerance("float64")
    kind = coarsest(each.comparer.type for each in progress.judgements)
    largest = max(each.largest for each in progress.judgements)
    outputs = max((error for each in progress.judgements for error in each.outputs.values()), default=largest)
    return _Tolerance(kind, max(outputs, usual_error(kind)), largest)


def _arguments(progress: Progress) -> set[str]:
    """Return the words that only one of two commands has."""
    one, other = (set(each.action) if isinstance(each.action, list) else set() for each in progress.programs)
    return one ^ other


def _is_stretched(gap: NumberGap) -> bool:
    one, other = sorted(abs(token.number or 0) for token in gap.tokens) if gap.tokens else (0, 0)
    return 0 < (STRETCH - 1) * one < other < (STRETCH + 1) * one


def _less_timings(runner: Runner, progress: Progress, gaps: list[NumberGap]) -> list[NumberGap]:
    """Drop what measures the run. That changes when the clocks go slower, unless it has too few digits to."""
    run = next((run for run in runnable(progress) if reads_a_clock(progress.traces[run])), None)
    if run is None or all(gap.is_an_array for gap in gaps):
        return gaps
    with runner.until_stopped():
        trace, purpose = progress.traces[run], "with slower clocks, to tell timings from results"
        slow = run_aside(runner, progress, run, purpose, with_slower_clocks(trace)).trace
        moved = numbers_of(trace, slow, _arguments(progress)).gaps
        timed = {gap.spot for gap in moved if gap.looks_measured or _is_stretched(gap)}
        timed |= {gap.spot for gap in gaps if gap.looks_measured and gap.tokens and gap.tokens[0].is_coarse}
        return [gap for gap in gaps if gap.spot not in timed]
    return gaps


def _shown_by_a_control(progress: Progress) -> dict[Hashable, float]:
    shown: dict[Hashable, float] = defaultdict(float)
    for control in progress.controls:
        for gap in numbers_of(progress.traces[control.run], control.trace, _arguments(progress)).gaps:
            shown[gap.spot] = max(shown[gap.spot], gap.error)
    return shown


def _may_be_meant(gap: NumberGap, progress: Progress) -> bool:
    """Return whether it can differ although the programs do the same sums, for a reason that no run could show."""
    if gap.looks_measured and len(runnable(progress)) == 0:
        return True
    if not progress.judgements:
        is_near = gap.error <= _A_FEW_MORE or gap.error * gap.size < 1.5
        return gap.type == WHOLE and is_near and not gap.is_an_array
    if gap.is_named:
        return False
    # With another division of the batch, a printed loss is often that of one share.
    is_divided_otherwise = not all(coverage.divide_batches_alike(each.comparer) for each in progress.judgements)
    has_a_unit = gap.tokens is not None and gap.tokens[0].form not in (Form.NUMBER, Form.DIGEST)
    return gap.type == WHOLE or has_a_unit or (is_divided_otherwise and not gap.is_an_array)


def _to_watch(progress: Progress) -> list[int]:
    """A time differs too, so a program that reads a clock is watched twice. So is one beside a stored run."""
    runs = runnable(progress)
    return [*runs, *runs[:1]] if len(runs) == 1 or reads_a_clock(progress.traces[0], on_users_line=True) else runs


def _with_the_rest(progress: Progress, numbers: Numbers, untold: Sequence[NumberGap]) -> Progress:
    """Say what else differs. Beside models that agree, that is most often the settings being printed."""
    if numbers.unpaired_named:
        progress = progress.with_doubts(f"more than numbers differs in {listing(numbers.unpaired_named, 3)}")
    if not (rest := [*(gap.where for gap in untold), *numbers.unpaired]):
        return progress
    text = f"what differs in {listing(rest, 3)} is no rounded number, and can't be judged as one"
    if progress.judgements:
        return progress.with_caveats(text)
    return progress.with_doubts(f"{text}; if it is meant, name the lines that must match with --result REGEX")


def _causes(progress: Progress, gap: NumberGap, tolerance: _Tolerance, variable: VariableGap | None) -> Iterator[Cause]:
    names = progress.question.names
    if not progress.judgements and all(trace.counts_draws for trace in progress.traces):
        if shifted := stream_shifted.find(TwoCommands(progress.traces[0], progress.traces[1], Outcome(), names)):
            yield from shifted
            return
    yield NumberDiffers(gap, tolerance.allows(gap), tolerance.type_of(gap), variable, names)


def _with_a_size(progress: Progress, gaps: Sequence[NumberGap], tolerance: _Tolerance) -> Progress:
    assert progress.closeness
    if not (largest := max(gaps, key=lambda gap: gap.error * (gap.error < tolerance.allows(gap)), default=None)):
        return progress
    kind = coarsest(map(tolerance.type_of, gaps))
    progress = replace(progress, closeness=progress.closeness._replace(is_exact=False))
    amount = f"at most {share(largest.error)}, in {largest.where}" if largest.error else "only the last printed digit"
    progress = replace(progress, size=progress.size or Size([amount], largest.error, True))
    if progress.judgements:
        return progress
    return progress.with_caveats(
        f"a fault that moves a number by less than {share(ROUNDING[kind] ** 0.5)} can't be told from rounding in {kind}"
    )


def judge_numbers(runner: Runner, progress: Progress) -> Progress:
    first, second = progress.traces
    numbers, tolerance, variable = numbers_of(first, second, _arguments(progress)), _tolerance(progress), None
    beyond = tolerance.exceeded_by(numbers.gaps)
    rounded = [gap for gap in numbers.gaps if gap.error <= tolerance.allows(gap)]
    beyond = _less_timings(runner, progress, beyond) if beyond else []
    untold = [gap for gap in beyond if _may_be_meant(gap, progress)]
    beyond = [gap for gap in beyond if not _may_be_meant(gap, progress)]
    if beyond and progress.judgements:
        progress = progress if progress.controls else with_a_control(runner, progress)
        tolerance = tolerance._replace(shown=_shown_by_a_control(progress))
    elif beyond and runnable(progress) and (watched := watch_variables(runner, progress, _to_watch(progress))):
        variables = Variables(*(each.values for each in watched))
        tolerance = tolerance._replace(type=coarsest((variables.type, "float64")))
        variable = first_jump(variables.gaps(), tolerance.type) if len(runnable(progress)) == 2 else None
    elif beyond and not tolerance._replace(type="float32").exceeded_by(beyond):
        doubt = f"{beyond[0].where} differs by {share(beyond[0].error)}, which is rounding only if float32 was used"
        return progress.with_doubts(f"{doubt}; probe an array, or give both sides as commands")
    if not (gap := next(iter(tolerance.exceeded_by(beyond)), None)):
        return _with_the_rest(_with_a_size(progress, [*rounded, *beyond], tolerance), numbers, untold)
    size = progress.size or Size([f"{share(gap.error)} in {gap.where}"], gap.error, False)
    causes = [*progress.comparison.known, *_causes(progress, gap, tolerance, variable)]
    return replace(progress, closeness=Closeness(gap.where, gap.texts), size=size, comparison=Comparison(causes))


def _is_wanted(progress: Progress) -> bool:
    is_open = progress.closeness is not None and progress.closeness.beyond is None
    return is_open and not any(map(coverage.came_apart_at, progress.judgements))


STEP = Step(judge_numbers, _is_wanted, is_required=True)
