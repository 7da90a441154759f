"""Judge runs that differ on purpose: by their seed, by a setting or an edit, or by a resume."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from rngtrace.diagnosis import diagnose
from rngtrace.diagnosis.diagnose import Comparison, Diagnosis
from rngtrace.model import blame
from rngtrace.model.coverage import Doubt
from rngtrace.model.trace import Stream, Trace
from rngtrace.report.findings import SeedRow, Severity
from rngtrace.results.outcome import Outcome, outcome_of
from rngtrace.rules import seed_ignored, seed_overlap
from rngtrace.rules._rule import Cause
from rngtrace.rules.result_differs import SameDrawsOtherResult, other_surroundings
from rngtrace.rules.state_not_restored import StateNotRestored, place_of
from rngtrace.rules.stream_shifted import StreamShifted
from rngtrace.streams.known import Varies
from rngtrace.streams.results import OtherResult, result_divergences
from rngtrace.streams.resume import Misplaced, Resumption
from rngtrace.streams.resumed_results import resumed_outcome
from rngtrace.streams.runs import RunPair
from rngtrace.streams.seed_reach import Reach, SeedReach
from rngtrace.streams.shifts import Extra, OtherCall, Shift, Shifts

_SAME_STEP = 8  # draws by which a result may show an extra evaluation before its first draw does


def _unseeded(traces: Iterable[Trace]) -> list[Cause]:
    """They were held still or left out, so no result can acquit them; the trace's own evidence has to do."""
    of_each = [[c for c in diagnose.causes_in_one_run(trace) if c.varies is Varies.ENTROPY] for trace in traces]
    causes = diagnose.merge(*of_each)
    for cause in causes:
        if cause.acquittal:
            cause.severity, cause.on_request = Severity.NOTE, True
    return causes


def _concluded(traces: Sequence[Trace], causes: list[Cause], outcome: Outcome | None, *doubts: str) -> Diagnosis:
    diagnosis = diagnose.conclude(traces, Comparison(causes), outcome, guesses=False)
    diagnosis.doubts += map(Doubt, doubts)
    endings = [trace.ending for trace in traces if trace.ending]
    diagnosis.doubts += diagnose.unmatched_results([endings[0], endings[-1]] if endings else [])
    return diagnosis


def _cannot_be_compared(traces: Sequence[Trace]) -> list[str]:
    lacks_draws = any(not trace.counts_draws for trace in traces)
    return ["a run at level `seeds` has no draws to compare; record it at level `draws`"] * lacks_draws


def _comes_first(shift: Shift, result: OtherResult | None) -> bool:
    """Other results lead to other branches, and so to draws that are only an echo."""
    if result is None or result.last_resort or (isinstance(shift, Extra) and shift.is_absent):
        return True
    draw = shift.in_the_first
    if result.process is not draw.track.process:
        return not isinstance(shift, OtherCall)
    return draw.track.positions[draw.number] <= result.at + _SAME_STEP * (not isinstance(shift, OtherCall))


def first_shift(first: Trace, second: Trace, outcome: Outcome, names: Sequence[str]) -> Cause | None:
    shifts = Shifts(first, second)
    results_agree = not outcome.differs and outcome.has_results
    # Other arguments need not move the stream, and a setting that gives them is meant to.
    found = [s for s in shifts.in_order() if not results_agree or (s.is_certain and not isinstance(s, OtherCall))]
    if not found or not (outcome.differs or found[0].is_likely):
        return None
    shift, results = found[0], result_divergences(RunPair(first, second))
    is_structural = isinstance(shift, Extra) and shift.is_absent
    after_entropy = any(
        track.time(0) <= shift.in_the_first.time for track in shifts.loose if track.process in first.processes
    )
    earliest = min(results, key=lambda result: (result.last_resort, result.process.time_at(result.at)), default=None)
    if (after_entropy and not is_structural) or not _comes_first(shift, earliest):
        return None
    cause = StreamShifted(shift, names, list(other_surroundings(first, second)))
    cause.add_echoes(len(found) - 1)
    return cause


def _has_errors(causes: Iterable[Cause]) -> bool:
    return any(cause.severity is not Severity.NOTE for cause in causes)


def _unheld(causes: Iterable[Cause]) -> bool:
    return any(
        not (stream.from_seed or stream.pinned) for cause in causes if _has_errors([cause]) for stream in cause.streams
    )


def compare(first: Trace, second: Trace) -> Diagnosis:
    traces, names = (first, second), ("A", "B")
    causes, outcome = _unseeded(traces), outcome_of(first, second)
    can_compare = first.processes and second.processes and not _cannot_be_compared(traces)
    if can_compare and (shifted := first_shift(first, second, outcome, names)):
        causes.append(shifted)
    elif can_compare and outcome.differs and not _unheld(causes):
        causes += SameDrawsOtherResult.if_telling(traces, outcome, "both commands drew the same numbers up to there")
    diagnosis = _concluded(traces, causes, outcome, *_cannot_be_compared(traces))
    if can_compare and not outcome.has_results:
        diagnosis.caveats.append("only the draws were compared: a stored run holds no result but its probes")
        surroundings = (text for text in other_surroundings(first, second) if not _has_errors(causes))
        diagnosis.doubts += [Doubt(f"{text}, so the same draws may give other numbers") for text in surroundings]
    diagnosis.names, diagnosis.all_clear = names, "both commands use the same random numbers"
    diagnosis.unexplained = "the draws that both make are the same, so the difference lies in the code or the settings"
    return diagnosis


def _by_cause(misplaced: Iterable[Misplaced]) -> list[Cause]:
    groups: dict[Hashable, list[Misplaced]] = defaultdict(list)
    for each in misplaced:
        groups[place_of(each).file_line, each.due.track.stream.library, each.lapse].append(each)
    return [StateNotRestored(alike) for alike in groups.values()]


def check_resume(whole: Trace, first: Trace, second: Trace) -> Diagnosis:
    traces = whole, first, second
    causes, doubts, outcome = _unseeded([whole]), _cannot_be_compared(traces), None
    if all(trace.processes for trace in traces) and not doubts and not second.broke_off:
        resumption, outcome = Resumption(whole, first, second), resumed_outcome(whole, first, second)
        misplaced, reached = resumption.misplaced()
        if not resumption.first_leg_follows:
            doubts.append("the first leg has none of the whole run's streams; give both the same seed")
        elif not reached:
            doubts.append("the resumed run never reaches the draws that the whole run makes after the checkpoint")
        elif misplaced:
            causes += _by_cause(
                each for each in misplaced if each.due.track.stream.root.from_seed or not each.due.track.stream.unseeded
            )
        elif outcome.differs and not _unheld(causes):
            draw = resumption.set_up_differently()
            suspect = blame.acting(draw.slot.stack).location if draw else None
            causes.append(
                SameDrawsOtherResult(
                    (whole, second), outcome, "every stream was where it should be", suspect, resumed=True
                )
            )
    diagnosis = _concluded(traces, causes, outcome, *doubts)
    # A first leg may well end as a crashed job does.
    diagnosis.doubts = [doubt for doubt in diagnosis.doubts if not (doubt.run == 2 and doubt.is_about_the_end)]
    if outcome and not outcome.has_results:
        diagnosis.caveats.append("only the streams were compared, and no result")
    diagnosis.names, diagnosis.all_clear = ("whole", "resumed"), "every stream was where the whole run had it"
    return diagnosis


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
            row = SeedRow(stream.title, blame.locate(place.site), status.value)
            counts[row] += 1
            draws[row] += stream.draws
    return [
        row._replace(streams=counts[row], draws=draws[row] if reach.traces[0].counts_draws else None) for row in counts
    ]


def check_seeds(traces: Sequence[Trace], names: Sequence[str], unstable: Sequence[Cause] = ()) -> Diagnosis:
    causes, rows = _unseeded(traces), []
    if all(trace.processes for trace in traces):
        reach = SeedReach(traces)
        causes += [*seed_ignored.find(reach), *seed_overlap.find(reach, names)]
        rows = _seed_rows(reach, (stream for cause in unstable for stream in cause.streams))
    diagnosis = _concluded(traces, causes, None)
    diagnosis.seed_rows, diagnosis.all_clear = rows, "the seed reaches every stream that matters"
    return diagnosis
