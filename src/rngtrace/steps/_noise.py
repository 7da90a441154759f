"""Make the third run, which shows what is noise. `results/text/noise.py` explains it."""

from __future__ import annotations

from collections import Counter

from rngtrace.diagnosis.comparison import causes_in_one_run, causes_in_two_runs
from rngtrace.format.events import SourceKind
from rngtrace.format.pins import SourcePins
from rngtrace.model.trace import SourceSite, Trace
from rngtrace.results.outcome import Outcome, outcome_of
from rngtrace.results.text.noise import NoiseEvidence, Trust, reads_a_clock
from rngtrace.running import pinning
from rngtrace.running.holds import Hold
from rngtrace.running.plan import Plan, Trial, unless_it_hangs
from rngtrace.running.runner import Runner
from rngtrace.search.candidates import reading_counts, sites_of

_TICK = 10**9 // 64  # a float holds this part of a second exactly, and so does a count of microseconds
_NEARBY_LINES = 10
_TIME_OF_DAY = ("time.time", "time.strftime", "time.localtime", "time.gmtime", "time.ctime", "datetime.")


def may_hold_noise(first: Trace, outcome: Outcome) -> bool:
    """Return whether a third run could show something about how these results differ."""
    in_text = [difference for difference in outcome.differences if difference.kind.has_noise]
    return bool(outcome.unproven or any(reads_a_clock(first) or each.is_in_unknown_bytes for each in in_text))


def _later_by(first: Trace, second: Trace) -> int:
    """Return how much later the second run first read the time of day, in an odd number of ticks.

    So whatever is computed from the time itself, and not from a duration, comes out unlike the first run's.
    """
    theirs = {site.key: site for site in sites_of(second, SourceKind.CLOCK) if site.readings}
    sites = (site for site in sites_of(first, SourceKind.CLOCK) if site.call.startswith(_TIME_OF_DAY))
    site = next((site for site in sites if site.key in theirs and site.readings), None)
    later = theirs[site.key].first_time - site.first_time if site else (second.header.time - first.header.time) * 1e9
    return _TICK * (int(later) // _TICK | 1)


def _plan(first: Trace, second: Trial) -> Plan:
    readings = pinning.readings(second.trace, lambda site: site.kind is not SourceKind.CLOCK)
    for process, clocks in pinning.readings(first, lambda site: site.kind is SourceKind.CLOCK).items():
        readings.setdefault(process, {}).update(clocks)
    as_before = second.plan.hold.sources or SourcePins()
    pins = as_before.but(
        readings=readings, gauges=first.notes.gauges, starts=first.notes.starts, later_by=_later_by(first, second.trace)
    )
    return second.plan._replace(
        purpose="with the first run's timings, to tell noise from results",
        hold=second.plan.hold | Hold(pinning.from_outside(second.trace), sources=pins),
        recording=second.plan.recording if second.plan.hold.streams else second.trace,
        stop=unless_it_hangs(first)._replace(is_shown=False),
    )


def _only_restarts_a_timer(site: SourceSite, sites: list[SourceSite], ours: Counter[str], theirs: Counter[str]) -> bool:
    """Return whether it follows a check that is made equally often in both runs, as in logging every so many seconds."""
    file, line = site.frame.file_line
    checks = (other for other in sites if ours[other.key] == theirs[other.key] >= max(ours[site.key], theirs[site.key]))
    return any(other.frame.file == file and 0 <= line - other.frame.line <= _NEARBY_LINES for other in checks)


def _clock_steers(first: Trace, second: Trace, third: Trace) -> bool:
    """Return whether the clock does more than measure. A loop that runs for a time has a result that follows from it."""
    if causes_in_two_runs(second, third, causes_in_one_run(second)).new:
        return True
    sites = [site for site in sites_of(first, SourceKind.CLOCK) if site.is_users and not first.stopped]
    ours, theirs = reading_counts(first), reading_counts(second)
    uneven = (site for site in sites if ours[site.key] != theirs[site.key])
    return not all(_only_restarts_a_timer(site, sites, ours, theirs) for site in uneven)


def tell_noise(runner: Runner, first: Trace, second: Trial, known: NoiseEvidence, on_purpose: bool = False) -> Outcome:
    """Run the second again with the first's timings, and return how the two differ in the light of that."""
    with runner.until_stopped():
        third = runner.run(_plan(first, second)).trace
        if third.processes and third.interrupted == second.trace.interrupted and not third.hung:
            steers = _clock_steers(first, second.trace, third)
            known = known._replace(third=third, clock_steers=steers, trust=Trust.NONE)
    return outcome_of(first, second.trace, known, on_purpose=on_purpose)
