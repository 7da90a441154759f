"""Plan and judge one experiment: hold every source as a reference run had it, set some free, and see what differs."""

from __future__ import annotations

import os
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

from rngtrace.diagnosis.comparison import causes_in_one_run, causes_in_two_runs
from rngtrace.format.events import SourceKind
from rngtrace.format.pins import SourcePins, Switch
from rngtrace.libraries.known import DETERMINISTIC, ONE_THREAD, THREAD_SETTINGS, profile_of
from rngtrace.model.coverage import signal_name
from rngtrace.model.trace import Stream, Trace
from rngtrace.report.findings import Severity
from rngtrace.results.kind import Difference
from rngtrace.results.kinds import status
from rngtrace.results.outcome import Outcome, outcome_of
from rngtrace.results.text.noise import NoiseEvidence
from rngtrace.rules._rule import Cause
from rngtrace.rules.result_differs import in_the_draws
from rngtrace.running import holds, pinning
from rngtrace.running.holds import Hold
from rngtrace.running.plan import Condition, Plan, Trial, WhenToStop, unless_it_hangs
from rngtrace.search.candidates import CLOCKS, HASH_SEED, Candidate, reading_counts, sites_of
from rngtrace.search.switches import may_use_any_kernel, unseeded_envs
from rngtrace.search.symptoms import Symptom
from rngtrace.streams.divergence import OtherCount
from rngtrace.streams.known import Varies

_SLOW_MACHINE = 1.5  # the pace of free clocks when a count differs: a loop of few turns may otherwise repeat by chance
WORTH_STOPPING_S = 2.0
_LONGEST_S = 1e7
WATCHING_SLOWDOWN = 20
_SWITCH_VARIABLES = {Switch.THREADS: ONE_THREAD, Switch.KERNELS: DETERMINISTIC, Switch.STRICT_KERNELS: DETERMINISTIC}


class _Stopped(Enum):
    EARLY = auto()
    AT_THE_LIMIT = auto()


def _how_it_ended(trace: Trace) -> int | _Stopped | None:
    ending = trace.ending
    if ending and ending.stopped:
        return _Stopped.EARLY if ending.early else _Stopped.AT_THE_LIMIT
    return ending.status if ending else None


@dataclass(frozen=True)
class Setup:
    """What the experiments of a search have in common."""

    runs: tuple[Trace, Trace]  # the first run, and one that differs from it though it had the same entropy
    seen: Symptom  # how those two differ
    reference: Trace  # the run that experiments are compared with
    hash_seed: Hold | None  # None unless the hash seed varies, and can be held
    noise: NoiseEvidence = field(default_factory=NoiseEvidence)
    seeds: Sequence[Stream] = ()  # unstable ones that are pinned, since no source holds them
    switches: Sequence[Switch] = ()
    shuffle: int = 0  # as in `SourcePins`
    # The two halves of the key for made-up entropy. The secret travels in a variable, which a program may log, and
    # the salt in the pins' file, which a kill may leave behind. Neither is of any use alone.
    secret: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)
    salt: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)

    @property
    def _pace(self) -> float:
        return _SLOW_MACHINE if any(isinstance(each, OtherCount) for each in self.seen.divergences) else 1.0

    def when_to_stop(self, once: Condition | None = None, slowdown: int = 1, delay: float = 0) -> WhenToStop:
        seconds = slowdown * max(run.ending.seconds if run.ending and not run.hung else 0 for run in self.runs)
        limit = unless_it_hangs(*self.runs, slowdown=slowdown).limit or 0
        return WhenToStop(once, seconds - WORTH_STOPPING_S, limit + delay, is_shown=False)

    def plan(
        self,
        purpose: str,
        free: Collection[Candidate] = (),
        once: Condition | None = None,
        values: str | None = None,
    ) -> Plan:
        """Return the plan that holds all but `free`, and stops `once` that is met. The rest is as in `SourcePins`."""
        pins = SourcePins(
            readings={} if self.reference is self.runs[0] else pinning.readings(self.reference),
            experiment=True,
            starter=os.getpid(),
            salt=self.salt,
            free=[key for each in free if not each.shift for key in each.keys],
            free_kinds=[SourceKind.CLOCK] if CLOCKS in free else [],
            shifts={key: each.shift for each in free if each.shift for key in each.keys},
            shuffle=self.shuffle,
            pace=self._pace,
            switches=self.switches,
            carry=any(each.is_carried for each in free),
            values=values,
        )
        hold = holds.entropy(self.runs[0], self.seeds, but=(stream for each in free for stream in each.streams))
        hold |= Hold(tracer={"secret": self.secret}, sources=pins)
        for switch in self.switches:
            hold |= Hold(variables=_SWITCH_VARIABLES.get(switch, {}))
        if Switch.KERNELS in self.switches:
            for profile in may_use_any_kernel(self.runs[0]):
                hold |= Hold(variables=holds.with_flags(profile.deterministic_flags))
        if self.hash_seed and HASH_SEED not in free:
            hold |= self.hash_seed
        delay = max(pins.shifts.values(), default=0) / 1e9
        return Plan(purpose, hold, self.runs[0], self.when_to_stop(once, WATCHING_SLOWDOWN if values else 1, delay))

    def by_its_clocks(self, trial: Trial) -> Trace:
        """Return the run with the times of the clocks that it was handed, which are what its printed timings follow."""
        trace, pins, reference = trial.trace, trial.plan.hold.sources, self.reference.ending
        if not (trace.ending and pins and reference):
            return trace
        delay = max(pins.shifts.values(), default=0) / 1e9
        if pins.carry:
            counts = reading_counts(trace)
            delay = min(sum(shift / 1e9 * counts[key] for key, shift in pins.shifts.items()), _LONGEST_S)
        seconds = max(trace.ending.seconds, reference.seconds) * pins.pace + delay
        time = trace.ending.time + seconds - trace.ending.seconds
        return replace(trace, ending=trace.ending._replace(seconds=seconds, time=time))

    def has_failed(self, trace: Trace) -> bool:
        """Return whether it ended in a way that the program does not by itself."""
        ending = _how_it_ended(trace)
        is_usual = ending in (*map(_how_it_ended, self.runs), 0, _Stopped.EARLY)
        # If the exit status is the very thing that varies, a third one is no news.
        return not (trace.processes and (is_usual or (self.seen.crashed and isinstance(ending, int) and ending > 0)))

    def breakage(self, trial: Trial, doing: str, loss: str) -> str | None:
        """Return a remark for the report if the experiment made the program fail."""
        if not self.has_failed(trial.trace):
            return None
        ending = _how_it_ended(trial.trace)
        if not trial.trace.processes:
            how = "it left no trace"
        elif isinstance(ending, int):
            how = f"it ended with exit status {ending}" if ending > 0 else f"it was killed by {signal_name(-ending)}"
        else:
            how = "it did not end in time" if ending else f"it raised {trial.raised or 'an exception'}"
        return f"rngtrace's experiment broke the program: {doing}, {how}, which it did not do by itself; so {loss}"

    @cached_property
    def _differs_in_any_order(self) -> bool:
        return outcome_of(*self.runs, self.noise, in_any_order=True).differs

    @cached_property
    def _known_causes(self) -> list[Cause]:
        return causes_in_one_run(self.reference)

    def outcome(self, first: Trace, second: Trace) -> Outcome:
        """Compare results. Beside a real difference, the order of printed lines is none."""
        return outcome_of(first, second, self.noise, in_any_order=self._differs_in_any_order)

    def _is_looked_for(self, difference: Difference) -> bool:
        """Return whether it is of the sort that differed by itself. A crash always counts."""
        seen = {each.kind for each in self.seen.differences}
        if difference.kind.has_noise:
            return any(kind.has_noise for kind in seen) or bool(seen and self.runs[1].stopped)
        return bool(seen) or difference.kind is status.KIND

    def symptom(self, first: Trace, second: Trace) -> Symptom | None:
        """Return how the second run differs from the first, if it does."""
        if not second.processes:
            return None
        differences = list(filter(self._is_looked_for, self.outcome(first, second).differences))
        known = self._known_causes if first is self.reference else causes_in_one_run(first)
        comparison = causes_in_two_runs(first, second, known)
        causes = [cause for cause in comparison.new if cause.takes_a_source and cause.severity is not Severity.NOTE]
        hung = _how_it_ended(second) is _Stopped.AT_THE_LIMIT and not self.runs[0].stopped
        if not (differences or hung or in_the_draws(causes)):
            return None
        readings, failed = reading_counts(second), self.has_failed(second)
        return Symptom(causes, comparison.unexplained, differences, readings, not second.interrupted, failed)

    def has_answered(self, first: Trace, far_enough: Condition | None) -> Condition:
        """Return when to stop a run that is compared with `first`: once it differs, or has got far enough."""
        return lambda trace: bool(far_enough and far_enough(trace)) or self.symptom(first, trace) is not None

    def unpinned_seeds(self, symptom: Symptom) -> list[Stream]:
        """Return the first run's seeds that still vary in this symptom, unless they are all pinned already."""
        unstable = {cause.identity() for cause in symptom.causes if cause.varies is Varies.SEED}
        seeds = [stream for cause in self.seen.causes if cause.identity() in unstable for stream in cause.streams]
        return [] if set(seeds) <= set(self.seeds) else seeds

    def switches_to_try(self) -> list[Switch]:
        settings, one_thread = self.reference.settings, os.environ.get("OMP_NUM_THREADS") == "1"
        several = any(settings.get(name, 1) != 1 for name in THREAD_SETTINGS) or not one_thread
        several |= any(profile_of(name).has_threads_of_its_own for name in self.reference.versions)
        wanted = {
            Switch.ENV_SEEDS: bool(unseeded_envs(self.reference)),
            Switch.POOLS: bool(sites_of(self.reference, SourceKind.THREADS)),
            Switch.KERNELS: bool(may_use_any_kernel(self.reference)) and Switch.STRICT_KERNELS not in self.switches,
            Switch.THREADS: several and (os.cpu_count() or 1) > 1,
        }
        return [switch for switch in wanted if wanted[switch] and switch not in self.switches]
