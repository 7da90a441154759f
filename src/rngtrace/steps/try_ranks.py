"""Test what the ranks' draws have to do with a fault, by giving those draws other numbers.

Where ranks share numbers that seem meant to differ, each rank gets its own. If replicas then part, shares overlap or the
job breaks, the numbers must be shared, and there is no finding. Where ranks have parted, all get the same numbers at one
suspect after another, until a run is free of the fault.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from rngtrace.model.trace import Trace
from rngtrace.rules._ranks import PartedRanks
from rngtrace.rules._rule import Cause
from rngtrace.rules.data_overlap import DataOverlap
from rngtrace.rules.duplicate_stream import SharedByRanks
from rngtrace.running import holds
from rngtrace.running.holds import Hold
from rngtrace.running.plan import Plan, unless_it_hangs
from rngtrace.running.runner import Runner
from rngtrace.steps._step import Progress, Step
from rngtrace.training.data import Flaw
from rngtrace.training.draws import RankDraw
from rngtrace.training.ranks import rank_faults

_MOST_TRIED_ALONE = 4


def _redrawn(runner: Runner, first: Trace, draws: Iterable[RankDraw], for_each_rank: bool) -> Trace:
    sites = dict.fromkeys((draw.site for draw in draws), for_each_rank)
    purpose = "other random numbers on each rank, to see whether that would break the job"
    if not for_each_rank:
        purpose = "the same numbers on every rank, to find the draw that parts them"
    hold = holds.entropy(first) | Hold(tracer={"redrawn": sites})
    return runner.run(Plan(f"with {purpose}", hold, first, unless_it_hangs(first)._replace(is_shown=False))).trace


def _got_as_far(first: Trace, trial: Trace) -> bool:
    return not trial.hung and bool(trial.processes) and (first.broke_off or not trial.broke_off)


def _is_harmed(first: Trace, trial: Trace) -> bool:
    before, now = rank_faults(first), rank_faults(trial)
    have_more_parted = not before.kept_equal <= now.kept_equal
    has_a_new_flaw = not {fault.flaw for fault in now.data} <= {fault.flaw for fault in before.data}
    return have_more_parted or has_a_new_flaw or not _got_as_far(first, trial)


def _harmless_parts(
    runner: Runner, first: Trace, draws: Sequence[RankDraw]
) -> Iterator[tuple[Sequence[RankDraw], Trace]]:
    """Yield the draws at which the ranks may have their own numbers, with the run that showed it. They go by halves."""
    trial = _redrawn(runner, first, draws, for_each_rank=True)
    if not _is_harmed(first, trial):
        yield draws, trial
    elif half := len(draws) // 2:
        yield from _harmless_parts(runner, first, draws[:half])
        yield from _harmless_parts(runner, first, draws[half:])


def _try_shared(runner: Runner, progress: Progress) -> Progress:
    first, known = progress.traces[0], progress.comparison.known
    shared = [cause for cause in known if isinstance(cause, SharedByRanks)]
    draws = list({draw.site: draw for cause in shared for draw in cause.draws}.values())
    if not draws:
        return progress
    harmless = list(_harmless_parts(runner, first, draws))
    free = {draw.site for part, _ in harmless for draw in part}
    cured_data = any(not rank_faults(trial).data for _, trial in harmless)
    same_batches = [c for c in known if isinstance(c, DataOverlap) and c.fault.flaw is Flaw.SAME_BATCHES and cured_data]

    def revised(cause: Cause) -> Cause | None:
        if isinstance(cause, SharedByRanks):
            return cause.once_tested(free, gives_the_same_batches=bool(same_batches))
        return None if cause in same_batches else cause

    return replace(progress, comparison=progress.comparison.with_each(revised))


def _culprit(runner: Runner, first: Trace, cause: PartedRanks) -> RankDraw | None:
    def cures(draw: RankDraw) -> bool:
        trial = _redrawn(runner, first, [draw], for_each_rank=False)
        return _got_as_far(first, trial) and not cause.is_in(trial)

    return next(filter(cures, cause.suspects[:_MOST_TRIED_ALONE]), None)


def try_ranks(runner: Runner, progress: Progress) -> Progress:
    if not runner.starts_processes:  # other numbers may make a job hang, and a function can't be stopped
        return progress
    with runner.until_stopped():
        progress = _try_shared(runner, progress)
        for cause in [each for each in progress.comparison.known if isinstance(each, PartedRanks) and each.suspects]:
            blamed = cause.blaming(_culprit(runner, progress.traces[0], cause))
            known = [blamed if each is cause else each for each in progress.comparison.known]
            progress = replace(progress, comparison=replace(progress.comparison, known=known))
    return progress


STEP = Step(try_ranks, lambda progress: any(isinstance(c, SharedByRanks | PartedRanks) for c in progress.causes))
