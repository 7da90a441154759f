"""Make the third run, which shows what is noise. `results/text/noise.py` explains it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, repeat, starmap

from rngtrace.diagnosis.comparison import causes_in_one_run, causes_in_two_runs
from rngtrace.format.events import SourceKind
from rngtrace.format.pins import SourcePins
from rngtrace.model.trace import SourceSite, Trace, unpack_block
from rngtrace.results.outcome import Outcome, outcome_of
from rngtrace.results.text.kinds_of_noise import NoiseKind
from rngtrace.results.text.noise import GAUGE_FACTOR, NoiseEvidence, Steering, Trust, reads_a_clock
from rngtrace.results.text.tokens import Form
from rngtrace.running import pinning
from rngtrace.running.holds import Hold
from rngtrace.running.plan import Plan, Trial, unless_it_hangs
from rngtrace.running.runner import Runner
from rngtrace.search.candidates import sites_of

_TICK = 10**9 // 64  # a float holds this part of a second exactly, and so does a count of microseconds
STRETCH = 3
_NEARBY_LINES = 10
_TIME_OF_DAY = ("time.time", "time.strftime", "time.localtime", "time.gmtime", "time.ctime", "datetime.")


def may_hold_noise(first: Trace, outcome: Outcome) -> bool:
    """Return whether a third run could show something about how these results differ."""
    in_text = [difference for difference in outcome.differences if difference.kind.has_noise]
    return bool(outcome.unproven or any(reads_a_clock(first) or each.is_in_unknown_bytes for each in in_text))


def _stretch(first: Trace, second: Trace, known: NoiseEvidence, so_far: Outcome | None) -> int:
    """Return how many times as long the third run's durations are to be.

    Stretching them tells a timing from a result that the clock only steers. But it spoils a digest of timings, and
    changes which lines come by the clock. So it is done only if there are numbers that look like no noise.
    """
    unlabelled = (so_far or outcome_of(first, second, known)).differences
    if not any(each.token and each.token.form is Form.NUMBER for each in unlabelled):
        return 1
    rest = outcome_of(first, second, known._replace(trust=Trust.ALL))
    would_be_spoilt = any(line.has_a_digest or NoiseKind.ORDER in line.kinds for line in rest.noisy)
    return 1 if would_be_spoilt or any(each.kind.has_noise for each in rest.differences) else STRETCH


def _later_by(first: Trace, second: Trace, stretch: int) -> dict[str, int]:
    """Return what moves each clock to where the second run first read the time of day, in an odd number of ticks.

    So whatever is computed from the time itself, and not from a duration, comes out unlike the first run's.
    """
    theirs = {site.key: site for site in sites_of(second, SourceKind.CLOCK) if site.readings}
    sites = (site for site in sites_of(first, SourceKind.CLOCK) if site.call.startswith(_TIME_OF_DAY))
    site = next((site for site in sites if site.key in theirs and site.readings), None)
    began = site.first_time if site else int(first.header.time * 1e9)
    later = (theirs[site.key].first_time if site else int(second.header.time * 1e9)) - began
    uptime = began - int(first.notes.boot * 1e9)
    origins = {"time": began, "monotonic": uptime, "perf_counter": uptime}  # any other clock shows a duration already
    return {clock: _TICK * ((later - (stretch - 1) * origin) // _TICK | 1) for clock, origin in origins.items()}


def _gauges(first: Trace, second: Trace, stretch: int) -> dict[str, list[Sequence[float]]]:
    """Return the first run's readings. Where durations are stretched, those that vary by themselves are shrunk."""

    def handed_out(ours: Sequence[float], theirs: Sequence[float] | None) -> Sequence[float]:
        pairs = zip(ours, theirs or ours, strict=False)
        return [one if one == other or stretch == 1 else type(one)(one * GAUGE_FACTOR) for one, other in pairs]

    others = second.notes.gauges
    readings = {
        key: zip(ours, chain(others.get(key, ()), repeat(None)), strict=False)
        for key, ours in first.notes.gauges.items()
    }
    return {key: list(starmap(handed_out, pairs)) for key, pairs in readings.items()}


def _plan(first: Trace, second: Trial, stretch: int) -> Plan:
    readings = pinning.readings(second.trace, lambda site: site.kind is not SourceKind.CLOCK)
    for process, clocks in pinning.readings(first, lambda site: site.kind is SourceKind.CLOCK).items():
        readings.setdefault(process, {}).update(clocks)
    as_before = second.plan.hold.sources or SourcePins()
    pins = as_before.but(
        readings=readings,
        gauges=_gauges(first, second.trace, stretch),
        starts=first.notes.starts,
        stretch=stretch,
        later_by=_later_by(first, second.trace, stretch),
    )
    return second.plan._replace(
        purpose="with the first run's timings, to tell noise from results",
        hold=second.plan.hold | Hold(pinning.from_outside(second.trace), sources=pins),
        recording=second.plan.recording if second.plan.hold.streams else second.trace,
        stop=unless_it_hangs(first)._replace(is_shown=False),
    )


def with_slower_clocks(trace: Trace) -> Hold:
    """Hand a program its own timings again, but stretched, and its own readings of gauges, but shrunk."""
    gauges = {
        key: [[type(each)(each * GAUGE_FACTOR) for each in reading] for reading in readings]
        for key, readings in trace.notes.gauges.items()
    }
    pins = SourcePins(
        readings=pinning.readings(trace, lambda site: site.kind is SourceKind.CLOCK),
        gauges=gauges,
        starts=trace.notes.starts,
        stretch=STRETCH,
        later_by=_later_by(trace, trace, STRETCH),
    )
    return Hold(sources=pins)


def _only_restarts_a_timer(site: SourceSite, sites: list[SourceSite], ours: Counter[str], theirs: Counter[str]) -> bool:
    """Return whether it follows a check that is made equally often in both runs, as in logging every so many seconds."""
    file, line = site.frame.file_line
    checks = (other for other in sites if ours[other.key] == theirs[other.key] > max(ours[site.key], theirs[site.key]))
    return any(other.frame.file == file and 0 <= line - other.frame.line <= _NEARBY_LINES for other in checks)


def _turns(trace: Trace) -> list[str]:
    """Return the user's lines that read a clock in the main thread, in the order in which they did."""
    turns: list[str] = []
    for process in (process for process in trace.processes if process.is_top):
        sites = (site for site in process.sites.values() if site.kind is SourceKind.CLOCK and site.is_users)
        keys = {site.slot.id: site.key for site in sites if site.slot.thread is None}
        turns += (keys[slot] for block in process.blocks if keys for slot in unpack_block(block)[0] if slot in keys)
    return turns


def _times_read(trace: Trace) -> Counter[str]:
    sites = (site for site in trace.sites if site.kind is SourceKind.CLOCK and site.slot.process.is_top)
    return Counter(site.key for site in sites if site.slot.thread is None for _ in site.steps)


def _steering(first: Trace, second: Trace) -> tuple[Steering, frozenset[tuple[int, int]]]:
    """Return how far the clock does more than measure, and `NoiseEvidence.restarts`."""
    ours, theirs = _turns(first), _turns(second)
    if ours == theirs or (first.stopped and ours[: len(theirs)] == theirs[: len(ours)]):
        return Steering.NONE, frozenset()
    sites = [site for site in sites_of(first, SourceKind.CLOCK) if site.is_users and not first.stopped]
    counts = _times_read(first), _times_read(second)
    restarting = [site for site in sites if _only_restarts_a_timer(site, sites, *counts)]
    if any(counts[0][site.key] != counts[1][site.key] and site not in restarting for site in sites):
        return Steering.LOOPS, frozenset()
    restarts = ((counts[0][site.key], counts[1][site.key]) for site in restarting)
    return Steering.BRANCHES, frozenset(each for each in restarts if max(each) > 1)  # once, any line may be printed


def tell_noise(
    runner: Runner,
    first: Trace,
    second: Trial,
    known: NoiseEvidence,
    on_purpose: bool = False,
    so_far: Outcome | None = None,
) -> Outcome:
    """Run the second again with the first's timings, and return how the two differ in the light of that.

    `so_far` is how they differ by what is `known`, if the caller has that.
    """
    with runner.until_stopped():
        steering, restarts = _steering(first, second.trace)
        stretch = _stretch(first, second.trace, known, so_far) if steering is Steering.NONE else 1
        third = runner.run(_plan(first, second, stretch)).trace
        if third.ending and third.processes and third.interrupted == second.trace.interrupted and not third.hung:
            ahead = stretch * (first.ending.seconds if first.ending else 0)  # how far its clocks may have got
            third = replace(third, ending=third.ending._replace(time=third.ending.time + ahead))
            if causes_in_two_runs(second.trace, third, causes_in_one_run(second.trace)).new:
                steering = Steering.LOOPS
            known = NoiseEvidence(third, stretch, steering, known.spots, Trust.NONE, restarts)
    return outcome_of(first, second.trace, known, on_purpose=on_purpose)
