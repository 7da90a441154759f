"""`compare --close`: judge whether two programs' models differ by rounding alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rngtrace.diagnosis.comparison import Comparison
from rngtrace.diagnosis.evidence import Closeness
from rngtrace.libraries.known import MASKS
from rngtrace.numerics import coverage
from rngtrace.numerics.gaps import Comparer
from rngtrace.numerics.judging import Control, Excess, Judgement, is_worth_another_control, judge
from rngtrace.numerics.sizes import share, size_of_training
from rngtrace.numerics.trainers import trainers_in_pairs, unpaired_trainers
from rngtrace.report.findings import Detail
from rngtrace.results.outcome import Outcome, kinds_in
from rngtrace.rules._rule import Cause
from rngtrace.rules.beyond_rounding import ArrayDiffers, OtherLength, where_it_shows
from rngtrace.rules.stream_shifted import StreamShifted, are_on_other_devices
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import runnable, unseeded_in
from rngtrace.steps._control import with_a_control
from rngtrace.steps._step import Progress, Step
from rngtrace.streams.shifts import Extra, OtherCall, Shift, Shifts
from rngtrace.words import listing

_NO_SKETCHES = "{} was recorded without sketches; record it with `rngtrace run --sketches`"
_OTHER_MASKS = (
    "the commands draw other dropout masks, as another division of the batch or another kernel does, so {} differs; "
    "set dropout to 0 in both to compare the rest"
)


def _first_excess(judgements: Sequence[Judgement]) -> Excess | None:
    return min(filter(None, (each.excess for each in judgements)), key=lambda each: each.gap.step, default=None)


def _judged(runner: Runner, progress: Progress) -> Progress:
    comparers = [Comparer(*pair) for pair in trainers_in_pairs(*progress.traces)]
    can_run = bool(runnable(progress))
    progress = replace(progress, judgements=[judge(each, None, can_run) for each in comparers])
    for number in range(2):
        excess = _first_excess(progress.judgements)
        # A value that rounding has tipped over is tipped again by one of two opposite pushes.
        if not excess or (number and not is_worth_another_control(excess)):
            break
        progress = with_a_control(runner, progress)
        if made := progress.controls:
            pairs = (pair for each in made for pair in trainers_in_pairs(progress.traces[each.run], each.trace))
            control = Control([Comparer(*pair) for pair in pairs], made[0].run, made[0].jitter)
            progress = replace(progress, judgements=[judge(each, control) for each in comparers])
    return progress


def _shift_before(progress: Progress, excess: Excess) -> Shift | None:
    """Return the draw that gave the runs other numbers. Other arguments need not, if the steps after them agreed."""
    steps = excess.comparer.steps
    earlier = [step.steps[0].event.at for step in steps if step.number < excess.gap.step - 1]
    for shift in Shifts(*progress.traces).in_order() if all(t.counts_draws for t in progress.traces) else ():
        draw = shift.in_the_first
        if not shift.is_certain:
            continue
        if draw.track.process is not excess.comparer.trainers[0].processes[0]:
            return shift if excess.gap.is_outermost else None
        at, began = draw.track.positions[min(draw.number, len(draw.track) - 1)], max(earlier, default=0)
        if at <= excess.step.steps[0].event.at and not (isinstance(shift, OtherCall) and at < began):
            return shift
    return None


def _only_masks_differ(shift: Shift, excess: Excess) -> bool:
    """Return whether both have dropout, and can't have been given the same masks."""
    methods = shift.draw.slot.method, shift.other.slot.method
    if not MASKS.issuperset(methods) or are_on_other_devices(shift) or (isinstance(shift, Extra) and shift.is_absent):
        return False
    return methods[0] != methods[1] or not coverage.divide_batches_alike(excess.comparer)


def _with_the_excess(progress: Progress, excess: Excess) -> tuple[Progress, list[Cause]]:
    names, shift, where = progress.question.names, _shift_before(progress, excess), where_it_shows(excess)
    size = size_of_training([excess.comparer], excess.step)
    progress = replace(progress, closeness=Closeness(where), size=size)
    if not shift:
        return progress, [ArrayDiffers(excess, names)]
    if _only_masks_differ(shift, excess):
        return progress.with_doubts(_OTHER_MASKS.format(where)), []
    shows_at = Detail("shows at", None, f"{where}, which differs by {share(excess.gap.error)}")
    return progress, [StreamShifted(shift, names, (), 0, [shows_at])]


def _other_lengths(progress: Progress) -> Iterator[Cause]:
    for trainers in (each.comparer.trainers for each in progress.judgements):
        counts = [trainer.steps_taken for trainer in trainers]
        if None not in counts and counts[0] != counts[1] and not any(t.interrupted for t in progress.traces):
            yield OtherLength(trainers, progress.question.names)
            return


def judge_training(runner: Runner, progress: Progress) -> Progress:
    traces, names = progress.traces, progress.question.names
    causes = unseeded_in(*traces)
    progress = replace(progress, comparison=Comparison(causes))
    stored = [run for run in (0, 1) if run not in runnable(progress) and traces[run].processes]
    if lacking := [names[run] for run in stored if not traces[run].header.sketches]:
        return progress.with_doubts(*map(_NO_SKETCHES.format, lacking))
    if not all(trace.processes for trace in traces):
        return progress
    kinds = tuple(k for k in kinds_in(traces[0]) if k in kinds_in(traces[1]) and any(map(k.is_worth_listing, traces)))
    progress = _judged(runner, replace(progress, outcome=Outcome(kinds)))
    if excess := _first_excess(progress.judgements):
        progress, found = _with_the_excess(progress, excess)
    else:
        found = list(_other_lengths(progress))
        size = size_of_training([each.comparer for each in progress.judgements])
        closeness = Closeness("the number of updates" if found else None, is_exact=size is None)
        progress = replace(progress, closeness=closeness, size=size)
        progress = progress.with_doubts(*coverage.doubts(progress.judgements))
        progress = progress.with_caveats(*coverage.caveats(progress.judgements, names, bool(runnable(progress))))
        if unpaired := unpaired_trainers(*traces):
            progress = progress.with_doubts(f"the model in {listing(unpaired)} has no counterpart to be compared with")
    return replace(progress, comparison=Comparison([*causes, *found]))


STEP = Step(judge_training, is_required=True)
