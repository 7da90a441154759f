"""Say how far a comparison of two models has looked, and what it could not tell from rounding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rngtrace.format.sketches import Quantity
from rngtrace.numerics.gaps import Comparer, layout_of
from rngtrace.numerics.judging import Judgement
from rngtrace.numerics.sizes import share, subject_of
from rngtrace.numerics.trainers import SeenStep
from rngtrace.words import listing, plural

_APART = 0.5  # outputs that differ by this much have nothing left in common


def divide_batches_alike(comparer: Comparer, only_evaluation: bool = False) -> bool:
    """Return whether each process calls its model equally often, and on as many rows."""

    def sizes(step: SeenStep) -> list[int]:
        return [size for _, trains, size in layout_of(step) if not (trains and only_evaluation)]

    ours, theirs = comparer.trainers
    has_the_same_ranks = only_evaluation or len(ours.processes) == len(theirs.processes)
    return has_the_same_ranks and all(sizes(step.steps[0]) == sizes(step.steps[1]) for step in comparer.steps)


def came_apart_at(judgement: Judgement) -> int | None:
    return next((step for step, error in judgement.outputs.items() if error > _APART), None)


def doubts(judgements: Sequence[Judgement]) -> Iterator[str]:
    for judgement in judgements:
        steps = judgement.comparer.steps
        ends = [gap for step in steps for gap in (*step.gradients, *step.updates)] or [
            gap for step in steps for gap in step.forward if gap.quantity is Quantity.OUTPUT
        ]
        has_weights = any(trainer.weights for trainer in judgement.comparer.trainers)
        if not ends or (has_weights and not judgement.comparer.weights and not judgement.outputs):
            yield "no gradient or output of one model could be paired with one of the other's"
        elif broken := next((gap for gap in ends[::-1][:1] if not gap.sketches[0].is_finite), None):
            yield f"{subject_of(broken)} ends up with a NaN or an infinity in both, so it could not be compared"
        elif step := came_apart_at(judgement):
            yield (
                f"by step {step:,} the models have come apart, as they also do if one's weights are moved a little; "
                "nothing differed by more before, so compare fewer steps"
            )


def _how_far(judgement: Judgement) -> str:
    steps = judgement.comparer.steps
    trained = [step.number for step in steps if step.weights]
    modules = {gap.names[0] for step in steps for gap in step.forward if gap.quantity is Quantity.OUTPUT}
    seen = f"looked at {plural(len(modules), 'module')} and {plural(len(judgement.comparer.weights), 'weight')}"
    total = min(
        filter(None, (each.steps_taken for each in judgement.comparer.trainers)), default=max(trained, default=0)
    )
    if not trained:
        return f"{seen}, which were not trained"
    if len(trained) >= total:
        return f"{seen} at {'the one step' if total == 1 else f'each of {total:,} steps'}"
    return f"{seen} at {len(trained):,} of {total:,} steps, and at the others only at the data, outputs and rates"


def _what_could_hide(judgement: Judgement) -> Iterator[str]:
    if not judgement.allowed:
        return
    first, last = next(iter(judgement.allowed.values())), max(judgement.allowed.values())
    text = f"a fault that moves the model's output by less than {share(first)} can't be told from rounding"
    yield f"{text}; later in the run that grows to {share(last)}" if last > 2 * first else text


def _left_out(judgement: Judgement, names: Sequence[str]) -> Iterator[str]:
    for run, trainer in enumerate(judgement.comparer.trainers):
        paired = {twins[run] for twins in judgement.comparer.weights}
        if alone := [f"`{name}`" for name in trainer.weights if name not in paired]:
            yield f"not compared, having no counterpart: {listing(alone)} in {names[run]}"
    if judgement.harmless:
        yield f"what differs and goes no further was let pass: {listing(map(subject_of, judgement.harmless.values()), 3)}"
    if judgement.harmless_settings:
        yield f"the optimizers differ in {listing(judgement.harmless_settings)}, by no more in effect than rounding"


def caveats(judgements: Sequence[Judgement], names: Sequence[str], can_be_run: bool) -> Iterator[str]:
    """The first pair of ranks stands for all."""
    for judgement in judgements[:1]:
        yield _how_far(judgement)
        yield from _what_could_hide(judgement)
        yield from _left_out(judgement, names)
        if gap := judgement.tipped:
            jump = f"{subject_of(gap)} jumps to {share(gap.error)} {'at' if gap.trains else 'before'} step {gap.step:,}"
            if can_be_run:
                yield f"{jump}, as it also does if one program's weights are moved a little"
            else:
                yield f"{jump}, which rounding can do at a ReLU or the like; give one side as a command to have that tested"
