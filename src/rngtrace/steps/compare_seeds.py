"""Judge whether the seed reaches every stream, in runs that were given different seeds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from rngtrace.diagnosis.comparison import Comparison
from rngtrace.diagnosis.rulebook import RULES
from rngtrace.model import blame
from rngtrace.model.trace import Stream, Trace
from rngtrace.report.findings import Reach, SeedRow, Severity
from rngtrace.results.outcome import outcome_of
from rngtrace.running.runner import Runner
from rngtrace.steps._alike import run_again, unseeded_in
from rngtrace.steps._step import Progress, Step
from rngtrace.streams.seed_reach import SeedReach


def _seed_rows(reach: SeedReach, varying: Iterable[Stream]) -> list[SeedRow]:
    shared = {stream for overlap in reach.overlaps for stream in overlap.streams}
    varies = set(varying)
    counts: Counter[SeedRow] = Counter()
    draws: Counter[SeedRow] = Counter()
    for stream in reach.traces[0].streams:
        if stream.series:
            lineage = {stream, *stream.ancestors()}
            tests = (
                (Reach.ENTROPY, stream.unseeded),
                (Reach.VARIES, lineage & varies),
                (Reach.CONSTANT, stream in reach.constant),
                (Reach.SHARED, lineage & shared),
            )
            status = next((status for status, holds in tests if holds), Reach.FOLLOWS)
            place = blame.seeding(stream.stack) if stream.stack else blame.acting(stream.first_draw.stack)
            row = SeedRow(stream.title, blame.locate(place.site), status)
            counts[row] += 1
            draws[row] += stream.draws
    return [
        row._replace(streams=counts[row], draws=draws[row] if reach.traces[0].counts_draws else None) for row in counts
    ]


def _reaches_any(trace: Trace) -> bool:
    return any(stream.first_use and not stream.unseeded for stream in trace.streams)


def _about_an_idle_seed(progress: Progress) -> str:
    """Word the doubt for a program that draws nothing which was traced."""
    first, *others = progress.traces
    outcomes = [outcome_of(first, other, on_purpose=True) for other in others]
    if all(outcome.has_results and not outcome.differs for outcome in outcomes):
        return "no seed changes anything: every seed gave the same result, and no seeded stream was drawn from"
    return "no seeded stream was drawn from; if the seed goes to native code, see for yourself that the results differ"


def compare_seeds(runner: Runner, progress: Progress) -> Progress:
    # A seed that changes by itself would pass for one that follows the run's seed.
    unstable, doubts, _ = run_again(runner, progress, 0)
    causes, rows = [*unstable, *unseeded_in(*progress.traces)], []
    if all(trace.processes for trace in progress.traces):
        reach = SeedReach(progress.traces, [program.name for program in progress.programs])
        causes += [cause for rule in RULES.values() for cause in rule.across_seeds(reach)]
        rows = _seed_rows(reach, (stream for cause in unstable for stream in cause.streams))
        if all(cause.severity is Severity.NOTE for cause in causes) and not _reaches_any(progress.traces[0]):
            doubts = [*doubts, _about_an_idle_seed(progress)]
    if isinstance(progress.programs[0].action, Trace):
        progress = progress.with_caveats(
            "in stored runs, a seed that changes by itself looks as if it followed the seed"
        )
    return replace(progress.with_doubts(*doubts), comparison=Comparison(causes), seed_rows=rows)


STEP = Step(compare_seeds, is_required=True)
