"""`compare --close`: judge the numbers that two programs print, write, return or probe."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rngtrace.diagnosis.comparison import Comparison
from rngtrace.diagnosis.evidence import Closeness
from rngtrace.format.sketches import ROUNDING, WHOLE, coarsest
from rngtrace.numerics import coverage
from rngtrace.numerics.numbers import NumberGap, Unpaired
from rngtrace.numerics.sizes import share
from rngtrace.numerics.tolerance import Tolerance, is_a_near_count
from rngtrace.numerics.variables import VariableGap, Variables, first_jump
from rngtrace.report.findings import Size
from rngtrace.results.outcome import Outcome
from rngtrace.results.text.noise import reads_a_clock
from rngtrace.results.text.tokens import Form
from rngtrace.rules import stream_shifted
from rngtrace.rules._rule import Cause, TwoCommands
from rngtrace.rules.beyond_rounding import NumberDiffers
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import runnable, watch_variables
from rngtrace.steps._control import with_a_control
from rngtrace.steps._step import Progress, Step
from rngtrace.steps._what_moves import less_timings, moved_by_rounding, moved_by_the_model, numbers_between
from rngtrace.words import listing

_NAME_THEM = "name the lines that must match with --result REGEX"


class _Ruled(NamedTuple):
    progress: Progress
    tolerance: Tolerance
    left: Sequence[NumberGap]  # to be held against that tolerance
    variable: VariableGap | None = None


def _places(found: Sequence[NumberGap | Unpaired]) -> str:
    return listing((each.where for each in found), 3)


def _not_judged(progress: Progress, why: str) -> Progress:
    closeness = progress.closeness and progress.closeness._replace(is_complete=False)
    return replace(progress, closeness=closeness).with_caveats(f"not judged, since {why}")


def _may_be_a_setting(gap: NumberGap) -> bool:
    has_a_unit = gap.tokens is not None and gap.tokens[0].form not in (Form.NUMBER, Form.DIGEST)
    return not gap.is_named and (gap.type == WHOLE or has_a_unit or gap.looks_measured)


def _may_be_of_a_share(gap: NumberGap, progress: Progress) -> bool:
    """With another division of the batch, a printed loss is often that of one micro-batch or one rank."""
    comparers = [each.comparer for each in progress.judgements]
    are_alike = all(coverage.divide_batches_alike(each, only_evaluation=gap.is_of_an_evaluation) for each in comparers)
    return not (are_alike or gap.is_named or gap.is_an_array)


def _less_shares(progress: Progress, gaps: list[NumberGap]) -> tuple[Progress, list[NumberGap]]:
    shares = {gap.spot: gap for gap in gaps if _may_be_of_a_share(gap, progress)}
    if shares:
        where = _places([gap for gap in gaps if gap.spot in shares])
        progress = _not_judged(progress, f"it may be of one share of the batch: {where}; {_NAME_THEM}")
    return progress, [gap for gap in gaps if gap.spot not in shares]


def _settings_among(
    runner: Runner, progress: Progress, unsure: Sequence[NumberGap | Unpaired]
) -> tuple[Progress, Collection[Hashable]]:
    moved = moved_by_the_model(runner, progress) if unsure else set()
    results = {each.where for each in unsure if each.spot in moved}  # a line with other words has two spots
    settings = {each.spot: each for each in unsure if each.where not in results}
    if settings:
        why = "does not follow the model, like a setting" if runnable(progress) else "may be a setting or a timing"
        progress = _not_judged(progress, f"it {why}: {_places(list(settings.values()))}")
    return progress, settings


def _with_other_words(progress: Progress, words: Sequence[Unpaired], shown: Collection[Hashable]) -> Progress:
    if steady := [each for each in words if each.spot not in shown]:
        return progress.with_doubts(f"the models agree, but more than a number differs in {_places(steady)}")
    return _not_judged(progress, f"a few roundings change it too: {_places(words)}") if words else progress


def _beside_models(runner: Runner, progress: Progress, beyond: list[NumberGap], unpaired: list[Unpaired]) -> _Ruled:
    progress, beyond = _less_shares(progress, beyond)
    unsure: list[NumberGap | Unpaired] = [*filter(_may_be_a_setting, beyond), *(u for u in unpaired if not u.is_named)]
    progress, settings = _settings_among(runner, progress, unsure)
    beyond = [gap for gap in beyond if gap.spot not in settings and not is_a_near_count(gap)]
    words = [each for each in unpaired if each.spot not in settings]
    shown: Mapping[Hashable, float] = {}
    if beyond or words:
        progress = progress if progress.controls else with_a_control(runner, progress)
        shown = moved_by_rounding(progress)
    tolerance = Tolerance.after(progress.judgements)._replace(shown=shown)
    return _Ruled(_with_other_words(progress, words, shown), tolerance, beyond)


def _to_watch(progress: Progress) -> list[int]:
    """A time differs too, so a program that reads a clock is watched twice. So is one beside a stored run."""
    runs = runnable(progress)
    return [*runs, *runs[:1]] if len(runs) == 1 or reads_a_clock(progress.traces[0], on_users_line=True) else runs


def _without_models(runner: Runner, progress: Progress, beyond: list[NumberGap], unpaired: list[Unpaired]) -> _Ruled:
    tolerance, can_run = Tolerance.after(()), runnable(progress)
    unsure = {gap.spot: gap for gap in beyond if is_a_near_count(gap) or (gap.looks_measured and not can_run)}
    rest: list[NumberGap | Unpaired] = [*unsure.values(), *unpaired]
    if rest:
        progress = progress.with_doubts(
            f"what differs in {_places(rest)} is no rounded number; if it is meant, {_NAME_THEM}"
        )
    beyond = [gap for gap in beyond if gap.spot not in unsure or not (is_a_near_count(gap) or gap.looks_measured)]
    if beyond and can_run and (watched := watch_variables(runner, progress, _to_watch(progress))):
        variables = Variables(*(each.values for each in watched))
        tolerance = tolerance._replace(type=coarsest((variables.type, "float64")))
        variable = first_jump(variables.gaps(), tolerance.type) if len(can_run) == 2 else None
        return _Ruled(progress, tolerance, beyond, variable)
    if beyond and not tolerance._replace(type="float32").exceeded_by(beyond):
        doubt = f"{beyond[0].where} differs by {share(beyond[0].error)}, which is rounding only if float32 was used"
        return _Ruled(progress.with_doubts(f"{doubt}; probe an array, or give both sides as commands"), tolerance, ())
    return _Ruled(progress, tolerance, beyond)


def _causes(ruled: _Ruled, gap: NumberGap) -> list[Cause]:
    (first, second), names = ruled.progress.traces, ruled.progress.question.names
    if not ruled.progress.judgements and first.counts_draws and second.counts_draws:
        if shifted := stream_shifted.find(TwoCommands(first, second, Outcome(), names)):
            return shifted
    return [NumberDiffers(gap, ruled.tolerance.allows(gap), ruled.tolerance.type_of(gap), ruled.variable, names)]


def _as_rounding(progress: Progress, gaps: Sequence[NumberGap], tolerance: Tolerance) -> Progress:
    if not (progress.closeness and gaps):
        return progress
    largest = max(gaps, key=lambda gap: gap.error * (gap.error < tolerance.allows(gap)))
    kind = coarsest(map(tolerance.type_of, gaps))
    amount = f"at most {share(largest.error)}, in {largest.where}" if largest.error else "only the last printed digit"
    size = progress.size or Size([amount], largest.error, True)
    progress = replace(progress, closeness=progress.closeness._replace(is_exact=False), size=size)
    least = tolerance.for_numbers or ROUNDING[kind] ** 0.5
    return progress.with_caveats(
        f"a number in the results may be off by {share(least)}, and pass for rounding in {kind}"
    )


def judge_numbers(runner: Runner, progress: Progress) -> Progress:
    numbers, tolerance = numbers_between(progress, *progress.traces), Tolerance.after(progress.judgements)
    rounded = [gap for gap in numbers.gaps if gap.error <= tolerance.allows(gap)]
    beyond = less_timings(runner, progress, tolerance.exceeded_by(numbers.gaps))
    ruled = (_beside_models if progress.judgements else _without_models)(runner, progress, beyond, numbers.unpaired)
    if not (gap := next(iter(ruled.tolerance.exceeded_by(ruled.left)), None)):
        return _as_rounding(ruled.progress, [*rounded, *ruled.left], ruled.tolerance)
    size = progress.size or Size([f"{share(gap.error)} in {gap.where}"], gap.error, False)
    comparison = Comparison([*progress.comparison.known, *_causes(ruled, gap)])
    return replace(ruled.progress, closeness=Closeness(gap.where, gap.texts), size=size, comparison=comparison)


def _is_wanted(progress: Progress) -> bool:
    is_open = progress.closeness is not None and progress.closeness.beyond is None
    return is_open and not any(map(coverage.came_apart_at, progress.judgements))


STEP = Step(judge_numbers, _is_wanted, is_required=True)
